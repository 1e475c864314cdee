#include "weir/sorting.h"

#include <algorithm>
#include <limits>
#include "absl/strings/str_cat.h"
#include "kernels/dense/sort.h"
#include "ops/application.h"
#include "ops/plain_op.h"
#include "ops/reductions.h"
#include "ops/tuning.h"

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
                        is_descending && node.results().empty() ? " descending" : "");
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

constexpr SortOp kSort("Sort", Op::kOther);
constexpr SortOp kTopK("TopK", Op::kTopK);

// A GPU carries positions in 32 bits.
constexpr int64_t kMostPositions = std::numeric_limits<int32_t>::max();

}  // namespace

Matrix Sort(const Matrix& x, Axis axis, SortOrder order) {
  return Application({kSort, SortAttrs{axis, order == SortOrder::kDescending}}, x)
      .Require(x.shape().cells() <= kMostPositions, "this operator takes at most 2^31 - 1 cells")
      .Build(x.shape());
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
  const int64_t rows = axis == Axis::kEachRow ? x.rows() : k;
  const int64_t cols = axis == Axis::kEachRow ? k : axis == Axis::kEachCol ? x.cols() : 1;
  const std::vector<Matrix> results =
      application.BuildMany({{rows, cols, x.dtype()}, {rows, cols, DType::kInt64}});
  return {results[0], results[1]};
}

}  // namespace weir
