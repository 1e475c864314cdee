// Rewriting a request's formulas by the laws of linear algebra, before its nodes are settled.
//
// A rewrite changes bits, so it is made once, by the first request that reaches a node, and the
// node keeps that form (lineage/node.h). The form is made of ordinary nodes with keys of their own.
// So nothing later, from batching to the cache, knows of algebra. The choice looks at shapes and at
// who can read a node, and never at a cache, a budget, a device or another request.

#ifndef WEIR_PLANNER_ALGEBRA_ALGEBRA_H_
#define WEIR_PLANNER_ALGEBRA_ALGEBRA_H_

#include <string>
#include <vector>

#include "absl/types/span.h"
#include "planner/options.h"

namespace weir {

// Afterwards NodeOf() gives a closed node for each root. Without `options.rewrites` it only makes
// use of operands' structure. Thread-safe.
void ApplyAlgebra(absl::Span<const Matrix> roots, const PlanOptions& options);

// What ApplyAlgebra() would do, for a look at a plan that must choose nothing for good.
struct AlgebraPreview {
  AlgebraPreview(const Matrix& written, const PlanOptions& options);

  Matrix root;
  std::vector<Matrix> handles;     // They stand for those that the program has.
  std::vector<std::string> notes;  // One for each rewrite, with those that were made before.
};

}  // namespace weir

#endif  // WEIR_PLANNER_ALGEBRA_ALGEBRA_H_
