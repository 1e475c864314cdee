// What the planner can do with indices and offsets that are in host memory, for a step that does
// not fit the budget.

#ifndef WEIR_PLANNER_HOST_INDICES_H_
#define WEIR_PLANNER_HOST_INDICES_H_

#include <optional>
#include <vector>
#include "absl/status/statusor.h"
#include "kernels/dense/indexing_loops.h"
#include "lineage/node.h"

namespace weir {

// Nothing unless they are an input, held or not, or a run of one's cells.
std::optional<IndexList> HostIndicesOf(const Node& indices, int64_t limit);

// For GatherRows or bags: the same on an input with only the rows of the table that the ids name,
// once each. Nothing if either is not on the host, or if those rows take more than `most_bytes`.
std::optional<Matrix> OnWantedRows(const Node& node, size_t most_bytes);

struct SegmentRun {
  Range segments, rows;
};

// A reduction's segments, in runs of up to `most_rows` rows or of one segment. Empty if the offsets
// are not on the host.
absl::StatusOr<std::vector<SegmentRun>> RunsOfSegments(const Node& node, int64_t most_rows);

}  // namespace weir

#endif  // WEIR_PLANNER_HOST_INDICES_H_
