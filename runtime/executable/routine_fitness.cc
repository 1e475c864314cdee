#include "runtime/executable/routine_fitness.h"

#include <algorithm>

#include "kernels/dense/matmul.h"
#include "kernels/dense/small_shapes.h"
#include "memory/block.h"
#include "runtime/executable/routine.h"

namespace weir {
namespace {

constexpr size_t kMostSteps = 1 << 16;
constexpr size_t kMostResults = 64;

Launches LaunchesOf(const KernelSpec& spec) {
  using enum Op;
  switch (spec.op.op) {
    case kMatMul:
      if (spec.op.method.kind == Method::Kind::kStacked ||
          spec.op.method.kind == Method::Kind::kSampled)
        return Launches::kCapturable;
      return IsDotProduct(spec) || IsSmallProduct(spec.op, spec.inputs[0], spec.outputs[0])
                 ? Launches::kPlain
                 : Launches::kCapturable;
    case kJoinStates:
    case kFoldStates:
    case kSlice:
    case kReshape:
    case kTranspose:
    case kRBind:
    case kCBind:
    case kBlocks:
    case kDiag:
    case kGatherRows:
    case kReplaceSlice:
    case kOneHot:
    case kRandomUniform:
    case kRandomNormal:
      return Launches::kPlain;
    case kCumSum:
    case kCumProduct:
    case kCumMin:
    case kCumMax:
    case kSort:
    case kTopK:
      return Launches::kCapturable;
    default:
      return Launches::kUnfit;
  }
}

// No earlier request can have asked for a value that comes from a fresh input. A later one that
// does has no fresh input, and so leaves the value in the cache.
bool HidesOnlyFreshValues(const Graph& graph) {
  std::vector<bool> is_fresh;
  for (const Vertex& vertex : graph.vertices) {
    is_fresh.push_back(vertex.is_fresh ||
                       std::ranges::any_of(vertex.inputs, [&](int v) { return is_fresh[v]; }));
    const bool is_stored = !IsSource(*vertex.node) && (vertex.must_store || !IsView(*vertex.node));
    const bool is_scalar = vertex.op() == Op::kCell && vertex.shape().cells() == 1;
    if (!is_fresh.back() && !vertex.claim && is_stored && !is_scalar) return false;
  }
  return true;
}

}  // namespace

Launches LaunchesOf(const PlanStep& step) {
  const auto is_sparse = [](const auto& port) { return port.shape.is_sparse(); };
  if (std::ranges::any_of(step.inputs, is_sparse) || std::ranges::any_of(step.outputs, is_sparse))
    return Launches::kUnfit;
  if (const auto* spec = std::get_if<KernelSpec>(&step.work)) return LaunchesOf(*spec);
  if (const auto* batch = std::get_if<BatchSpec>(&step.work)) {
    using enum BatchSpec::Kind;
    if (batch->kind == kSolves) return Launches::kUnfit;
    return batch->kind == kStacked ? Launches::kCapturable : Launches::kPlain;
  }
  Node* const* node = std::get_if<Node*>(&step.work);
  if (node != nullptr && (*node)->op().op == Op::kExtension) return Launches::kUnfit;
  if (!IsTask(step)) return Launches::kPlain;
  return TaskCallOf(**node).task->options.capturable ? Launches::kCapturable : Launches::kUnfit;
}

bool IsTask(const PlanStep& step) {
  Node* const* node = std::get_if<Node*>(&step.work);
  return node != nullptr && (*node)->op().op == Op::kTask;
}

bool HasVerdict(const PlanStep& step) {
  const KernelSpec* spec = std::get_if<KernelSpec>(&step.work);
  return spec != nullptr && (spec->op.op == Op::kGatherRows || spec->op.op == Op::kOneHot);
}

size_t StoredBytes(const Graph& graph, int vertex) {
  return BlockBytes(graph.vertices[vertex].shape().bytes());
}

bool Routine::Suits(const Graph& graph, const Plan& plan, const PlanOptions& options) {
  if (plan.steps.size() > kMostSteps || plan.roots.size() > kMostResults) return false;
  if ((options.reuse || !graph.checkpoints.empty()) && !HidesOnlyFreshValues(graph)) return false;
  // An error from users' code ends the whole routine.
  const auto is_users = [](const Vertex& vertex) {
    return !vertex.claim && (vertex.op() == Op::kTask || vertex.op() == Op::kUserCell ||
                             vertex.op() == Op::kUserRow);
  };
  if (plan.roots.size() > 1 && std::ranges::any_of(graph.vertices, is_users)) return false;
  size_t outbox = 0;
  for (size_t i = 0; i < plan.roots.size(); ++i) {
    if (!graph.roots[i].ok() || graph.vertices[plan.roots[i].vertex].claim) return false;
    outbox += StoredBytes(graph, plan.roots[i].vertex);
  }
  bool may_be_garbage = false;

  for (const PlanStep& step : plan.steps) {
    double effort = 0;
    for (const PlanOutput& output : step.outputs) effort += output.effort;
    if (effort > kMostRoutineEffort || LaunchesOf(step) == Launches::kUnfit) return false;
    if (IsTask(step) && may_be_garbage) return false;
    if (IsTask(step) &&
        TaskCallOf(*std::get<Node*>(step.work)).task->options.scratch_bytes > options.budget / 16)
      return false;
    may_be_garbage |= HasVerdict(step);
    outbox += HasVerdict(step) ? kBlockAlignment : 0;
  }
  return outbox <= kBoxBytes;
}

}  // namespace weir
