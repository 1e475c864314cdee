// Random functions of rows, alone and in random company: some of it poisoned, failing or cancelled.

#include <cmath>
#include <functional>
#include <optional>
#include <random>
#include <stop_token>
#include <thread>

#include "absl/flags/flag.h"
#include "tests/batching/company.h"

ABSL_FLAG(std::optional<int>, batching_seeds, std::nullopt, "How many random functions to run");
ABSL_FLAG(int, first_batching_seed, 0, "The first of their seeds");

namespace weir {
namespace {

using Matrices = std::vector<Matrix>;
using Results = absl::StatusOr<std::vector<HostMatrix>>;

constexpr int kWords = 30;

// Of rows, their ids, offsets over them, a scalar, and a table of weights.
class RandomFunction {
 public:
  RandomFunction(uint64_t seed, Runtime& runtime, bool has_wide_products)
      : random_(seed), runtime_(runtime), has_wide_products_(has_wide_products) {
    dtype_ =
        Pick<DType>({DType::kFloat, DType::kFloat, DType::kHalf, DType::kBFloat16, DType::kDouble});
    width_ = input_width_ = Pick<int64_t>({1, 5, 16, 64, 96, 257});
    for (int i = Pick({1, 2, 4, 6}); i > 0; --i) AddLayer();
    pools_ = Pick({false, true});
    kept_ = Pick({false, false, true}) ? 1 + static_cast<int64_t>(random_() % width_) : 0;
  }

  DType dtype() const { return dtype_; }
  int64_t input_width() const { return input_width_; }
  HostMatrix Table(uint64_t seed) const { return RandomHost(kWords, input_width_, seed, dtype_); }

  Matrices operator()(absl::Span<const Matrix> in, int64_t fewer = 0) const {
    Matrix x = in[0] * in[3] + GatherRows(in[4], in[1]);
    for (const Layer& layer : layers_) x = layer(x, in[2]);
    const Matrix last = pools_ ? SegmentMax(x, in[2]) : x;
    if (kept_ == 0) return {last, Sum(x, Axis::kEachRow)};
    const TopKResult best = TopK(last, std::max<int64_t>(kept_ - fewer, 1), Axis::kEachRow);
    return {best.values, best.indices};
  }

 private:
  using Layer = std::function<Matrix(const Matrix& x, const Matrix& offsets)>;

  template <typename T>
  T Pick(std::initializer_list<T> all) {
    return all.begin()[random_() % all.size()];
  }
  Matrix Weights(int64_t rows, int64_t cols) {
    return Computed(runtime_,
                    FromHost(RandomHost(rows, cols, random_(), dtype_)) / std::sqrt(rows));
  }
  void Add(const std::function<Matrix(const Matrix&)>& layer) {
    layers_.emplace_back([layer](const Matrix& x, const Matrix&) { return layer(x); });
  }

  void AddProduct() {
    const int64_t cols =
        has_wide_products_ ? Pick<int64_t>({1, 3, 8, 47, 48, 64, 200}) : Pick({1, 3});
    const bool is_flipped = Pick({false, true});
    const Matrix w = is_flipped ? Weights(cols, width_) : Weights(width_, cols);
    Add([=, bias = Weights(1, cols)](const Matrix& x) {
      return Gelu(MatMul(x, is_flipped ? Transpose(w) : w) + bias);
    });
    width_ = cols;
  }

  void AddLayer() {
    switch (random_() % 11) {
      case 0:
        return Add([](const Matrix& x) { return Softmax(x); });
      case 1:
        return Add([a = Weights(1, width_), b = Weights(1, width_)](const Matrix& x) {
          return LayerNorm(x, a, b);
        });
      case 2:
        return Add([](const Matrix& x) { return CumSum(Tanh(x), Axis::kEachRow) / 4; });
      case 3:
        return Add([](const Matrix& x) {
          return x - Variance(x, Axis::kEachRow, Estimator::kPopulation);
        });
      case 4:
        width_ = (width_ + 1) / 2;
        return Add([cols = width_](const Matrix& x) {
          return Slice(x, {0, x.rows()}, {x.cols() - cols, x.cols()}) * 1.5;
        });
      case 5:
        width_ *= 2;
        return Add([](const Matrix& x) { return CBind({x, Sort(x, Axis::kEachRow)}); });
      case 6:
        return Add([w = Weights(width_, 1)](const Matrix& x) {
          return x + Transpose(Sigmoid(Transpose(Max(x, Axis::kEachRow)) * w));
        });
      case 7:
        layers_.emplace_back([causal = Pick({false, true})](const Matrix& x,
                                                            const Matrix& offsets) {
          return Attention(
              x, x, x, {.heads = x.cols() % 16 == 0 ? 2 : 1, .offsets = offsets, .causal = causal});
        });
        return;
      default:
        return AddProduct();
    }
  }

