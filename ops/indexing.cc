// Operators that take indices.

#include "ops/indexing.h"

#include "kernels/dense/indexing.h"
#include "ops/application.h"
#include "ops/moves.h"
#include "ops/plain_op.h"
#include "ops/sparse.h"
#include "weir/cellwise.h"
#include "weir/structure.h"

namespace weir {
namespace {

// It gives a row for each index, in the one input that has no type of the operator's.
class IndexingOp final : public PlainOp {
 public:
  using PlainOp::PlainOp;

  // One that has a panel of the table is not cut further.
  RowRule Rows(const Node& node, Side side) const override {
    if (side == Side::kCols || node.attrs<IndexingAttrs>().table_rows > 0) return {};
    return {.form = Form::kByRows,
            .cut = traits().untyped_inputs,
            .is_aligned = node.inputs().back()->shape().cols == 1};
  }
  Matrix Piece(const Node& node, const Cut& cut) const override {
    const auto from_column = [&](const NodePtr& indices, Range range) {
      return cut.rows_of(NodeOf(AsColumn(MatrixOf(indices))), range);
    };
    return OpDef::Piece(node, {cut.side, cut.range, cut.method, from_column});
  }
  Attributes Shifted(const Node& node, int64_t skipped) const override {
    auto attrs = node.attrs<IndexingAttrs>();
    attrs.first_position += skipped;
    return Attributes(attrs);
  }
  // A position shows only in an error, and a request that fails is run again alone.
  std::optional<StackRule> Stacking(const Node& node, int) const override {
    const RowRule rule = Rows(node, Side::kRows);
    return rule.is_aligned ? std::optional(StackRule{rule}) : std::nullopt;
  }
};

// Of (x, indices, rows). A piece has some of x, and checks all the indices.
class ScatterOp final : public PlainOp {
 public:
  using PlainOp::PlainOp;

  size_t WorkspaceBytes(const Node& node, int64_t, size_t) const override {
    return ScatterWorkspaceBytes(node.shape());
  }
  RowRule Rows(const Node&, Side side) const override {
    return side == Side::kRows ? RowRule{.form = Form::kByRows, .cut = 0b1} : RowRule{};
  }
  Attributes Shifted(const Node& node, int64_t skipped) const override {
    auto attrs = node.attrs<IndexingAttrs>();
    attrs.table_top += skipped;
    return Attributes(attrs);
  }
};

// Of (table, indices, and any earlier result).
constexpr IndexingOp kGatherRows({.name = "GatherRows",
                                  .kind = Op::kGatherRows,
                                  .takes = kAllTypes,
                                  .untyped_inputs = 0b10,
                                  .reads_only_its_result = true,
                                  .algebra = Algebra::kGather},
                                 From<MakeGatherRows>);
constexpr IndexingOp kOneHot(
    {.name = "OneHot", .takes = kAllTypes, .untyped_inputs = 0b1, .algebra = Algebra::kOneHot},
    From<MakeOneHot>);
constexpr ScatterOp kScatterRows(
    {.name = "ScatterRows", .takes = kAllTypes, .untyped_inputs = 0b10}, From<MakeScatterRows>);

Matrix GatherCells(const Matrix& x, const Matrix& places) {
  return Reshape(GatherRows(AsColumn(x), AsColumn(places)), places.rows(), places.cols());
}

}  // namespace

Application& RequireIndices(Application& application, const Matrix& indices) {
  return application
      .Require(kIndexTypes.Has(indices.dtype()), "the indices must be int64 or int32; use Cast")
      .Require(IsVector(indices.shape()) || indices.shape().cells() == 0,
               "the indices must be one row or one column");
}

Matrix CheckedIndices(const Matrix& indices, int64_t limit) {
  return GatherRows(Sequence(limit, 0, 1, DType::kInt64), AsColumn(indices));
}

Matrix GatherRows(const Matrix& x, const Matrix& indices) { return GatherRows(x, indices, 0); }

Matrix GatherRows(Matrix&& x, const Matrix& indices) {
  return Relinquishing(GatherRows(x, indices), x);
}

Matrix GatherRows(const Matrix& x, const Matrix& indices, int64_t first_position) {
  Application application({kGatherRows, IndexingAttrs{first_position}}, x, indices);
  if (RequireIndices(application, indices).ok() && x.is_sparse()) return SparseGather(x, indices);
  return application.Build({indices.shape().cells(), x.cols(), x.dtype()});
}

Matrix ScatterRows(const Matrix& x, const Matrix& indices, const Matrix& rows) {
  Application application({kScatterRows, IndexingAttrs{.table_rows = x.rows()}}, x, indices, rows);
  return RequireIndices(application, indices)
      .Require(rows.rows() == indices.shape().cells() && rows.cols() == x.cols(),
               "there must be a row, as wide as the matrix, for each index")
      .Build(AsDense(x.shape()));
}

Matrix GatherAlong(const Matrix& x, Side side, const Matrix& positions) {
  const Matrix lines = Sequence(Length(x.shape(), Other(side)), 0, 1, DType::kInt64);
  const Matrix places =
      side == Side::kRows ? positions * x.cols() + Transpose(lines) : lines * x.cols() + positions;
  return GatherCells(x, places);
}

Matrix GatherAlong(const Matrix& x, const Matrix& indices, Axis axis) {
  const Side side = axis == Axis::kEachRow ? Side::kCols : Side::kRows;
  const int64_t lines = Length(indices.shape(), Other(side));
  Application checks("GatherAlong", {NodeOf(x), NodeOf(indices)});
  checks.RequireType(kIndexTypes, /*untyped=*/0b1)
      .Require(axis == Axis::kAll || lines == 1 || lines == Length(x.shape(), Other(side)),
               "across the axis, the indices must be as long as the matrix, or 1");
  if (!checks.ok()) return ErrorMatrix(checks.status());
  if (axis == Axis::kAll) return GatherCells(x, indices);
  const Matrix checked = CheckedIndices(indices, Length(x.shape(), side));
  return GatherAlong(x, side, Reshape(checked, indices.rows(), indices.cols()));
}

Matrix OneHot(const Matrix& indices, int64_t classes, DType dtype) {
  Application application({kOneHot, IndexingAttrs()}, indices);
  return RequireIndices(application, indices).Build({indices.shape().cells(), classes, dtype});
}

}  // namespace weir
