// Operators that put rows in groups. All start from one stable sort of the ids.

#include "ops/groups.h"

#include "kernels/dense/grouping.h"
#include "ops/application.h"
#include "ops/indexing.h"
#include "ops/moves.h"
#include "ops/plain_op.h"
#include "ops/tuning.h"
#include "weir/cellwise.h"
#include "weir/groups.h"
#include "weir/sequences.h"
#include "weir/sorting.h"

namespace weir {
namespace {

class GroupOp final : public PlainOp {
 public:
  constexpr GroupOp() : PlainOp({.name = "Group", .takes = kIndexTypes}, From<MakeGrouping>) {}

  std::optional<double> Flops(const Node& node) const override {
    return kSortPasses * kFlopsPerByte * static_cast<double>(node.results()[0].bytes());
  }
  size_t WorkspaceBytes(const Node& node, int64_t, size_t) const override {
    return GroupingWorkspaceBytes(node.results()[0].rows);
  }
};

constexpr GroupOp kGroup;

struct Groups {
  Matrix positions;  // Group by group, and ascending in each.
  Matrix offsets;
};

Groups GroupsOf(std::string_view name, const Matrix& ids, int64_t groups) {
  Application application(kGroup, Nodes{NodeOf(ids)}, name);
  RequireIndices(application, ids)
      .Require(ids.shape().cells() <= kMostGrouped, "this operator takes at most 2^31 - 1 rows")
      .Require(groups >= 0 && groups <= kMostGrouped, "there must be from 0 to 2^31 - 1 groups");
  const std::vector<Matrix> results =
      application.BuildMany({{ids.shape().cells(), 1, DType::kInt32},
                             {application.ok() ? groups + 1 : 0, 1, DType::kInt32}});
  return {results[0], results[1]};
}

Matrix ByGroup(std::string_view name, Matrix (*reduce)(const Matrix&, const Matrix&),
               const Matrix& x, const Matrix& ids, int64_t groups) {
  Application checks(name, {NodeOf(x), NodeOf(ids)});
  if (!checks.Require(ids.shape().cells() == x.rows(), "there must be an id for each row").ok())
    return ErrorMatrix(checks.status());
  const auto [positions, offsets] = GroupsOf(name, ids, groups);
  return reduce(GatherRows(x, positions), offsets);
}

Matrix SizesOf(const Groups& groups) {
  const Matrix& offsets = groups.offsets;
  return Cast(Slice(offsets, {1, offsets.rows()}) - Slice(offsets, {0, offsets.rows() - 1}),
              DType::kInt64);
}

RowChoice ChoiceOf(std::string_view name, const Matrix& x, const Matrix& mask) {
  const Groups groups = GroupsOf(name, Cast(Not(mask), DType::kInt32), 2);
  return {x, groups.positions, Slice(groups.offsets, {1, 2})};
}

}  // namespace

Matrix GroupSum(const Matrix& x, const Matrix& ids, int64_t groups) {
  return ByGroup("GroupSum", SegmentSum, x, ids, groups);
}
Matrix GroupMean(const Matrix& x, const Matrix& ids, int64_t groups) {
  return ByGroup("GroupMean", SegmentMean, x, ids, groups);
}
Matrix GroupMax(const Matrix& x, const Matrix& ids, int64_t groups) {
  return ByGroup("GroupMax", SegmentMax, x, ids, groups);
}
Matrix GroupMin(const Matrix& x, const Matrix& ids, int64_t groups) {
  return ByGroup("GroupMin", SegmentMin, x, ids, groups);
}

Matrix GroupCount(const Matrix& ids, int64_t groups) {
  return SizesOf(GroupsOf("GroupCount", ids, groups));
}

Matrix ContingencyTable(const Matrix& row_ids, const Matrix& col_ids, int64_t rows, int64_t cols) {
  constexpr std::string_view kName = "ContingencyTable";
  Application checks(kName, {NodeOf(row_ids), NodeOf(col_ids)});
  RequireIndices(RequireIndices(checks, row_ids), col_ids)
      .Require(row_ids.shape().cells() == col_ids.shape().cells(), "the counts of ids differ")
      .Require(rows >= 0 && cols >= 0 && rows <= kMostGrouped / std::max<int64_t>(cols, 1),
               "the table must have from 0 to 2^31 - 1 cells");
  if (!checks.ok()) return ErrorMatrix(checks.status());
  const Matrix cells = CheckedIndices(row_ids, rows) * cols + CheckedIndices(col_ids, cols);
  return Reshape(SizesOf(GroupsOf(kName, cells, rows * cols)), rows, cols);
}

Matrix RowChoice::Chosen(int64_t known_count) const {
  return GatherRows(from, Slice(positions, {0, known_count}));
}

RowChoice RowsWhere(const Matrix& x, const Matrix& mask) {
  Application checks("FilterRows", {NodeOf(x), NodeOf(mask)});
  checks.Require(mask.shape().cells() == x.rows() && (IsVector(mask.shape()) || x.rows() == 0),
                 "the mask must be a vector with a cell for each row");
  return checks.ok() ? ChoiceOf("FilterRows", x, mask)
                     : RowChoice{.count = ErrorMatrix(checks.status())};
}

RowChoice DistinctCells(const Matrix& x) {
  const Matrix sorted = AsColumn(Sort(x));
  if (sorted.rows() == 0) return ChoiceOf("Unique", sorted, sorted);
  const Matrix earlier = Slice(sorted, {0, sorted.rows() - 1});
  const Matrix is_new =
      And(NotEqual(Slice(sorted, {1, sorted.rows()}), earlier), Not(IsNan(earlier)));
  return ChoiceOf("Unique", sorted, RBind({Fill(1, 1, 1, x.dtype()), is_new}));
}

}  // namespace weir
