#include "planner/passes/merging.h"

#include <algorithm>
#include <utility>
#include "absl/algorithm/container.h"
#include "memory/block.h"
#include "ops/products.h"
#include "planner/rows.h"

namespace weir {

Program AsEpilogue(Program program, int input) {
  for (Instruction& instruction : program.instructions) {
    if (instruction.code != Instruction::Code::kLoad) continue;
    int& slot = instruction.vector.matrix;
    slot = slot == input ? 0 : slot + (slot < input ? 1 : 0);
  }
  return program;
}

ProductMerging::ProductMerging(Draft& draft)
    : graph_(draft.graph),
      options_(draft.options),
      steps_(draft.plan.steps),
      reads_(graph_.vertices.size()),
      sources_(graph_.vertices.size()) {
  for (size_t i = 0; i < graph_.roots.size(); ++i) {
    if (graph_.roots[i].ok()) ++reads_[draft.plan.roots[i].vertex];
  }
  for (PlanStep& step : steps_) {
    for (const PlanInput& input : step.inputs) ++reads_[input.vertex];
    const int v = step.outputs.size() == 1 ? step.outputs[0].vertex : PlanOutput::kUnasked;
    if (v != PlanOutput::kUnasked && !graph_.vertices[v].must_store) sources_[v] = &step;
  }
}

PlanStep* ProductMerging::SourceOf(const PlanStep& step, int input) const {
  const PlanInput& place = step.inputs[input];
  PlanStep* const source = sources_[place.vertex];
  if (source == nullptr || reads_[place.vertex] > 1 || !place.is_contiguous()) return nullptr;
  return place.shape == source->outputs[0].shape ? source : nullptr;
}

bool ProductMerging::IsProduct(const PlanStep& step, int input) const {
  const PlanStep* const source = SourceOf(step, input);
  const auto* const fused = std::get_if<FusedWork>(&step.work);
  const Shape& shape = step.inputs[input].shape;
  return source != nullptr && std::holds_alternative<OpWork>(source->work) &&
         TakesEpilogue(*graph_.vertices[source->members[0]].node) &&
         (fused == nullptr ||
          (shape.rows == fused->program.rows && shape.cols == fused->program.cols));
}

std::optional<int> ProductMerging::ProductAmongInputs(const PlanStep& step) const {
  std::optional<int> last;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    if (IsProduct(step, i) && (!last.has_value() || SourceOf(step, i) > SourceOf(step, *last)))
      last = i;
  }
  return last;
}

size_t ProductMerging::InputBytesOf(absl::Span<const PlanStep* const> merged) const {
  size_t bytes = 0;
  for (const PlanStep* step : merged) {
    for (const PlanInput& input : step->inputs) {
      const Vertex& vertex = graph_.vertices[input.vertex];
      if (!vertex.is_leased && !absl::c_linear_search(merged, sources_[input.vertex]))
        bytes += BlockBytes(vertex.shape().bytes());
    }
  }
  return bytes;
}

bool ProductMerging::HasRoomFor(absl::Span<const PlanStep* const> merged) const {
  size_t bytes = InputBytesOf(merged);
  for (const PlanStep* step : merged)
    bytes += OwnBytes(*graph_.vertices[step->members[0]].node, options_.slab_bytes);
  return bytes <= std::min(options_.budget / 2, options_.most_merged_bytes);
}

ProductWork& ProductMerging::Merge(PlanStep& step, int input) {
  PlanStep product = std::exchange(*sources_[step.inputs[input].vertex], {});
  step.members.insert(step.members.end(), product.members.begin(), product.members.end());
  step.inputs.erase(step.inputs.begin() + input);
  step.inputs.insert(step.inputs.begin(), product.inputs.begin(), product.inputs.end());
  for (PlanOutput& output : step.outputs) output.reads = {};
  step.slabs = product.slabs;
  auto* const earlier = std::get_if<ProductWork>(&product.work);
  ProductWork work =
      earlier != nullptr ? std::move(*earlier) : ProductWork{.shape = product.outputs[0].shape};
  if (auto* const fused = std::get_if<FusedWork>(&step.work)) {
    fused->program = AsEpilogue(std::move(fused->program), input);
    work.epilogue = std::move(*fused);
  }
  return step.work.emplace<ProductWork>(std::move(work));
}

void ProductMerging::Finish() && {
  std::erase_if(steps_, [](const PlanStep& step) { return step.members.empty(); });
}

}  // namespace weir
