// Evaluating a tree of operators at a sparse matrix's entries alone.

#ifndef WEIR_PLANNER_SPARSE_FUSION_H_
#define WEIR_PLANNER_SPARSE_FUSION_H_

#include <optional>

#include "lineage/node.h"
#include "planner/options.h"

namespace weir {

// An OverEntries() in place of a kSparseCell, kSparseCast, kSparseReduce or kSparseMatMul, and
// nothing for any other node. With fusion on, it takes in the sparse cell-wise operators below that
// nothing else needs, and the dense ones and products of the matrix's own size, which then are
// never built.
std::optional<Matrix> FuseEntries(const Node& node, const PlanOptions& options);

}  // namespace weir

#endif  // WEIR_PLANNER_SPARSE_FUSION_H_
