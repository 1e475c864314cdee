// Which matrices count as parts, and how appends keep those few.
//
// An operator on a bind may run on its parts, and a sum over parts rounds differently from one over
// the whole. So whether a matrix has parts is decided when it is built, from the graph alone.

#ifndef WEIR_OPS_BINDS_H_
#define WEIR_OPS_BINDS_H_

#include <cstdint>
#include "kernels/dense/attrs.h"
#include "lineage/node.h"

namespace weir {

enum class BindKind : uint8_t {
  kWritten,
  kRun,     // Several appends, or small neighbours of a large part, as one part.
  kPanels,  // The planner's panels of one value. It has no parts, since their sizes vary.
};

struct [[gnu::packed]] BindAttrs {
  BindLayout layout;  // First, where the kernel reads it.
  BindKind kind = BindKind::kWritten;
  int64_t appends = 0;  // That made it or, if negative, the prepends.
};

inline bool IsBind(const Node& node) {
  return node.kind() == Op::kRBind || node.kind() == Op::kCBind;
}
inline bool IsPanels(const Node& node) {
  return node.kind() == Op::kRBind && node.attrs<BindAttrs>().kind == BindKind::kPanels;
}

// Exactly these parts, which are dense and fit together. One part is itself.
Matrix Bound(Side side, Nodes parts, BindKind kind = BindKind::kWritten, int64_t appends = 0);

// Held panels, top to bottom, as the matrix that they were cut from. If that was an input, the
// payload is its cells.
Matrix HeldPanels(const Node& whole, Nodes panels);
// Of top left, top right, bottom left and bottom right.
Matrix Blocks(Nodes blocks);

}  // namespace weir

#endif  // WEIR_OPS_BINDS_H_
