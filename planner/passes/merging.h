// Moving a product's step into the one step that reads it.

#ifndef WEIR_PLANNER_PASSES_MERGING_H_
#define WEIR_PLANNER_PASSES_MERGING_H_

#include <vector>
#include "planner/passes/passes.h"

namespace weir {

// It knows the products that the plan has when it is made, with any epilogues that they have then.
class ProductMerging {
 public:
  explicit ProductMerging(Draft& draft);

  // The step of a product that is this input, whole, and need not be stored, if the budget holds
  // both steps at once. Otherwise null.
  PlanStep* ProductFor(const PlanStep& step, int input) const;

  // `step` takes that one's members after its own, its inputs before its own, and its work.
  ProductWork& Merge(PlanStep& step, int input);

  // Removes the steps that were taken.
  void Finish() &&;

 private:
  const Graph& graph_;
  const PlanOptions& options_;
  std::vector<PlanStep>& steps_;
  std::vector<int> reads_;  // By vertex, as is the next.
  std::vector<PlanStep*> products_;
};

}  // namespace weir

#endif  // WEIR_PLANNER_PASSES_MERGING_H_
