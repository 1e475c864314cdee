#include "ops/constants.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernels/fused/program.h"
#include "ops/application.h"
#include "weir/cellwise.h"
#include "weir/structure.h"

namespace weir {
namespace {

class SourceOp : public SteplessOp {
 public:
  constexpr SourceOp(std::string_view name, Op kind)
      : SteplessOp({.name = name, .kind = kind, .takes = kAllTypes}) {}

  RowRule Rows(const Node&, Side) const final { return {.form = Form::kByRows}; }
  Role FusionRole(const Node&) const final { return Role::kCell; }
  void Sign(const Node&, AddWords) const final {}
};

class FillOp final : public SourceOp {
 public:
  constexpr FillOp() : SourceOp("Fill", Op::kFill) {}

  std::string Describe(const Node& node) const override {
    const int64_t bits = node.attrs<FillAttrs>().bits;
    return IsFloating(node.shape().dtype) ? absl::StrFormat(" with %.17g", FillValue<double>(bits))
                                          : absl::StrCat(" with ", bits);
  }
  void AppendScalars(const Node& node, ScalarWords& words) const override {
    words.push_back(ConstantWord(node.attrs<FillAttrs>().bits, node.shape().dtype));
  }
};

class IndexOp final : public SourceOp {
 public:
  constexpr IndexOp() : SourceOp("Index", Op::kIndex) {}

  std::string Describe(const Node& node) const override {
    const auto [first, step] = node.attrs<IndexAttrs>();
    return absl::StrCat(" from ", first, " by ", step);
  }
  Attributes Shifted(const Node& node, int64_t skipped) const override {
    const auto [first, step] = node.attrs<IndexAttrs>();
    return Attributes(IndexAttrs{first + step * skipped, step});
  }
  void AppendScalars(const Node& node, ScalarWords& words) const override {
    const auto [first, step] = node.attrs<IndexAttrs>();
    words.insert(words.end(), {first, step});
  }
};

constexpr FillOp kFill;
constexpr IndexOp kIndex;

std::optional<int64_t> BitsOf(Number number, DType dtype) {
  if (!kAllTypes.Has(dtype)) return 0;  // Build() will say so.
  return WithCellType(dtype, [&]<typename T>(T) -> std::optional<int64_t> {
    if constexpr (scalar::kIsInteger<T>) {
      const std::optional<int64_t> whole = ExactInt64(number);
      return whole.has_value() && std::in_range<T>(*whole) ? whole : std::nullopt;
    } else {
      // By way of a double, a large integer would be rounded twice.
      return std::bit_cast<int64_t>(number.whole().has_value()
                                        ? static_cast<double>(static_cast<T>(*number.whole()))
                                        : number.real());
    }
  });
}

}  // namespace

std::optional<int64_t> ExactInt64(Number number) {
  if (number.whole().has_value()) return number.whole();
  const double real = number.real();
  if (!(real >= -0x1p63 && real < 0x1p63 && std::trunc(real) == real)) return std::nullopt;
  return static_cast<int64_t>(real);
}

bool Fits(Number number, DType dtype) {
  if (!kSixteenBitTypes.Has(dtype)) return BitsOf(number, dtype).has_value();
  return WithTypeIn<kSixteenBitTypes>(dtype, [&]<typename T>(T) {
    const double real = number.real();
    if (const std::optional<int64_t> whole = ExactInt64(number))
      return ExactInt64(static_cast<T>(*whole)) == whole;
    return !std::isfinite(real) || (std::abs(real) >= std::numeric_limits<T>::min() &&
                                    std::abs(real) <= std::numeric_limits<T>::max());
  });
}

Matrix Constant(std::string_view name, const Shape& shape, Number number) {
  if (const std::optional<int64_t> bits = BitsOf(number, shape.dtype))
    return Application({kFill, FillAttrs{*bits}}, {}, name).Build(shape);
  return ErrorMatrix(absl::InvalidArgumentError(
      absl::StrCat(name, ": ", Name(shape.dtype), " cannot hold ", number.real(), "; use Cast")));
}

Matrix Indices(std::string_view name, int64_t rows, int64_t cols, IndexAttrs attrs) {
  return Application({kIndex, attrs}, {}, name).Build({rows, cols, DType::kInt64});
}

bool IsEyeOfIntegers(const Node& node) {
  if (node.kind() != Op::kCell || node.attrs<CellOp>() != CellOp::kEqual) return false;
  const auto counts = [&](int input, int64_t rows, int64_t cols) {
    const Node& index = *node.inputs()[input];
    return index.kind() == Op::kIndex && index.shape() == Shape{rows, cols, DType::kInt64} &&
           index.op().attributes == Attributes(IndexAttrs());
  };
  return counts(0, node.shape().rows, 1) && counts(1, 1, node.shape().rows);
}

Matrix Fill(int64_t rows, int64_t cols, Number value, DType dtype) {
  return Constant("Fill", {rows, cols, dtype}, value);
}

Matrix Eye(int64_t size, DType dtype) {
  if (const Matrix bad = Constant("Eye", {size, size, dtype}, 0.0); !bad.status().ok()) return bad;
  return Cast(Equal(Indices("Eye", size, 1), Indices("Eye", 1, size)), dtype);
}

Matrix Sequence(int64_t count, Number first, Number step, DType dtype) {
  if (IsFloating(dtype)) {
    const Matrix steps = Cast(Indices("Sequence", count, 1), DType::kDouble);
    // From far below 0, the way to a cell may be longer than the largest double.
    const bool is_long = std::isinf(step.real() * static_cast<double>(count));
    return Cast(is_long ? 2 * (first.real() / 2 + step.real() / 2 * steps)
                        : first.real() + step.real() * steps,
                dtype);
  }
  const std::optional<int64_t> from = ExactInt64(first);
  const std::optional<int64_t> by = ExactInt64(step);
  if (int64_t last = 0; from.has_value() && by.has_value() &&
                        !__builtin_mul_overflow(*by, std::max<int64_t>(count, 1) - 1, &last) &&
                        !__builtin_add_overflow(*from, last, &last) && Fits(*from, dtype) &&
                        Fits(last, dtype)) {
    return Cast(Indices("Sequence", count, 1, {*from, *by}), dtype);
  }
  return ErrorMatrix(
      absl::InvalidArgumentError(absl::StrCat("Sequence: ", Name(dtype), " cannot hold ", count,
                                              " steps of ", step.real(), " from ", first.real())));
}

}  // namespace weir
