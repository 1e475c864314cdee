// What follows from an operator's RowRule.
//
// A library chooses its order of addition by the shapes that it is given. So such an operator
// always runs on *slabs*: the same runs of rows, whether it is given the whole matrix or panels of
// it. A slab is a small share of the runtime's budget, and most matrices are a single one.

#ifndef WEIR_PLANNER_ROWS_H_
#define WEIR_PLANNER_ROWS_H_

#include <cstddef>
#include <cstdint>
#include "lineage/node.h"

namespace weir {

// For the result of an operator that has several, that operator. Otherwise `node`.
inline const Node& StepOf(const Node& node) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): no node is a temporary.
  return node.kind() == Op::kOutput ? *node.inputs()[0] : node;
}

inline RowRule RuleOf(const Node& node) {
  const Node& step = StepOf(node);
  return step.shape().is_sparse() ? RowRule() : step.def().Rows(step, Side::kRows);
}
inline Form FormOf(const Node& node) { return RuleOf(node).form; }
inline size_t RowBytes(const Shape& shape) { return shape.cols * SizeOf(shape.dtype); }
// The rows that it goes by.
int64_t RowsOf(const Node& node);

// The rows of a slab, which are a power of two. 0 if it does not run on slabs.
int64_t SlabRows(const Node& node, size_t slab_bytes);

// The fewest rows that a panel can have, and leave the bits as they are. A power of two.
int64_t LeastPanelRows(const Node& node, size_t slab_bytes);

// An estimate of what its step takes besides its inputs: its results and its workspace.
size_t OwnBytes(const Node& node, size_t slab_bytes);

// Whether it is a view that may not start at a multiple of 16 bytes.
bool MayBeMisaligned(const Node& node);

}  // namespace weir

#endif  // WEIR_PLANNER_ROWS_H_
