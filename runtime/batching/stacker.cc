#include "runtime/batching/stacker.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/dtype.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "ops/binds.h"
#include "ops/constants.h"
#include "ops/moves.h"
#include "planner/rows.h"

namespace weir {
namespace {

std::shared_ptr<void> NewCells(size_t bytes) {
  return std::make_shared_for_overwrite<double[]>(CeilDiv(bytes, sizeof(double)));
}

int64_t RowsIn(const Member& member, int space) { return member.stacking().spaces().rows[space]; }

// Copies the first row of `rows` to the others.
void Repeat(char* rows, int64_t count, size_t row_bytes) {
  for (int64_t row = 1; row < count; ++row) std::memcpy(rows + row * row_bytes, rows, row_bytes);
}

}  // namespace

Stacker::Stacker(const KnownFormula& known, const Bucket& bucket)
    : rows_(bucket.rows), runner_(StackedFormula(known, bucket)) {}

// Whatever is turned is computed as its transpose, so a transpose of what is stacked is nothing.
Formula Stacker::StackedFormula(const KnownFormula& known, const Bucket& bucket) {
  const Formula& own = known.formula();
  const Stacking& stacking = *known.stacking;
  const std::vector<RowPlace> places =
      RowSpaces::Of(own, stacking.rules(), bucket.promoted)->places;
  Formula stacked;
  std::vector<int> positions(own.vertices.size());
  for (int v = 0; v < std::ssize(own.vertices); ++v) {
    Formula::Vertex vertex = own.vertices[v];
    const RowPlace& place = places[v];
    if (place.is_stacked() && vertex.op.op == Op::kTranspose) {
      positions[v] = positions[vertex.inputs[0]];
      continue;
    }
    const bool is_of_top_k = stacking.IsOfTopK(own, v);
    for (int& input : vertex.inputs) {
      const bool must_turn = place.is_turned && !places[input].is_stacked();
      const Shape turned = UprightShape(own.vertices[input], place);
      input = positions[input];
      if (must_turn && turned.cells() > 1) {
        input = stacked.Add(
            {.source = Source::kComputed, .op = kTransposeOp, .shape = turned, .inputs = {input}});
      }
    }
    if (place.is_stacked()) {
      for (Shape& shape : vertex.results.empty() ? absl::MakeSpan(&vertex.shape, 1)
                                                 : absl::MakeSpan(vertex.results)) {
        shape.cols = is_of_top_k ? bucket.kept : place.is_turned ? shape.rows : shape.cols;
        shape.rows = rows_[place.space] + (place.segments_of != RowPlace::kNone ? 1 : 0);
      }
      vertex.op.method.is_whole =
          vertex.op.op == Op::kMatMul && !stacking.rules()[v]->takes_any_rewrite;
      // Parts are for the cache's sake, and nothing of a batch is cached.
      if (vertex.op.op == Op::kCBind)
        vertex.op.attributes = Attributes(BindAttrs{BindLayout::kCols, BindKind::kRun});
      if (vertex.source != Source::kComputed) {
        columns_.push_back({place, vertex.source == Source::kConstant, vertex.operand});
        vertex.source = Source::kArgument;
      }
    } else if (vertex.source == Source::kConstant) {
      constants_.push_back(vertex.operand);
    }
    positions[v] = stacked.Add(std::move(vertex));
  }
  for (const int root : own.roots) stacked.roots.push_back(positions[root]);
  return stacked;
}

CallOperands Stacker::Stack(Members members) const {
  CallOperands operands;
  for (size_t column = 0; column < columns_.size(); ++column)
    operands.arguments.push_back(StackColumn(members, column));
  for (const int i : constants_) operands.constants.push_back(members[0]->operands.constants[i]);
  return operands;
}

CallOperands Stacker::Blank(const decltype(CallOperands::constants)& constants) const {
  CallOperands operands;
  for (size_t column = 0; column < columns_.size(); ++column)
    operands.arguments.push_back(StackColumn({}, column));
  for (const int i : constants_) operands.constants.push_back(constants[i]);
  return operands;
}

std::shared_ptr<const void> Stacker::StackColumn(Members members, size_t column) const {
  const auto& [place, is_constant, operand] = columns_[column];
  const Shape& shape = ShapeOf(column);
  if (members.size() == 1 && !is_constant && members[0]->stacking().spaces().rows == rows_) {
    const Formula& own = members[0]->known->formula();
    if (own.vertices[own.arguments[operand]].shape == shape)
      return members[0]->operands.arguments[operand];
  }
  const std::shared_ptr<void> cells = NewCells(shape.bytes());
  if (place.segments_of != RowPlace::kNone) {
    WithTypeIn<kIndexTypes>(shape.dtype, [&]<typename T>(T) {
      StackOffsets(members, column, static_cast<T*>(cells.get()));
    });
  } else if (members.empty()) {
    std::memset(cells.get(), 0, shape.bytes());
  } else {
    StackRows(members, column, static_cast<char*>(cells.get()));
  }
  return cells;
}

void Stacker::StackRows(Members members, size_t column, char* cells) const {
  const auto& [place, is_constant, operand] = columns_[column];
  const Shape& shape = ShapeOf(column);
  const size_t row_bytes = RowBytes(shape);
  int64_t top = 0;
  for (const MemberPtr& member : members) {
    const Formula& own = member->known->formula();
    const int64_t rows = RowsIn(*member, place.space);
    const int64_t given = is_constant ? 1 : own.vertices[own.arguments[operand]].shape.rows;
    char* const first = cells + top * row_bytes;
    if (is_constant) {
      WithCellType(shape.dtype, [&]<typename T>(T) {
        *reinterpret_cast<T*>(first) =
            FillValue<T>(member->operands.constants[operand].template as<FillAttrs>().bits);
      });
    } else {
      std::memcpy(first, member->operands.arguments[operand].get(), given * row_bytes);
    }
    if (given < rows) Repeat(first, rows, row_bytes);
    top += rows;
  }
  Repeat(cells + (top - 1) * row_bytes, shape.rows - top + 1, row_bytes);
}

// The rows of padding are shared evenly among the segments of padding.
template <typename Offset>
void Stacker::StackOffsets(Members members, size_t column, Offset* offsets) const {
  const auto& [place, is_constant, operand] = columns_[column];
  int64_t segments = 0;
  int64_t top = 0;
  offsets[0] = 0;
  for (const MemberPtr& member : members) {
    const auto* const own = static_cast<const Offset*>(member->operands.arguments[operand].get());
    for (int64_t i = 1; i <= RowsIn(*member, place.space); ++i)
      offsets[++segments] = static_cast<Offset>(top + own[i]);
    top += RowsIn(*member, place.segments_of);
  }
  const int64_t spare_segments = rows_[place.space] - segments;
  const int64_t spare_rows = rows_[place.segments_of] - top;
  for (int64_t i = 1; i <= spare_segments; ++i)
    offsets[segments + i] = static_cast<Offset>(top + spare_rows * i / spare_segments);
}

bool Stacker::IsFilledBy(const Member& member) const {
  const Formula& own = member.known->formula();
  for (size_t result = 0; result < own.roots.size(); ++result) {
    if (own.ResultShape(result) != runner_.formula().ResultShape(result)) return false;
  }
  return member.stacking().spaces().rows == rows_;
}

void Stacker::Split(Members members, size_t result, const HostMatrix& stacked) {
  const size_t stride = RowBytes(stacked.shape());
  const char* next = static_cast<const char*>(stacked.cells().get());
  for (const MemberPtr& member : members) {
    const Formula& own = member->known->formula();
    const Shape& shape = own.ResultShape(result);
    if (shape == stacked.shape()) return member->Answer(result, stacked);
    const int root = own.roots[result];
    const RowPlace& place = member->stacking().spaces().places[root];
    const Shape upright = UprightShape(own.vertices[root], place);
    const size_t row_bytes = RowBytes(upright);
    std::shared_ptr<void> cells = NewCells(shape.bytes());
    for (int64_t row = 0; row < upright.rows; ++row)
      std::memcpy(static_cast<char*>(cells.get()) + row * row_bytes, next + row * stride,
                  row_bytes);
    next += RowsIn(*member, place.space) * stride;
    member->Answer(result, HostMatrixOver(shape, std::move(cells)));
  }
}

}  // namespace weir
