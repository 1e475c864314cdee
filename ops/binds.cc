#include "ops/binds.h"

#include <algorithm>
#include <cstdlib>
#include "kernels/dense/batches.h"
#include "kernels/dense/move.h"
#include "lineage/tuning.h"
#include "ops/application.h"
#include "ops/plain_op.h"
#include "ops/sparse.h"
#include "ops/tuning.h"
#include "weir/structure.h"

namespace weir {
namespace {

bool IsCoarse(int64_t count, size_t bytes, BindKind kind) {
  if (kind == BindKind::kPanels) return false;
  if (bytes / count >= kLargePartBytes) return true;
  return kind == BindKind::kWritten &&
         (count <= kFewParts || (count <= kManyParts && bytes / count >= kFairPartBytes));
}

int64_t CountOf(const Nodes& parts) {
  int64_t count = 0;
  for (const NodePtr& part : parts) count += part->parts().count;
  return count;
}

// Of a bind that appends or prepends: the matrix as it was before.
size_t PositionOfEarlier(const Nodes& parts, int64_t appends) {
  return appends > 0 ? 0 : parts.size() - 1;
}

class BindOp final : public PlainOp {
 public:
  constexpr BindOp(std::string_view name, Op kind)
      : PlainOp({.name = name, .kind = kind, .takes = kAllTypes}, From<RunBind>) {}

  // The planner takes the rows of a kRBind from its parts.
  RowRule Rows(const Node& node, Side side) const override {
    return {.form = side == Side::kRows && IsBind(node) ? Form::kByRows : Form::kWhole,
            .is_aligned = node.kind() == Op::kCBind};
  }

  Parts PartsOf(const Node& node) const override {
    if (!IsBind(node)) return {};
    const auto attrs = node.attrs<BindAttrs>();
    const Nodes& parts = node.inputs();
    const int64_t count = CountOf(parts);
    int depth = 0;
    for (size_t i = 0; i < parts.size(); ++i) {
      const bool is_earlier = attrs.appends != 0 && i == PositionOfEarlier(parts, attrs.appends);
      depth = std::max(depth, parts[i]->parts().depth + (is_earlier ? 0 : 1));
    }
    if (depth > kDeepestBind || count > 1 << 24 ||
        !IsCoarse(count, node.shape().bytes(), attrs.kind))
      return {};
    return {static_cast<uint8_t>(depth), node.kind() == Op::kRBind ? Side::kRows : Side::kCols,
            static_cast<int>(count)};
  }

