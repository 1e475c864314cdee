#include "runtime/executable/kernel_choice.h"

#include <algorithm>
#include <utility>
#include "kernels/chain.h"
#include "kernels/fused/cpu_kernel.h"
#include "kernels/fused/cuda_kernel.h"
#include "kernels/fused/cuda_source.h"
#include "kernels/products/choice.h"
#include "ops/products.h"

namespace weir {
namespace {

using Shapes = absl::Span<const Shape>;

// An operand that is cut by rows is not like the same one whole.
size_t FirstAlike(const PlanStep& step, const PlanInput& input) {
  const size_t each = step.inputs.size() / step.members.size();
  const auto is_cut = [&](const PlanInput& some) {
    return static_cast<size_t>(&some - step.inputs.data()) % each < step.slabs.cut_inputs;
  };
  const auto is_alike = [&](const PlanInput& other) {
    return other == input && is_cut(other) == is_cut(input);
  };
  return std::ranges::find_if(step.inputs, is_alike) - step.inputs.begin();
}

SlabbedSpec ShapesOf(const PlanStep& step) {
  SlabbedSpec spec = {.slabs = step.slabs, .members = step.members.size()};
  for (const PlanInput& input : step.inputs) {
    spec.inputs.push_back(input.shape);
    spec.strides.push_back(input.stride());
    spec.irregular.push_back(input.is_aligned() && input.gap == 0
                                 ? std::nullopt
                                 : std::optional(FirstAlike(step, input)));
  }
  for (const PlanOutput& output : step.outputs) spec.outputs.push_back(output.shape);
  return spec;
}

// For each member, on operands of these shapes, which start at row `top` of the whole.
std::vector<KernelSpec> SpecsOf(const PlanStep& step, Shapes inputs, Shapes outputs, int64_t top,
                                bool reads_copies) {
  const bool is_aligned = reads_copies || std::ranges::all_of(step.inputs, &PlanInput::is_aligned);
  absl::Span<const PlanInput> places = step.inputs;
  const size_t results = outputs.size() / step.members.size();
  std::vector<KernelSpec> specs;
  specs.reserve(step.members.size());
  for (const Node* node : std::get<OpWork>(step.work).nodes) {
    const size_t operands = node->inputs().size();
    specs.push_back({.name = Name(node->op()),
                     .attributes = node->def().Shifted(*node, top),
                     .method = node->op().method,
                     .inputs = {inputs.begin(), inputs.begin() + operands},
                     .outputs = {outputs.begin(), outputs.begin() + results},
                     .slab_bytes = step.slabs.most_workspace,
                     .is_aligned = is_aligned});
    if (!reads_copies && std::ranges::any_of(places.first(operands), &PlanInput::gap)) {
      for (const PlanInput& place : places.first(operands))
        specs.back().strides.push_back(place.stride());
    }
    places.remove_prefix(operands);
    inputs.remove_prefix(operands);
    outputs.remove_prefix(results);
  }
  return specs;
}

KernelSpec FirstSpecOf(const PlanStep& step) {
  const SlabbedSpec spec = ShapesOf(step);
  return SpecsOf(step, spec.inputs, spec.outputs, 0, /*reads_copies=*/false)[0];
}

std::unique_ptr<Kernel> MakeFused(FusedWork& work, const Backend& backend) {
  if (backend.device == DeviceKind::kCpu) return MakeCpuFused(std::move(work.program));
  return MakeCudaFused(std::move(work.program), work.is_aligned, *backend.modules);
}

std::unique_ptr<Kernel> MakeProductStep(const PlanStep& step, ProductWork& work,
                                        const Backend& backend) {
  PlanStep bare = {.work = OpWork{{work.node}},
                   .members = {step.members.back()},
                   .inputs = {step.inputs[0], step.inputs[1]},
                   .outputs = {{.shape = work.shape}},
                   .slabs = step.slabs};
  ProductStep whole = {"MatMul", FirstSpecOf(bare), step.slabs.rows > 0, work.program()};
  whole.spec.is_aligned = std::ranges::all_of(step.inputs, &PlanInput::is_aligned);
  if (whole.epilogue != nullptr) whole.name += "+" + whole.epilogue->name;
  const bool is_top_k =
      work.selection.has_value() && work.selection->kind == Selection::Kind::kTopK;
  ProductStep search = whole;
  if (is_top_k) search.name += "+TopK";
  search.selection = work.selection;
  if (std::unique_ptr<Kernel> kernel = MakeWholeProduct(search, backend)) return kernel;

  const auto make_scores = [&] {
    if (!work.epilogue.has_value()) return MakeKernel(bare, backend);
    std::unique_ptr<Kernel> kernel = is_top_k ? MakeWholeProduct(whole, backend) : nullptr;
    if (kernel != nullptr) return kernel;
    return MakeChain(whole.name, MakeKernel(bare, backend), 2, work.shape,
                     MakeFused(*work.epilogue, backend));
  };
  if (!is_top_k) return make_scores();
  PlanStep top_k = {.work = OpWork{{work.first}},
                    .members = {step.members[0]},
                    .inputs = {{.shape = work.selection->scores}},
                    .outputs = step.outputs};
  return MakeChain(search.name, make_scores(), step.inputs.size(), work.selection->scores,
                   MakeKernel(top_k, backend));
}

}  // namespace

std::unique_ptr<Kernel> MakeKernel(PlanStep& step, const Backend& backend) {
  if (auto* fused = std::get_if<FusedWork>(&step.work)) return MakeFused(*fused, backend);
  if (auto* product = std::get_if<ProductWork>(&step.work))
    return MakeProductStep(step, *product, backend);
  const OpWork& work = std::get<OpWork>(step.work);
  const Node& first = *work.nodes[0];
  if (step.slabs.rows > 0 && TakesEpilogue(first)) {
    if (auto whole = MakeWholeProduct({"MatMul", FirstSpecOf(step), /*has_slabs=*/true}, backend))
      return whole;
  }

  const auto make = [&](Shapes inputs, Shapes outputs, int64_t top, bool reads_copies) {
    const BatchSpec batch = {SpecsOf(step, inputs, outputs, top, reads_copies)};
    return work.make_batch != nullptr ? work.make_batch(batch, backend.device)
                                      : first.def().MakeKernel(first, batch.members[0], backend);
  };
  SlabbedSpec spec = ShapesOf(step);
  if (!step.slabs.uses_library && step.slabs.rows == 0)
    return make(spec.inputs, spec.outputs, 0, /*reads_copies=*/false);
  return MakeSlabbed(std::move(spec), make);
}

std::string GeneratedSource(const PlanStep& step) {
  if (const auto* fused = std::get_if<FusedWork>(&step.work)) return CudaKernels(fused->program);
  if (const auto* product = std::get_if<ProductWork>(&step.work))
    return product->epilogue.has_value() ? CudaKernels(*product->program()) : "";
  const Node& first = *std::get<OpWork>(step.work).nodes[0];
  return first.def().Source(first, FirstSpecOf(step));
}

}  // namespace weir
