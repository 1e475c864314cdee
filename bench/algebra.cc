// Formulas as a textbook writes them, on floats that are on the device. Each is checked against the
// form that an expert would write, in doubles, and timed beside that form in floats.

#include <functional>
#include <map>
#include <string>
#include <utility>

#include "bench/harness.h"

namespace bench {
namespace {

using weir::Axis;
using weir::DType;
using weir::Matrix;

// algebra_peers.py has the same sizes.
struct AlgebraInputs {
  static constexpr int64_t kSide = 4096;
  static constexpr int64_t kRank = 64;
  static constexpr int64_t kObserved = kSide / 4;
  static constexpr int64_t kSamples = kSide * 4;
  static constexpr int64_t kFeatures = kSide / 8;

  Matrix Held(const Matrix& matrix) const { return Resident(runtime, matrix); }
  // In [low, low + 1), and the same in either type.
  Matrix Drawn(int64_t rows, int64_t cols, uint64_t seed, double low = -0.5) const {
    return Held(Cast(weir::RandomUniform(rows, cols, {seed, DType::kFloat}) + low, dtype));
  }
  Matrix Identity(int64_t size) const { return weir::Eye(size, dtype); }

  weir::Runtime& runtime;
  DType dtype;
  Matrix a = Drawn(kSide, kSide, 1), b = Drawn(kSide, kSide, 2), c = Drawn(kSide, kSide, 3);
  Matrix x = Drawn(kSide, 1, 4), y = Drawn(kSide, 1, 5), d = Drawn(kSide, 1, 6, 1);
  Matrix u = Drawn(kSide, kRank, 7);
  // Symmetric and positive definite.
  Matrix p = Held((a + Transpose(a)) / 256 + Identity(kSide));
  Matrix h = Drawn(kObserved, kSide, 8), z = Drawn(kObserved, 1, 9), r = Drawn(kObserved, 1, 10, 1);
  Matrix data = Drawn(kSamples, kFeatures, 11), target = Drawn(kSamples, 1, 12);
  Matrix w = Drawn(kSamples, 1, 13, 1);
  Matrix ids = Held(Cast(Drawn(kSamples, 1, 14, 0) * kSide, DType::kInt64));
};

using Given = const AlgebraInputs&;

struct TwoForms {
  std::function<Matrix(Given)> textbook, expert;
};

// a'b. It passes temporaries on as such, so that algebra can look through them.
template <typename A, typename B>
Matrix Cross(A&& a, B&& b) {
  return MatMul(Transpose(std::forward<A>(a)), std::forward<B>(b));
}

std::map<std::string, TwoForms> Chains() {
  return {
      {"chain_right",
       {[](Given in) { return MatMul(MatMul(in.a, in.b), in.x); },
        [](Given in) { return MatMul(in.a, MatMul(in.b, in.x)); }}},
      {"chain_left",
       {[](Given in) { return Cross(in.x, MatMul(in.a, in.b)); },
        [](Given in) { return Transpose(Cross(in.b, Cross(in.a, in.x))); }}},
      {"chain_middle",
       {[](Given in) { return MatMul(MatMul(Cross(in.a, in.y), Transpose(in.x)), in.a); },
        [](Given in) { return Cross(in.a, in.y) * Transpose(Cross(in.a, in.x)); }}},
      {"chain_long",
       {[](Given in) { return MatMul(MatMul(MatMul(in.a, Transpose(in.b)), in.c), in.u); },
        [](Given in) { return MatMul(in.a, Cross(in.b, MatMul(in.c, in.u))); }}},
      {"common_factor",
       {[](Given in) { return MatMul(in.a, in.b) + MatMul(in.a, in.c); },
        [](Given in) { return MatMul(in.a, in.b + in.c); }}},
      {"restoration",
       {[](Given in) { return MatMul(in.a - Cross(in.b, in.b), in.x); },
        [](Given in) { return MatMul(in.a, in.x) - Cross(in.b, MatMul(in.b, in.x)); }}},
      {"low_rank_update",
       {[](Given in) { return MatMul(MatMul(in.u, Transpose(in.u)) + Diag(in.d), in.x); },
        [](Given in) { return MatMul(in.u, Cross(in.u, in.x)) + in.d * in.x; }}},
      {"projection",
       {[](Given in) {
          return MatMul(in.Identity(in.kSide) - MatMul(in.u, Transpose(in.u)), in.a);
        },
        [](Given in) { return in.a - MatMul(in.u, Cross(in.u, in.a)); }}},
  };
}

std::map<std::string, TwoForms> PartsOfProducts() {
  return {
      {"sum",
       {[](Given in) { return Sum(MatMul(in.p, in.p)); },
        [](Given in) { return MatMul(Sum(in.p, Axis::kEachCol), Sum(in.p, Axis::kEachRow)); }}},
      {"row_means",
       {[](Given in) { return Mean(MatMul(in.a, in.b), Axis::kEachRow); },
        [](Given in) { return MatMul(in.a, Mean(in.b, Axis::kEachRow)); }}},
      {"trace",
       {[](Given in) { return Sum(Diag(Cross(in.a, in.p))); },
        [](Given in) { return Sum(in.a * in.p); }}},
      {"variances",
       {[](Given in) { return Diag(MatMul(MatMul(in.u, Cross(in.u, in.u)), Transpose(in.u))); },
        [](Given in) { return Sum(MatMul(in.u, Cross(in.u, in.u)) * in.u, Axis::kEachRow); }}},
      {"block",
       {[](Given in) { return Slice(MatMul(in.a, in.b), {8, 16}, {8, 16}); },
        [](Given in) {
          return MatMul(Slice(in.a, {8, 16}), Slice(in.b, {0, in.kSide}, {8, 16}));
        }}},
      {"rows",
       {[](Given in) { return Slice(MatMul(in.a, in.b), {0, 16}); },
        [](Given in) { return MatMul(Slice(in.a, {0, 16}), in.b); }}},
  };
}

std::map<std::string, TwoForms> Structures() {
  return {
      {"diagonal",
       {[](Given in) { return MatMul(Diag(in.d), in.a); }, [](Given in) { return in.d * in.a; }}},
      {"two_diagonals",
       {[](Given in) { return MatMul(MatMul(Diag(in.d), in.a), Diag(in.d)); },
        [](Given in) { return in.d * in.a * Transpose(in.d); }}},
      {"one_hot",
       {[](Given in) { return MatMul(OneHot(in.ids, in.kSide, in.dtype), in.u); },
        [](Given in) { return GatherRows(in.u, in.ids); }}},
      {"class_sums",
       {[](Given in) { return Cross(OneHot(in.ids, in.kSide, in.dtype), in.data); },
        [](Given in) { return GroupSum(in.data, in.ids, in.kSide); }}},
      {"triangle",
       {[](Given in) { return MatMul(LowerTriangle(in.a), in.b); },
        [](Given in) { return MatMul(in.Held(LowerTriangle(in.a)), in.b); }}},
  };
}

Matrix KalmanByTheBook(Given in) {
  return in.x + MatMul(MatMul(MatMul(in.p, Transpose(in.h)),
                              Inverse(MatMul(MatMul(in.h, in.p), Transpose(in.h)) + Diag(in.r))),
                       in.z - MatMul(in.h, in.x));
}

Matrix KalmanByHand(Given in) {
  const Matrix hp = MatMul(in.h, in.p);
  return in.x +
         Cross(hp, Solve(MatMul(hp, Transpose(in.h)) + Diag(in.r), in.z - MatMul(in.h, in.x)));
}

Matrix WeightedByTheBook(Given in) {
  const Matrix inverse = Inverse(MatMul(Cross(in.data, Diag(in.w)), in.data));
  return MatMul(MatMul(MatMul(inverse, Transpose(in.data)), Diag(in.w)), in.target);
}

Matrix TikhonovByTheBook(Given in) {
  const Matrix inverse = Inverse(Cross(in.a, in.a) + 100 * in.Identity(in.kSide));
  return MatMul(MatMul(inverse, Transpose(in.a)), in.x);
}

std::map<std::string, TwoForms> Inverses() {
  return {
      {"inverse",
       {[](Given in) { return MatMul(Inverse(in.p), in.x); },
        [](Given in) { return Solve(in.p, in.x); }}},
      {"inverse_twice",
       {[](Given in) { return MatMul(MatMul(Inverse(in.p), Inverse(in.p)), in.x); },
        [](Given in) { return Solve(in.p, Solve(in.p, in.x)); }}},
      {"least_squares",
       {[](Given in) {
          return MatMul(MatMul(Inverse(Cross(in.data, in.data)), Transpose(in.data)), in.target);
        },
        [](Given in) { return Solve(Cross(in.data, in.data), Cross(in.data, in.target)); }}},
      {"weighted_least_squares",
       {WeightedByTheBook,
        [](Given in) {
          return Solve(Cross(in.data, in.w * in.data), Cross(in.data, in.w * in.target));
        }}},
      {"tikhonov",
       {TikhonovByTheBook,
        [](Given in) {
          return Solve(Cross(in.a, in.a) + 100 * in.Identity(in.kSide), Cross(in.a, in.x));
        }}},
      {"kalman", {KalmanByTheBook, KalmanByHand}},
  };
}

void CheckAndTime(benchmark::State& state, const TwoForms& forms) {
  const std::unique_ptr<weir::Runtime> runtime = CudaRuntime();
  const AlgebraInputs in = {*runtime, DType::kFloat};
  {
    const Matrix expected = forms.expert({*runtime, DType::kDouble});
    const Matrix errors = Cast(forms.textbook(in), DType::kDouble) - expected;
    CheckNear(Must(runtime->GetScalar(Max(Abs(errors)) / Max(Abs(expected)))), 0, 1e-3);
  }
  Contender by_hand = OnWeir(*runtime, [&] { in.Held(forms.expert(in)); });
  by_hand.counter = "by_hand_ms";
  Measure(state, {OnWeir(*runtime, [&] { in.Held(forms.textbook(in)); }), by_hand});
}

const bool kRegistered = [] {
  for (const auto& family : {Chains(), PartsOfProducts(), Structures(), Inverses()}) {
    for (const auto& [name, forms] : family)
      Register("algebra/" + name, 15,
               [forms](benchmark::State& state) { CheckAndTime(state, forms); });
  }
  return true;
}();

}  // namespace
}  // namespace bench
