#include "lineage/binds.h"

#include <algorithm>
#include <cstdlib>
#include "lineage/build.h"
#include "lineage/sparse_ops.h"
#include "weir/structure.h"

namespace weir {
namespace {

// An operator may run once for each part if they are few, or if each is worth a launch.
constexpr int kFewParts = 8;
constexpr int kManyParts = 64;
constexpr size_t kFairPartBytes = size_t{256} << 10;
constexpr size_t kLargePartBytes = size_t{16} << 20;

// What is seen through is never computed, so a loop over binds must now and then take one whole.
// It does so at a bind, which is likely to be the loop's state.
constexpr int kDeepestBind = 12;
constexpr int kDeepest = 24;

// Appends are folded into runs as a counter in base 4 carries, except for the first few.
constexpr int64_t kRunBase = 4;
constexpr int64_t kFirstRun = 16;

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

Parts PartsOfBind(const Operator& op, const Shape& shape, const Nodes& parts) {
  const int64_t count = CountOf(parts);
  int depth = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const bool is_earlier = op.ints[1] != 0 && i == PositionOfEarlier(parts, op.ints[1]);
    depth = std::max(depth, parts[i]->parts().depth + (is_earlier ? 0 : 1));
  }
  if (depth > kDeepestBind || count > 1 << 24 ||
      !IsCoarse(count, shape.bytes(), static_cast<BindKind>(op.ints[0])))
    return {};
  return {static_cast<uint8_t>(depth), op.op == Op::kRBind ? Side::kRows : Side::kCols,
          static_cast<int>(count)};
}

// Operands of the result's own size must have parts on one side, or be cut for nothing.
Parts PartsOfCells(const Shape& shape, const Nodes& inputs) {
  Parts parts;
  for (const NodePtr& input : inputs) {
    if (input->shape().cells() == shape.cells() && input->parts().depth > parts.depth)
      parts = input->parts();
  }
  const auto fits = [&](const NodePtr& input) {
    if (input->shape().cells() < shape.cells()) return true;
    if (input->parts()) return input->parts().side == parts.side;
    return IsSource(*input) || (input->is_leaf() && (parts.side == Side::kRows || shape.rows == 1));
  };
  return parts && std::ranges::all_of(inputs, fits) ? parts : Parts();
}

Parts PartsOfInput(const Operator& op, const Shape& shape, const Nodes& inputs) {
  if (op.op == Op::kCell || op.op == Op::kCast) return PartsOfCells(shape, inputs);
  const Parts& first = inputs[0]->parts();
  const bool by_rows = first.side == Side::kRows;
  const bool follows = (op.op == Op::kSlice && op.ints[2] == 0) ||
                       (op.op == Op::kReduce && !op.gives_states() &&
                        op.axis() == (by_rows ? Axis::kEachRow : Axis::kEachCol)) ||
                       (op.op == Op::kMatMul && by_rows && op.ints[0] == 0 && !inputs[1]->parts());
  return follows ? first : Parts();
}

// How many appends or prepends a bind of `parts` would be the last of.
int64_t AppendsOf(Side side, const Nodes& parts) {
  const auto earlier = [&](const NodePtr& part, int64_t sign) -> int64_t {
    const auto& [kind, appends, unused] = part->op().ints;
    if (part->op().op != BindOp(side) || kind != 0) return 0;
    return appends * sign >= 0 ? appends + sign : sign;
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
    const int64_t own = earlier.op().op == BindOp(side) ? earlier.op().ints[1] : 0;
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
  const Op op = BindOp(side);
  Application application(Name(op), NodesOf(matrices));
  if (!application.Require(!matrices.empty(), "there is nothing to bind").RequireOneType().ok())
    return ErrorMatrix(application.status());
  if (matrices.size() == 1) return matrices[0];

  Shape shape = WithLength(AsDense(matrices[0].shape()), side, 0);
  for (const Matrix& part : matrices) {
    application.Require(Length(part.shape(), Other(side)) == Length(shape, Other(side)),
                        side == Side::kRows ? "the column counts differ" : "the row counts differ");
    shape = WithLength(shape, side,
                       std::min(Length(shape, side) + Length(part.shape(), side), kMaxCells + 1));
  }
  if (application.ok() && application.has_sparse()) return SparseBind(op, matrices);
  if (!application.ok() || !CheckShape(shape).ok()) return application.Build({op}, shape);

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
  return Application(Name(BindOp(side)), std::move(parts))
      .Build({BindOp(side), {static_cast<int64_t>(kind), appends}}, shape);
}

Parts PartsOf(const Operator& op, const Shape& shape, const Nodes& inputs) {
  if (inputs.empty() || shape.is_sparse() || shape.cells() == 0) return {};
  if (op.op == Op::kRBind || op.op == Op::kCBind) return PartsOfBind(op, shape, inputs);
  Parts parts = PartsOfInput(op, shape, inputs);
  return parts && ++parts.depth <= kDeepest ? parts : Parts();
}

uint64_t TraitsOf(const Node& input) {
  const Parts& parts = input.parts();
  return (input.is_leaf() ? 1U : 0U) | (IsSource(input) ? 2U : 0U) |
         (input.op().op == Op::kTranspose ? 4U : 0U) | (parts.side == Side::kCols ? 8U : 0U) |
         uint64_t{parts.depth} << 8 | static_cast<uint64_t>(parts.count) << 16;
}

Matrix RBind(absl::Span<const Matrix> parts) { return Bind(Side::kRows, parts); }
Matrix CBind(absl::Span<const Matrix> parts) { return Bind(Side::kCols, parts); }

}  // namespace weir