  std::mt19937_64 random_;
  Runtime& runtime_;
  const bool has_wide_products_;
  DType dtype_;
  int64_t input_width_, width_;
  std::vector<Layer> layers_;
  bool pools_;
  int64_t kept_;
};

struct RandomCall {
  RandomCall(const RandomFunction& function, std::mt19937_64& random) {
    const uint64_t most_rows = random() % 3 == 0 ? 1 : random() % 12 == 0 ? 90 : 6;
    const int64_t rows = 1 + static_cast<int64_t>(random() % most_rows);
    std::vector<double> cells = CellsOf(RandomHost(rows, function.input_width(), random()));
    if (random() % 10 == 0) cells[random() % cells.size()] = random() % 2 == 0 ? NAN : INFINITY;
    std::vector<double> ids(rows);
    for (double& id : ids)
      id = random() % (20 * rows) == 0 ? kWords : static_cast<double>(random() % kWords);
    std::vector<double> offsets = {0, static_cast<double>(rows + (random() % 40 == 0 ? 1 : 0))};
    if (random() % 3 == 0)
      offsets.insert(offsets.begin() + 1, static_cast<double>(random() % rows));
    inputs = {HostOf(rows, function.input_width(), cells, function.dtype()),
              HostOf(rows, 1, ids, DType::kInt64),
              HostOf(std::ssize(offsets), 1, offsets, DType::kInt32)};
    scalar = static_cast<double>(random() % 3) / 2;
    is_compiled = random() % 2 == 0;
    fewer = is_compiled ? 0 : static_cast<int64_t>(random() % 2);
    is_cancelled = random() % 8 == 0;
  }

  Matrices Graph(const RandomFunction& function, const Matrix& table) const {
    return function({FromHost(inputs[0]), FromHost(inputs[1]), FromHost(inputs[2]),
                     Fill(1, 1, scalar, function.dtype()), table},
                    fewer);
  }

  std::vector<HostMatrix> inputs;
  double scalar;
  bool is_compiled, is_cancelled;
  int64_t fewer;
};

testing::AssertionResult AreSame(const Results& actual, const Results& expected) {
  if (!actual.ok() || !expected.ok())
    return Same(actual.ok() ? absl::StatusOr<HostMatrix>(HostMatrix()) : actual.status(),
                expected.ok() ? absl::StatusOr<HostMatrix>(HostMatrix()) : expected.status());
  for (size_t i = 0; i < expected->size(); ++i) {
    if (auto same = Same(actual->at(i), expected->at(i)); !same) return same << " in result " << i;
  }
  return testing::AssertionSuccess();
}

class BatchingPropertyTest : public RuntimeTest {
 protected:
  // Says how many more calls there were than batches.
  int64_t RunSeed(int seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const TestRuntime runtime(GetParam(), {}, seed);
    const RandomFunction function(seed, *runtime, GetParam() == TestDevice::kCuda);
    const Matrices tables = {Computed(*runtime, FromHost(function.Table(1))),
                             Computed(*runtime, FromHost(function.Table(2)))};
    Variable table(tables[0]);
    const absl::StatusOr<Compiled> compiled =
        runtime->Compile({.inputs = {{kAnyRows, function.input_width(), function.dtype()},
                                     {kAnyRows, 1, DType::kInt64},
                                     {kAnyRows, 1, DType::kInt32}},
                          .scalars = {function.dtype()},
                          .variables = {table},
                          .typical_rows = {3, 3, 2}},
                         [&](absl::Span<const Matrix> in) { return function(in); });
    EXPECT_OK(compiled);

    const auto client = [&](uint64_t own_seed) {
      std::mt19937_64 random(own_seed);
      for (int round = 0; round < 4 && !HasFailure(); ++round) {
        EXPECT_OK(table.Assign(tables[random() % 4 / 3]).Get(kPatience));
        std::vector<RandomCall> calls;
        calls.reserve(16);
        for (int i = 0; i < 16; ++i) calls.emplace_back(function, random);
        std::stop_source stop;
        std::vector<Future<std::vector<HostMatrix>>> answers;
        for (const RandomCall& call : calls) {
          const SubmitOptions options = {.stop = call.is_cancelled ? stop.get_token()
                                                                   : std::stop_token()};
          answers.push_back(
              call.is_compiled
                  ? (*compiled)({call.inputs[0], call.inputs[1], call.inputs[2], call.scalar},
                                options)
                  : WhenAll(runtime->Submit(call.Graph(function, table.Snapshot()), options)));
        }
        stop.request_stop();
        for (size_t i = 0; i < calls.size(); ++i) {
          const Results actual = answers[i].Get(kPatience);
          if (calls[i].is_cancelled && absl::IsCancelled(actual.status())) continue;
          const auto is_as_alone = [&](const Matrix& weights) {
            const Matrices held = runtime->Materialize(calls[i].Graph(function, weights));
            return AreSame(actual, WhenAll(runtime->Submit(held)).Get(kPatience));
          };
          if (is_as_alone(tables[0])) continue;
          EXPECT_TRUE(is_as_alone(tables[1])) << Lineage(calls[i].Graph(function, tables[0])[0]);
        }
      }
    };
    if (compiled.ok()) {
      std::vector<std::jthread> clients;
      clients.reserve(3);
      for (int i = 0; i < 3; ++i) clients.emplace_back(client, 3 * seed + i);
    }
    const BatchHistogram sizes = runtime->stats().batch_sizes;
    return sizes.calls - sizes.count();
  }
};
WEIR_ON_EVERY_DEVICE(BatchingPropertyTest);

TEST_P(BatchingPropertyTest, EachRequestGetsWhatItWouldAlone) {
  const int first = absl::GetFlag(FLAGS_first_batching_seed);
  const int seeds =
      absl::GetFlag(FLAGS_batching_seeds).value_or(GetParam() == TestDevice::kCuda ? 4 : 12);
  int64_t saved = 0;
  for (int seed = first; seed < first + seeds && !HasFailure(); ++seed) saved += RunSeed(seed);
  EXPECT_GT(saved, 0);
  RecordProperty("calls_that_joined_a_batch", static_cast<int>(saved));
}

}  // namespace
}  // namespace weir
