// Which matrices count as parts, and how appends keep those few.
//
// An operator on a bind may run on its parts, and a sum over parts rounds differently from one over
// the whole. So whether a matrix has parts is decided when it is built, from the graph alone.

#ifndef WEIR_LINEAGE_BINDS_H_
#define WEIR_LINEAGE_BINDS_H_

#include <cstdint>
#include "lineage/node.h"

namespace weir {

// The first attribute of a kRBind or kCBind. The second counts the appends that made it, or, if
// negative, the prepends.
enum class BindKind : uint8_t {
  kWritten,
  kRun,     // Several appends, or small neighbours of a large part, as one part.
  kPanels,  // The planner's panels of one value. It has no parts, since their sizes vary.
};

inline Side Other(Side side) { return side == Side::kRows ? Side::kCols : Side::kRows; }
inline int64_t Length(const Shape& shape, Side side) {
  return side == Side::kRows ? shape.rows : shape.cols;
}
inline Shape WithLength(Shape shape, Side side, int64_t length) {
  (side == Side::kRows ? shape.rows : shape.cols) = length;
  return shape;
}
inline Op BindOp(Side side) { return side == Side::kRows ? Op::kRBind : Op::kCBind; }
inline bool IsBind(const Node& node) {
  return node.op().op == Op::kRBind || node.op().op == Op::kCBind;
}
inline bool IsPanels(const Node& node) {
  return node.op().op == Op::kRBind && node.op().ints[0] == static_cast<int64_t>(BindKind::kPanels);
}

// Exactly these parts, which are dense and fit together. One part is itself.
Matrix Bound(Side side, Nodes parts, BindKind kind = BindKind::kWritten, int64_t appends = 0);

// For a node that is being built.
Parts PartsOf(const Operator& op, const Shape& shape, const Nodes& inputs);
// What the rules for binds know of an input besides its key, which a held copy of it has too.
uint64_t TraitsOf(const Node& input);

}  // namespace weir

#endif  // WEIR_LINEAGE_BINDS_H_
