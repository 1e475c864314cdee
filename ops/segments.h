// Reductions over runs of rows. One whose rows are gathered, cast and weighted is built as *bags*:
// a single operator on the table, the ids and the weights, with the bits of those that it stands
// for.

#ifndef WEIR_OPS_SEGMENTS_H_
#define WEIR_OPS_SEGMENTS_H_

#include "kernels/sequences/segments.h"
#include "ops/application.h"

namespace weir {

// Its attributes are SegmentAttrs, and its inputs those of SegmentInput.
bool IsSegments(const Node& node);
inline bool IsBags(const Node& node) {
  return IsSegments(node) && node.attrs<SegmentAttrs>().gathers;
}

// The table of bags, and otherwise x.
inline const NodePtr& StoredRowsOf(const Node& node) {
  return node.inputs()[node.attrs<SegmentAttrs>().stored_input()];
}
// The rows that it reduces, whether they are stored or not.
Shape ReducedRowsOf(const Node& node);

// Those rows of its result. `rows` are the ones that they reduce.
Matrix SomeSegments(const Node& node, Range segments, Range rows,
                    absl::FunctionRef<Matrix(const NodePtr& input, Range rows)> rows_of);

// Bags as the operators that they stand for.
Matrix WithStoredRows(const Node& bags);

Application& RequireOffsets(Application& application, const Matrix& offsets);

}  // namespace weir

#endif  // WEIR_OPS_SEGMENTS_H_
