// How an operator goes by rows.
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

// How the rows of an operator's inputs bear on its result.
enum class Form : uint8_t {
  kWhole,   // It needs all of them at once.
  kByRows,  // Each row of the result needs only that row.
  kSummed,  // Each panel gives a part of all of the result.
};

// For the result of an operator that has several, that operator. Otherwise `node`.
inline const Node& StepOf(const Node& node) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): no node is a temporary.
  return node.op().op == Op::kOutput ? *node.inputs()[0] : node;
}

Form FormOf(const Node& node);
// Whether a panel needs only some rows of this input of a StepOf().
bool IsCut(const Node& step, size_t input);
// The rows that it goes by.
int64_t RowsOf(const Node& node);

// Whether the bits of its result may depend on its operands' alignment and on its workspace.
bool UsesLibrary(const Node& node);
// The rows of a slab, which are a power of two. 0 if it does not run on slabs.
int64_t SlabRows(const Node& node, size_t slab_bytes);

// An estimate of what its step takes besides its inputs: its results and its workspace.
size_t OwnBytes(const Node& node, size_t slab_bytes);

}  // namespace weir

#endif  // WEIR_PLANNER_ROWS_H_
