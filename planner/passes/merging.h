// Moving a product's step into the one step that reads it.

#ifndef WEIR_PLANNER_PASSES_MERGING_H_
#define WEIR_PLANNER_PASSES_MERGING_H_

#include <optional>
#include <vector>
#include "planner/passes/passes.h"

namespace weir {

// The program with that input, a product, as its first.
Program AsEpilogue(Program program, int input);

// It knows the steps that the plan has when it is made.
class ProductMerging {
 public:
  explicit ProductMerging(Draft& draft);

  // The step whose only output is this input, whole, if that need not be stored. Otherwise null.
  PlanStep* SourceOf(const PlanStep& step, int input) const;
  // Whether that is a product by itself, of the size of the step's work.
  bool IsProduct(const PlanStep& step, int input) const;
  // Of several, the last to be computed, which has the least to wait for.
  std::optional<int> ProductAmongInputs(const PlanStep& step) const;

  // Less those that one of them gives another.
  size_t InputBytesOf(absl::Span<const PlanStep* const> merged) const;
  // Whether a device without one kernel for them all may hold every value of each at once.
  bool HasRoomFor(absl::Span<const PlanStep* const> merged) const;

  // `step` takes that one's members after its own, its inputs before its own, and its work. A
  // program of its own becomes the epilogue.
  ProductWork& Merge(PlanStep& step, int input);

  // Removes the steps that were taken.
  void Finish() &&;

 private:
  const Graph& graph_;
  const PlanOptions& options_;
  std::vector<PlanStep>& steps_;
  std::vector<int> reads_;  // By vertex, as is the next.
  std::vector<PlanStep*> sources_;
};

}  // namespace weir

#endif  // WEIR_PLANNER_PASSES_MERGING_H_
