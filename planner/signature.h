// What makes two requests alike.

#ifndef WEIR_PLANNER_SIGNATURE_H_
#define WEIR_PLANNER_SIGNATURE_H_

#include "lineage/key.h"
#include "planner/graph.h"

namespace weir {

struct Signature {
  // Operators, shapes, edges, claims and options: all that Outline() looks at.
  Key structure;
  // Those, and scalars, seeds, users' code and which inputs are fresh: all but the inputs' cells.
  Key whole;
};

Signature SignatureOf(const Graph& graph, const PlanOptions& options);

}  // namespace weir

#endif  // WEIR_PLANNER_SIGNATURE_H_
