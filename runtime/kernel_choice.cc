#include "runtime/kernel_choice.h"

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
#include "runtime/task_kernel.h"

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

std::unique_ptr<Kernel> MakeExtensionKernel(const PlanStep& step, const Node& node,
                                            ModuleCache* modules) {
  KernelSpec spec = {.op = node.op(), .outputs = {node.shape()}};
  for (const PlanInput& input : step.inputs) spec.inputs.push_back(input.shape);
  return ExtensionOf(node).make_kernel(spec, HasAlignedInputs(step), modules);
}

}  // namespace

std::unique_ptr<Kernel> MakeKernel(PlanStep& step, ModuleCache* modules, BlockingGate& gate,
                                   bool borrows_tasks) {
  if (auto* fused = std::get_if<FusedWork>(&step.work)) {
    if (modules == nullptr) return MakeCpuFused(std::move(fused->program));
    return MakeCudaFused(std::move(fused->program), fused->is_aligned, *modules);
  }
  const DeviceKind device = modules == nullptr ? DeviceKind::kCpu : DeviceKind::kCuda;
  if (const auto* spec = std::get_if<KernelSpec>(&step.work))
    return MakeLibraryKernel(*spec, device);
  if (auto* batch = std::get_if<BatchSpec>(&step.work))
    return MakeBatchKernel(std::move(*batch), device);
  const Node& node = *std::get<Node*>(step.work);
  if (node.op().op == Op::kUserRow) return MakeUserRow(RowSpecOf(node), modules);
  if (node.op().op == Op::kSparseFused) return MakeEntryKernel(step, node, modules);
  if (node.op().op == Op::kExtension) return MakeExtensionKernel(step, node, modules);
  return MakeTaskKernel(node, gate, borrows_tasks);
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
