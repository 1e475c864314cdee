#include "weir/sorting.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include "absl/strings/str_cat.h"
#include "kernels/dense/sort.h"
#include "kernels/dense/unranked.h"
#include "ops/application.h"
#include "ops/cellwise.h"
#include "ops/moves.h"
#include "ops/plain_op.h"
#include "ops/reductions.h"
#include "ops/tuning.h"
#include "weir/cellwise.h"
#include "weir/reductions.h"

namespace weir {
namespace {

// With two results, values and positions, it keeps as many of each line as they have.
class SortOp final : public PlainOp {
 public:
  constexpr SortOp(std::string_view name, Op kind)
      : PlainOp({.name = name, .kind = kind, .takes = kAllTypes}, From<MakeSort>) {}

  std::string Describe(const Node& node) const override {
    const auto [axis, is_descending] = node.attrs<SortAttrs>();
    return absl::StrCat(AxisText(axis),
                        is_descending && node.kind() != Op::kTopK ? " descending" : "");
  }
  std::optional<double> Flops(const Node& node) const override {
    const Shape& x = node.inputs()[0]->shape();
    const int64_t ranked = std::min(x.cells(), 2 * ValuesOf(node).cells());
    return kSortPasses * kFlopsPerByte * static_cast<double>(ranked * SizeOf(x.dtype));
  }
  size_t WorkspaceBytes(const Node& node, int64_t, size_t) const override {
    return SortWorkspaceBytes(node.attrs<SortAttrs>().axis, node.inputs()[0]->shape(),
                              ValuesOf(node));
  }
  RowRule Rows(const Node& node, Side side) const override {
    return LineByLine(node.attrs<SortAttrs>().axis, side);
  }

 private:
  static const Shape& ValuesOf(const Node& node) {
    return node.results().empty() ? node.shape() : node.results()[0];
  }
};

// It keeps as many of the largest cells of each line as its result has, in any order.
class SelectOp final : public PlainOp {
 public:
  constexpr SelectOp() : PlainOp({.name = "Select"}, From<MakeUnranked>) {}

  std::string Describe(const Node& node) const override {
    return std::string(AxisText(node.attrs<Axis>()));
  }
  size_t WorkspaceBytes(const Node& node, int64_t, size_t) const override {
    return UnrankedWorkspaceBytes(node.attrs<Axis>(), node.inputs()[0]->shape(), node.shape());
  }
  RowRule Rows(const Node& node, Side side) const override {
    return LineByLine(node.attrs<Axis>(), side);
  }
};

constexpr SelectOp kSelect;
constexpr SortOp kSort("Sort", Op::kOther);
constexpr SortOp kArgSort("ArgSort", Op::kOther);
constexpr SortOp kTopK("TopK", Op::kTopK);

// A GPU carries positions in 32 bits.
constexpr int64_t kMostPositions = std::numeric_limits<int32_t>::max();

// With k cells of each line of x.
Shape KeptShape(const Matrix& x, int64_t k, Axis axis, DType dtype) {
  if (axis == Axis::kEachRow) return {x.rows(), k, dtype};
  return {k, axis == Axis::kEachCol ? x.cols() : 1, dtype};
}

Application Sorting(const SortOp& op, const Matrix& x, Axis axis, SortOrder order) {
  Application application({op, SortAttrs{axis, order == SortOrder::kDescending}}, x);
  application.Require(x.shape().cells() <= kMostPositions,
                      "this operator takes at most 2^31 - 1 cells");
  return application;
}

}  // namespace

Matrix Sort(const Matrix& x, Axis axis, SortOrder order) {
  return Sorting(kSort, x, axis, order).Build(x.shape());
}

Matrix ArgSort(const Matrix& x, Axis axis, SortOrder order) {
  return Sorting(kArgSort, x, axis, order)
      .BuildMany({x.shape(), {x.rows(), x.cols(), DType::kInt64}})[1];
}

TopKResult TopK(const Matrix& x, int64_t k, Axis axis) {
  const int64_t length = ReducedCount(x.shape(), axis);
  Application application({kTopK, SortAttrs{axis, /*is_descending=*/true}}, x);
  application.Require(length <= kMostPositions,
                      "this operator takes at most 2^31 - 1 cells along its axis");
  if (k < 0 || k > length) {
    application.Require(false, absl::StrCat("k is ", k, ", and must be from 0 to ", length));
  } else if (k > 0) {
    application.Require(x.shape().cells() / length * std::min(length, 2 * k) <= kMostPositions,
                        "of 2^31 cells or more, this operator keeps fewer than 2^30");
  }
  const std::vector<Matrix> results = application.BuildMany(
      {KeptShape(x, k, axis, x.dtype()), KeptShape(x, k, axis, DType::kInt64)});
  return {results[0], results[1]};
}

// It selects the cells from the nearer end up to the two that it needs.
Matrix Quantile(const Matrix& x, double q, Axis axis) {
  Application checks("Quantile", {NodeOf(x)});
  checks.Require(q >= 0 && q <= 1, "q must be from 0 to 1")
      .Require(x.shape().cells() <= kMostPositions, "this operator takes at most 2^31 - 1 cells");
  if (!checks.ok()) return ErrorMatrix(checks.status());
  if (x.shape().cells() == 0) return Mean(x, axis);

  const auto last = static_cast<double>(ReducedCount(x.shape(), axis) - 1);
  const double rank = q * last;
  const double share = rank - std::floor(rank);
  const bool from_top = q >= 0.5;
  const auto kept = static_cast<int64_t>(from_top ? last - std::floor(rank) : std::ceil(rank)) + 1;
  const DType dtype = IsFloating(x.dtype()) ? x.dtype() : DType::kDouble;
  const Matrix cells = Widened(Cast(x, dtype));
  const Matrix selected = Application({kSelect, axis}, from_top ? cells : -cells)
                              .Build(KeptShape(x, kept, axis, cells.dtype()));
  // Nearest the other end first. If any cell is NaN, so is that one.
  const Matrix inner = TopK(-selected, share > 0 ? 2 : 1, axis).values;
  const auto inner_at = [&](int64_t i) {
    const Matrix some =
        SliceAlong(inner, axis == Axis::kEachRow ? Side::kCols : Side::kRows, {i, i + 1});
    return Cast(from_top ? -some : some, DType::kDouble);
  };
  if (share == 0) return Cast(inner_at(0), dtype);
  const Matrix below = inner_at(from_top ? 0 : 1);
  const Matrix above = inner_at(from_top ? 1 : 0);
  // Their difference could overflow. The bounds make it exact between equal cells.
  return Cast(Minimum(Maximum(below * (1 - share) + above * share, below), above), dtype);
}

Matrix Median(const Matrix& x, Axis axis) { return Quantile(x, 0.5, axis); }

}  // namespace weir
