// Which *searches* can run as one step: a TopK, Max, Min, ArgMax or ArgMin of *scores*, which are a
// product and any cell-wise work on it. See kernels/products/selection.h.

#ifndef WEIR_PLANNER_FUSED_SEARCHES_H_
#define WEIR_PLANNER_FUSED_SEARCHES_H_

#include <optional>
#include "kernels/products/choice.h"
#include "lineage/node.h"
#include "planner/options.h"

namespace weir {

// Nothing unless it selects from each row or column of its input.
std::optional<Selection> SelectionOf(const Node& node);

inline bool IsByCell(const Node& node) {
  return node.kind() == Op::kCell || node.kind() == Op::kCast;
}

// For contiguous, aligned operands.
ProductStep SearchStepOf(const Node& product, const Selection& selection,
                         const PlanOptions& options);

// Its values, its positions and its workspace, on Weir's own kernels.
size_t OwnBytesOf(const Search& search);

// Whether the devices would run it without storing the scores.
bool HasOwnKernels(const ProductStep& step, const PlanOptions& options);

// The product under `selector`, if its scores are too large to store, and the search is sure to run
// as one step that needs no room for them, unless another such search shares it. Otherwise null.
const Node* ProductSearchedWhole(const Node& selector, const PlanOptions& options);

}  // namespace weir

#endif  // WEIR_PLANNER_FUSED_SEARCHES_H_
