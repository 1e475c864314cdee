// Decides which vertices are stored, and which step computes each.

#ifndef WEIR_PLANNER_PASSES_FUSION_H_
#define WEIR_PLANNER_PASSES_FUSION_H_

#include "planner/passes/draft.h"

namespace weir {

// Takes time linear in the graph. A vertex joins the kernel that uses it, is computed again in each
// of several if that moves fewer bytes than storing it, and kernels that read the same matrix
// merge.
void Fuse(Draft& draft);

}  // namespace weir

#endif  // WEIR_PLANNER_PASSES_FUSION_H_
