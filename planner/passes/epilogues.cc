#include "planner/passes/passes.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include "kernels/products/source.h"
#include "memory/block.h"
#include "ops/products.h"
#include "planner/rows.h"

namespace weir {
namespace {

class EpilogueFuser {
 public:
  explicit EpilogueFuser(Draft& draft)
      : graph_(draft.graph),
        options_(draft.options),
        steps_(draft.plan.steps),
        reads_(graph_.vertices.size()),
        products_(graph_.vertices.size()) {
    for (const PlanInput& root : draft.plan.roots) ++reads_[root.vertex];
    for (PlanStep& step : steps_) {
      for (const PlanInput& input : step.inputs) ++reads_[input.vertex];
      const Vertex& first = graph_.vertices[step.members[0]];
      if (TakesEpilogue(*first.node) && !first.must_store && step.slabs.rows == 0)
        products_[step.members[0]] = &step;
    }
  }

  void Run(CancellationPoll& poll) && {
    for (PlanStep& step : steps_) {
      if (poll.IsCancelled()) return;
      const auto* const fused = std::get_if<FusedWork>(&step.work);
      if (fused == nullptr || !CanBeEpilogue(fused->program) || !fused->program.layouts.empty())
        continue;
      // The last product to be computed has the least to wait for.
      std::optional<int> chosen;
      for (int i = 0; i < std::ssize(step.inputs); ++i) {
        if (Suits(step, i) &&
            (!chosen.has_value() || ProductOf(step, i) > ProductOf(step, *chosen)))
          chosen = i;
      }
      if (chosen.has_value()) Merge(step, *chosen);
    }
    std::erase_if(steps_, [](const PlanStep& step) { return step.members.empty(); });
  }

 private:
  PlanStep* ProductOf(const PlanStep& step, int input) const {
    return products_[step.inputs[input].vertex];
  }

  bool Suits(const PlanStep& step, int input) const {
    const PlanInput& place = step.inputs[input];
    const PlanStep* const product = ProductOf(step, input);
    if (product == nullptr || reads_[place.vertex] > 1) return false;
    const Program& program = std::get<FusedWork>(step.work).program;
    const Shape& shape = product->outputs[0].shape;
    if (place.shape != shape || program.rows != shape.rows || program.cols != shape.cols)
      return false;
    // A device without such a kernel still holds the product, and now all the rest beside it.
    size_t bytes = OwnBytes(*graph_.vertices[place.vertex].node, options_.slab_bytes) +
                   BlockBytes(step.outputs[0].shape.bytes());
    for (const PlanStep* either : {&step, product}) {
      for (const PlanInput& each : either->inputs)
        bytes += BlockBytes(graph_.vertices[each.vertex].shape().bytes());
    }
    return bytes <= std::min(options_.budget / 2, options_.most_merged_bytes);
  }

  void Merge(PlanStep& step, int input) {
    PlanStep product = std::exchange(*ProductOf(step, input), {});
    FusedWork epilogue = std::get<FusedWork>(std::move(step.work));
    for (Instruction& instruction : epilogue.program.instructions) {
      if (instruction.code != Instruction::Code::kLoad) continue;
      int& slot = instruction.vector.matrix;
      slot = slot == input ? 0 : slot + (slot < input ? 1 : 0);
    }
    epilogue.program.name = "MatMul+" + epilogue.program.name;
    step.work = ProductWork{std::move(epilogue), product.outputs[0].shape};
    step.members.push_back(product.members[0]);
    step.inputs.erase(step.inputs.begin() + input);
    step.inputs.insert(step.inputs.begin(), product.inputs.begin(), product.inputs.end());
    step.outputs[0].reads = {};
    step.slabs = product.slabs;
  }

  const Graph& graph_;
  const PlanOptions& options_;
  std::vector<PlanStep>& steps_;
  std::vector<int> reads_;           // By vertex, as is the next.
  std::vector<PlanStep*> products_;  // The step of a product that need not be stored.
};

}  // namespace

void FuseEpilogues(Draft& draft) {
  if (draft.options.fusion && !draft.plan.steps.empty()) EpilogueFuser(draft).Run(draft.poll);
}

}  // namespace weir