  std::optional<Likeness> LikenessOf(const Node& node) const override {
    const bool is_small =
        node.shape().bytes() <= kSmallBindBytes && node.inputs().size() <= kMostBatchedParts;
    return is_small ? std::optional(Likeness{MakeBatchedBinds}) : std::nullopt;
  }
};

constexpr BindOp kRBind("RBind", Op::kRBind);
constexpr BindOp kCBind("CBind", Op::kCBind);
constexpr BindOp kBlocks("Blocks", Op::kOther);

Operator BindAlong(Side side, BindKind kind = BindKind::kWritten, int64_t appends = 0) {
  if (side == Side::kRows) return {kRBind, BindAttrs{BindLayout::kRows, kind, appends}};
  return {kCBind, BindAttrs{BindLayout::kCols, kind, appends}};
}

// Nothing unless `node` is a bind along that side, as the program wrote it.
std::optional<int64_t> AppendsIn(const Node& node, Side side) {
  if (node.kind() != BindAlong(side).op) return std::nullopt;
  const auto attrs = node.attrs<BindAttrs>();
  return attrs.kind == BindKind::kWritten ? std::optional(int64_t{attrs.appends}) : std::nullopt;
}

// How many appends or prepends a bind of `parts` would be the last of.
int64_t AppendsOf(Side side, const Nodes& parts) {
  const auto earlier = [&](const NodePtr& part, int64_t sign) -> int64_t {
    const std::optional<int64_t> appends = AppendsIn(*part, side);
    if (!appends.has_value()) return 0;
    return *appends * sign >= 0 ? *appends + sign : sign;
  };
  const int64_t appends = earlier(parts.front(), 1);
  const int64_t prepends = earlier(parts.back(), -1);
  if (appends != 0 && prepends != 0)
    return Length(parts.front()->shape(), side) >= Length(parts.back()->shape(), side) ? appends
                                                                                       : prepends;
  return appends + prepends;
}

// The last appends become one part, beside the matrix as it was before them. So a matrix that took
// n appends has O(log n) parts, and each cell is copied O(log n) times.
Nodes Folded(Side side, Nodes parts, int64_t appends) {
  const int64_t count = std::abs(appends);
  int64_t folded = 1;
  while (count >= kFirstRun && count % (folded * kRunBase) == 0) folded *= kRunBase;
  if (folded == 1) return parts;

  // Both are worked on from the newest part back.
  const auto turn = [&](Nodes& nodes) {
    if (appends > 0) std::ranges::reverse(nodes);
  };
  turn(parts);
  while (true) {
    const Node& earlier = *parts.back();
    const int64_t own = AppendsIn(earlier, side).value_or(0);
    if (own * appends <= 0 || std::abs(own) <= count - folded) break;
    Nodes older = earlier.inputs();
    turn(older);
    parts.pop_back();
    parts.insert(parts.end(), older.begin(), older.end());
  }
  const NodePtr before = parts.back();
  parts.pop_back();
  turn(parts);
  Nodes both = {NodeOf(Bound(side, std::move(parts), BindKind::kRun)), before};
  turn(both);
  return both;
}

// A large part is not copied for the sake of many small ones beside it.
Nodes Coalesced(Side side, Nodes parts) {
  const auto is_large = [](const NodePtr& part) {
    return part->shape().bytes() >= kLargePartBytes;
  };
  if (std::ranges::none_of(parts, is_large)) return parts;
  Nodes fewer;
  for (auto next = parts.begin(); next != parts.end();) {
    const auto end = is_large(*next) ? next + 1 : std::find_if(next, parts.end(), is_large);
    fewer.push_back(NodeOf(Bound(side, Nodes(next, end), BindKind::kRun)));
    next = end;
  }
  return fewer;
}

Matrix Bind(Side side, absl::Span<const Matrix> matrices) {
  Application application(BindAlong(side), NodesOf(matrices));
  if (!application.Require(!matrices.empty(), "there is nothing to bind").ok())
    return ErrorMatrix(application.status());
  if (matrices.size() == 1) return matrices[0];

  Shape shape = WithLength(AsDense(matrices[0].shape()), side, 0);
  for (const Matrix& part : matrices) {
    application.Require(Length(part.shape(), Other(side)) == Length(shape, Other(side)),
                        side == Side::kRows ? "the column counts differ" : "the row counts differ");
    shape = WithLength(shape, side,
                       std::min(Length(shape, side) + Length(part.shape(), side), kMaxCells + 1));
  }
  if (application.ok() && application.has_sparse()) return SparseBind(side, matrices);
  if (!application.ok() || !CheckShape(shape).ok()) return application.Build(shape);

  Nodes parts = application.inputs();
  const int64_t appends = AppendsOf(side, parts);
  if (appends != 0) {
    if (parts.size() > kFewParts) {
      const NodePtr earlier = parts[PositionOfEarlier(parts, appends)];
      parts.erase(parts.begin() + PositionOfEarlier(parts, appends));
      parts = {NodeOf(Bound(side, std::move(parts), BindKind::kRun))};
      parts.insert(appends > 0 ? parts.begin() : parts.end(), earlier);
    }
    parts = Folded(side, std::move(parts), appends);
  } else if (!IsCoarse(CountOf(parts), shape.bytes(), BindKind::kWritten)) {
    parts = Coalesced(side, std::move(parts));
  }
  return Bound(side, std::move(parts), BindKind::kWritten, appends);
}

}  // namespace

Matrix Bound(Side side, Nodes parts, BindKind kind, int64_t appends) {
  if (parts.size() == 1) return MatrixOf(std::move(parts[0]));
  int64_t length = 0;
  for (const NodePtr& part : parts) length += Length(part->shape(), side);
  const Shape shape = WithLength(parts[0]->shape(), side, length);
  return Application(BindAlong(side, kind, appends), std::move(parts)).Build(shape);
}

Matrix HeldPanels(const Node& whole, Nodes panels) {
  return MatrixOf(
      {.op = BindAlong(Side::kRows, BindKind::kPanels),
       .shape = whole.shape(),
       .inputs = std::move(panels),
       .key = whole.key(),
       .payload = whole.kind() == Op::kInput || IsPanels(whole) ? whole.payload() : nullptr});
}

Matrix Blocks(Nodes blocks) {
  const Shape& first = blocks.front()->shape();
  const Shape& last = blocks.back()->shape();
  const Shape shape = {first.rows + last.rows, first.cols + last.cols, first.dtype};
  return Application({kBlocks, BindAttrs{BindLayout::kBlocks}}, std::move(blocks)).Build(shape);
}

Matrix RBind(absl::Span<const Matrix> parts) { return Bind(Side::kRows, parts); }
Matrix CBind(absl::Span<const Matrix> parts) { return Bind(Side::kCols, parts); }

}  // namespace weir
