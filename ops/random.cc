#include "weir/random.h"

#include <cmath>
#include <limits>
#include <random>

#include "base/shape.h"
#include "base/status.h"
#include "kernels/dense/random.h"
#include "ops/application.h"
#include "ops/plain_op.h"
#include "weir/cellwise.h"

namespace weir {
namespace {

// Uniform in [0, 1), or normal with mean 0 and variance 1.
class RandomOp final : public PlainOp {
 public:
  using PlainOp::PlainOp;

  std::string Describe(const Node& node) const override {
    return absl::StrCat(" seed ", node.attrs<RandomAttrs>().seed);
  }
  RowRule Rows(const Node&, Side side) const override {
    return {.form = side == Side::kRows ? Form::kByRows : Form::kWhole};
  }
  Attributes Shifted(const Node& node, int64_t skipped) const override {
    auto attrs = node.attrs<RandomAttrs>();
    attrs.skipped += skipped * node.shape().cols;
    return Attributes(attrs);
  }
  void AppendScalars(const Node& node, ScalarWords& words) const override {
    words.push_back(static_cast<int64_t>(node.attrs<RandomAttrs>().seed));
  }
  void Sign(const Node& node, AddWords add) const override {
    add({static_cast<uint64_t>(node.attrs<RandomAttrs>().skipped)});
  }
};

constexpr RandomOp kUniform({.name = "RandomUniform"}, From<RunRandom<false>>);
constexpr RandomOp kNormal({.name = "RandomNormal"}, From<RunRandom<true>>);

// Asks the system each time: a generator of our own would repeat itself in a forked child.
absl::StatusOr<uint64_t> FreshSeed() {
  return CatchExceptions([]() -> absl::StatusOr<uint64_t> {
    thread_local std::random_device entropy;
    return std::uniform_int_distribution<uint64_t>()(entropy);
  });
}

// With the standard parameters, and as floats for a 16-bit shape. `problem` is what is wrong with
// the caller's, unless they are `valid`.
Matrix Draw(const RandomOp& op, Shape shape, std::optional<uint64_t> given, bool valid,
            std::string_view problem) {
  const absl::StatusOr<uint64_t> seed = given.has_value() ? *given : FreshSeed();
  if (!seed.ok()) return ErrorMatrix(Annotate(seed.status(), op.traits().name));
  if (IsFloating(shape.dtype)) shape.dtype = InfoOf(shape.dtype).compute_type;
  return Application({op, RandomAttrs{*seed}}, Nodes())
      .Require(valid, problem)
      .Unique(!given.has_value())
      .Build(shape);
}

template <typename T>
bool Holds(double number) {
  return std::abs(number) <= std::numeric_limits<T>::max();
}

// The finite `cell`'s neighbour above, or below.
template <typename T>
T Next(T cell, bool is_up) {
  if constexpr (std::floating_point<T>) {
    return std::nextafter(cell, is_up ? T{INFINITY} : -T{INFINITY});
  } else {
    if (cell == 0) return T::FromBits(is_up ? 1 : 0x8001);
    return T::FromBits(cell.bits() + ((cell > 0) == is_up ? 1 : -1));
  }
}

// The least T that is not below `number`.
template <typename T>
T RoundedUp(double number) {
  const T nearest = static_cast<T>(number);
  return nearest < number ? Next(nearest, /*is_up=*/true) : nearest;
}

}  // namespace

Matrix RandomUniform(int64_t rows, int64_t cols, const UniformOptions& options) {
  if (!IsFloating(options.dtype))
    return Draw(kUniform, {rows, cols, options.dtype}, options.seed, true, "");
  const double low = options.low;
  const double high = options.high;
  return WithTypeIn<kAllFloatingTypes>(options.dtype, [&]<typename T>(T) -> Matrix {
    const bool valid =
        Holds<T>(low) && Holds<T>(high) && Holds<T>(high - low) && RoundedUp<T>(low) < high;
    Matrix unit = Draw(kUniform, {rows, cols, options.dtype}, options.seed, valid,
                       valid ? ""
                             : absl::StrCat("[", low, ", ", high, ") is empty or too wide for ",
                                            Name(options.dtype)));
    if (!unit.status().ok() || (low == 0 && high == 1 && unit.dtype() == options.dtype))
      return unit;
    const auto least = static_cast<double>(RoundedUp<T>(low));
    const double most = Next(RoundedUp<T>(high), /*is_up=*/false);
    return Cast(Minimum(least + (high - least) * unit, most), options.dtype);
  });
}

Matrix RandomNormal(int64_t rows, int64_t cols, const NormalOptions& options) {
  const double mean = options.mean;
  const double deviation = options.standard_deviation;
  const bool valid = !IsFloating(options.dtype) ||
                     WithTypeIn<kAllFloatingTypes>(options.dtype, [&]<typename T>(T) {
                       return Holds<T>(mean) && Holds<T>(deviation) && deviation >= 0;
                     });
  const Matrix standard =
      Draw(kNormal, {rows, cols, options.dtype}, options.seed, valid,
           "the mean and the deviation must be finite, and the deviation not negative");
  return Cast(mean == 0 && deviation == 1 ? standard : mean + deviation * standard, options.dtype);
}

}  // namespace weir
