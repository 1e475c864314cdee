#include "runtime/executable/kernel_choice.h"

#include <algorithm>
#include <utility>

#include "kernels/fused/cpu_kernel.h"
#include "kernels/fused/cuda_kernel.h"
#include "kernels/fused/cuda_source.h"
#include "kernels/fused/user_row.h"
#include "kernels/library.h"
#include "kernels/sparse/entry_kernels.h"
#include "lineage/extension.h"
#include "lineage/user_call.h"
#include "planner/sparse_fusion.h"
#include "runtime/executable/task_kernel.h"

namespace weir {
namespace {

UserRowSpec RowSpecOf(const Node& node) {
  const auto& [summed_width, axis, row_offset] = node.op().ints;
  const bool sums = summed_width >= 0;
  return {.body = UserRowCallOf(node).body,
          .scalars = UserRowCallOf(node).scalars,
          .x = node.inputs()[0]->shape(),
          .sides = static_cast<int>(node.inputs().size()) - 1,
          .width = sums ? summed_width : node.shape().cols,
          .sum = sums ? std::optional(node.op().axis()) : std::nullopt,
          .row_offset = row_offset};
}

bool HasAlignedInputs(const PlanStep& step) {
  return std::ranges::all_of(step.inputs,
                             [](const PlanInput& input) { return input.offset % 16 == 0; });
}

std::unique_ptr<Kernel> MakeEntryKernel(const PlanStep& step, const Node& node,
                                        ModuleCache* modules) {
  std::shared_ptr<const EntryProgram> program = EntryProgramOf(node);
  if (modules == nullptr) return MakeCpuEntries(std::move(program), node.shape());
  return MakeCudaEntries(std::move(program), node.shape(), HasAlignedInputs(step), *modules);
}

// An operand that is cut by rows is not like the same one whole.
size_t FirstAlike(const PlanStep& step, const PlanInput& input) {
  const size_t each = step.inputs.size() / step.members.size();
  const auto is_cut = [&](const PlanInput& some) {
    return static_cast<size_t>(&some - step.inputs.data()) % each < step.slabs.cut_inputs;
  };
  const auto is_alike = [&](const PlanInput& other) {
    return other.vertex == input.vertex && other.offset == input.offset &&
           other.shape == input.shape && is_cut(other) == is_cut(input);
  };
  return std::ranges::find_if(step.inputs, is_alike) - step.inputs.begin();
}

using Shapes = absl::Span<const Shape>;

// The step's own kernel, on operands of these shapes, which start at row `top` of the whole.
std::unique_ptr<Kernel> MakeOnShapes(const PlanStep& step, Shapes inputs, Shapes outputs,
                                     int64_t top, ModuleCache* modules) {
  const DeviceKind device = modules == nullptr ? DeviceKind::kCpu : DeviceKind::kCuda;
  const auto reshaped = [&](KernelSpec spec) {
    spec.inputs.assign(inputs.begin(), inputs.end());
    spec.outputs.assign(outputs.begin(), outputs.end());
    return spec;
  };
  if (const auto* spec = std::get_if<KernelSpec>(&step.work))
    return MakeLibraryKernel(reshaped(*spec), device);
  if (const auto* whole = std::get_if<BatchSpec>(&step.work)) {
    BatchSpec batch = *whole;
    for (KernelSpec& member : batch.members) {
      std::ranges::copy(inputs.first(member.inputs.size()), member.inputs.begin());
      member.outputs[0] = outputs[0];
      inputs.remove_prefix(member.inputs.size());
      outputs.remove_prefix(1);
    }
    return MakeBatchKernel(std::move(batch), device);
  }
  const Node& node = *std::get<Node*>(step.work);
  if (node.op().op == Op::kExtension)
    return ExtensionOf(node).make_kernel(reshaped({.op = node.op()}), modules);
  UserRowSpec rows = RowSpecOf(node);
  rows.x = inputs[0];
  rows.row_offset += top;
  return MakeUserRow(std::move(rows), modules);
}

}  // namespace

std::unique_ptr<Kernel> MakeKernel(PlanStep& step, ModuleCache* modules, BlockingGate& gate,
                                   bool borrows_tasks) {
  if (auto* fused = std::get_if<FusedWork>(&step.work)) {
    if (modules == nullptr) return MakeCpuFused(std::move(fused->program));
    return MakeCudaFused(std::move(fused->program), fused->is_aligned, *modules);
  }
  if (Node* const* node = std::get_if<Node*>(&step.work)) {
    if ((*node)->op().op == Op::kSparseFused) return MakeEntryKernel(step, **node, modules);
    if ((*node)->op().op == Op::kTask) return MakeTaskKernel(**node, gate, borrows_tasks);
  }
  SlabbedSpec spec = {.slabs = step.slabs, .members = step.members.size()};
  for (const PlanInput& input : step.inputs) {
    spec.inputs.push_back(input.shape);
    spec.misaligned.push_back(input.offset % 16 == 0 ? std::nullopt
                                                     : std::optional(FirstAlike(step, input)));
  }
  for (const PlanOutput& output : step.outputs) spec.outputs.push_back(output.shape);
  const auto make = [&](Shapes inputs, Shapes outputs, int64_t top) {
    return MakeOnShapes(step, inputs, outputs, top, modules);
  };
  if (!step.slabs.uses_library && step.slabs.rows == 0) return make(spec.inputs, spec.outputs, 0);
  return MakeSlabbed(std::move(spec), make);
}

std::string GeneratedSource(const PlanStep& step) {
  if (const auto* fused = std::get_if<FusedWork>(&step.work)) return CudaKernels(fused->program);
  Node* const* node = std::get_if<Node*>(&step.work);
  if (node != nullptr && (*node)->op().op == Op::kSparseFused)
    return EntryKernels(*EntryProgramOf(**node), (*node)->shape(), HasAlignedInputs(step));
  if (node == nullptr || (*node)->op().op != Op::kUserRow) return "";
  const std::string source = UserRowSource(RowSpecOf(**node));
  return source.substr(source.find("extern \"C\" __global__ void __launch_bounds__"));
}

}  // namespace weir
