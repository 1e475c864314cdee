#include "weir/sorting.h"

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
  constexpr explicit SortOp(std::string_view name)
      : PlainOp({.name = name, .takes = kAllTypes}, From<MakeSort>) {}

  std::string Describe(const Node& node) const override {
    const auto [axis, is_descending] = node.attrs<SortAttrs>();
    return absl::StrCat(AxisText(axis),
                        is_descending && node.results().empty() ? " descending" : "");
  }
  std::optional<double> Flops(const Node& node) const override {
    return kSortPasses * kFlopsPerByte * node.inputs()[0]->shape().bytes();
  }
  size_t WorkspaceBytes(const Node& node, int64_t, size_t) const override {
    return kSortBytesPerCell * node.inputs()[0]->shape().cells();
  }
  RowRule Rows(const Node& node, Side side) const override {
    return LineByLine(node.attrs<SortAttrs>().axis, side);
  }
};

constexpr SortOp kSort("Sort");
constexpr SortOp kTopK("TopK");

// A GPU's sort carries 32-bit positions.
Application Sorting(const Operator& op, const Matrix& x) {
  Application application(op, x);
  application.Require(x.shape().cells() <= std::numeric_limits<int32_t>::max(),
                      "this operator takes at most 2^31 - 1 cells");
  return application;
}

}  // namespace

Matrix Sort(const Matrix& x, Axis axis, SortOrder order) {
  return Sorting({kSort, SortAttrs{axis, order == SortOrder::kDescending}}, x).Build(x.shape());
}

TopKResult TopK(const Matrix& x, int64_t k, Axis axis) {
  const int64_t length = ReducedCount(x.shape(), axis);
  Application application = Sorting({kTopK, SortAttrs{axis, /*is_descending=*/true}}, x);
  if (k < 0 || k > length) {
    application.Require(false, absl::StrCat("k is ", k, ", and must be from 0 to ", length));
  }
  const int64_t rows = axis == Axis::kEachRow ? x.rows() : k;
  const int64_t cols = axis == Axis::kEachRow ? k : axis == Axis::kEachCol ? x.cols() : 1;
  const std::vector<Matrix> results =
      application.BuildMany({{rows, cols, x.dtype()}, {rows, cols, DType::kInt64}});
  return {results[0], results[1]};
}

}  // namespace weir
