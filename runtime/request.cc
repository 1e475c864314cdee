#include "runtime/request.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/hash/hash.h"
#include "base/status.h"
#include "lineage/task_call.h"
#include "runtime/kernel_choice.h"

namespace weir {
namespace {

// The node of the step's task, if it is one that runs once.
Node* TaskThatRunsOnce(const PlanStep& step) {
  Node* const* task = std::get_if<Node*>(&step.work);
  return task != nullptr && RunsOnce(**task) ? *task : nullptr;
}

Provenance ProvenanceOf(const PlanOutput& output, int distance,
                        std::shared_ptr<const Trail> trail) {
  const Node& node = *output.node;
  Provenance provenance = {node.name(),         output.shape,   node.height(),   distance,
                           output.is_expensive, node.anchors(), std::move(trail)};
  if (node.op().op == Op::kCall) {
    const auto& [index, results, nanoseconds] = node.op().ints;
    provenance.height = 1;  // It is found by its arguments, however it was computed.
    provenance.results = results;
    provenance.host_seconds = static_cast<double>(nanoseconds) / 1e9 / static_cast<double>(results);
  }
  return provenance;
}

StepCost CostOf(const PlanStep& planned, const Kernel& kernel) {
  StepCost cost;
  for (const PlanOutput& output : planned.outputs) cost.effort += output.effort;
  const Node& first = *planned.outputs[0].node;
  const bool is_task = first.op().op == Op::kTask;
  cost.is_opaque = is_task || first.op().op == Op::kUserRow;
  cost.kind = absl::HashOf(kernel.traits().name, std::ilogb(cost.effort + 1),
                           is_task ? TaskCallOf(first).task->identity : Key());
  return cost;
}

}  // namespace

Request::Request(Destination& destination, absl::Span<const NodePtr> roots,
                 const PlanOptions& options)
    : destination_(destination),
      store_(destination.actor->store()),
      options_(options),
      graph_(Gather(roots, options, [this](const NodePtr& node) { return Probe(node); })),
      plan_(MakePlan(graph_, options)),
      trail_after_(trail_.Extend(graph_.checkpoints)) {
  steps_.reserve(plan_.steps.size());
  for (PlanStep& planned : plan_.steps) {
    Step& step = *steps_.emplace_back(std::make_shared<Step>());
    step.kernel = MakeKernel(planned, destination.modules.get(), destination.actor->gate());
    step.compiled = step.kernel->Prepare();
    if (options.reuse && TaskThatRunsOnce(planned) == nullptr)
      step.cost = CostOf(planned, *step.kernel);
  }
}

absl::StatusOr<Claim> Request::Probe(const NodePtr& node) {
  const Op op = node->op().op;
  if (op == Op::kInput) return ClaimInput(*node);
  const auto [keeper, index] = KeeperOf(*node);
  if (op == Op::kHeld || keeper != node.get()) return ClaimAttached(*keeper, index);
  if (IsSource(*node) || !node->results().empty()) return Claim();
  if (const auto kept = node->FindAttachment(&store_); kept && !kept->claims[0]->has_failed()) {
    if (kept->is_checkpoint) trail_.Reach(*node, *kept);
    return kept->claims[0];
  }
  Claim shared = FindShared(node->key());
  if (shared) trail_.Follow(shared->provenance().trail);
  return shared;
}

Claim Request::ClaimInput(Node& input) {
  if (const auto kept = input.FindAttachment(&store_)) return kept->claims[0];
  const std::scoped_lock lock(destination_.commit_mutex);
  if (const auto kept = input.FindAttachment(&store_)) return kept->claims[0];
  Claim claim = input.is_unique() ? Claim() : store_.Find(input.key());
  if (!claim) {
    claim = store_.CreateInput(input.key(), input.shape(), input.payload(), !input.is_unique());
    new_input_bytes_ += input.shape().bytes();
  }
  input.Attach({.claims = {claim}});
  return claim;
}

// For a value that cannot be computed again: a materialised one, or a task's that runs once.
absl::StatusOr<Claim> Request::ClaimAttached(const Node& node, size_t index) const {
  const auto kept = node.FindAttachment(nullptr);
  if (kept == nullptr) return Claim();
  const bool is_task = node.op().op == Op::kTask;
  const Claim& verdict = kept->claims.back();
  if (is_task && verdict->has_failed() && !verdict->was_attempted()) return Claim();
  if (&verdict->store() != &store_) {
    return absl::FailedPreconditionError(
        absl::StrCat(is_task ? "the output of " + node.name() : "a materialised matrix",
                     " is held by another device or runtime; Submit it there, and use FromHost"));
  }
  if (verdict->has_failed()) return verdict->failure();
  return kept->claims[index];
}

Claim Request::FindShared(const Key& key) {
  Claim claim = options_.reuse ? store_.Find(key) : Claim();
  if (claim) hits_.push_back(claim.value());
  return claim;
}

std::vector<StepPtr> Request::Commit() {
  writers_.resize(graph_.vertices.size());
  std::vector<bool> is_needed(graph_.vertices.size());
  for (size_t i = 0; i < plan_.roots.size(); ++i) {
    if (graph_.roots[i].ok()) is_needed[plan_.roots[i].vertex] = true;
  }
  for (size_t i = steps_.size(); i-- > 0;) {
    const PlanStep& planned = plan_.steps[i];
    // Other devices and runtimes may be committing the same task.
    static std::mutex run_once_mutex;
    std::unique_lock lock(run_once_mutex, std::defer_lock);
    if (TaskThatRunsOnce(planned) != nullptr) lock.lock();
    if (!IsStillWanted(planned, is_needed)) continue;
    CreateOutputs(planned, *steps_[i]);
    for (const PlanInput& input : planned.inputs) is_needed[input.vertex] = true;
  }
  std::vector<StepPtr> wanted;
  wanted.reserve(steps_.size() + plan_.roots.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i]->outputs.empty()) continue;
    for (const PlanInput& input : plan_.steps[i].inputs)
      steps_[i]->inputs.push_back(InputAt(input));
    wanted.push_back(std::move(steps_[i]));
  }
  for (const auto& [node, vertex, is_lasting] : graph_.checkpoints) {
    const Claim& claim = graph_.vertices[vertex].claim;
    if (claim) node->Attach({{claim}, !is_lasting, is_lasting ? nullptr : trail_after_});
  }
  return wanted;
}

bool Request::IsStillWanted(const PlanStep& step, const std::vector<bool>& is_needed) {
  const Node* const once = TaskThatRunsOnce(step);
  bool is_wanted = false;
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const PlanOutput& output = step.outputs[i];
    if (output.vertex == PlanOutput::kUnasked || !is_needed[output.vertex]) continue;
    Claim& claim = graph_.vertices[output.vertex].claim;
    if (once == nullptr) {
      claim = FindShared(output.key);
    } else if (absl::StatusOr<Claim> attached = ClaimAttached(*once, i); attached.ok()) {
      claim = *std::move(attached);
    } else {
      claim = store_.CreateFailed(attached.status());
    }
    is_wanted |= !claim;
  }
  return is_wanted;
}

void Request::CreateOutputs(const PlanStep& planned, Step& step) {
  Node* const once = TaskThatRunsOnce(planned);
  Attachment held;
  for (const PlanOutput& output : planned.outputs) {
    Vertex* vertex =
        output.vertex != PlanOutput::kUnasked ? &graph_.vertices[output.vertex] : nullptr;
    const bool is_shared =
        options_.reuse && once == nullptr && (vertex == nullptr || !IsSource(*vertex->node));
    const Claim claim = store_.Create(
        output.key, ProvenanceOf(output, vertex != nullptr ? vertex->distance : 0, trail_after_),
        is_shared, graph_.vertices[planned.members[0]].awaits_user);
    StepOutput& added = step.outputs.emplace_back(claim, output.shape);
    added.reads = output.reads;
    added.effort = output.effort;
    if (vertex != nullptr && !vertex->claim) {
      vertex->claim = claim;
      writers_[output.vertex] = {&step, step.outputs.size() - 1};
    }
    if (once != nullptr) held.claims.push_back(claim);
  }
  if (once == nullptr) return;
  step.terms = TaskCallOf(*once).task->terms;
  if (step.terms != nullptr && step.terms->adopted != nullptr) {
    step.outputs[0].value->Adopt(std::move(step.terms->adopted));
  }
  once->Attach(std::move(held));
}

StepInput Request::InputAt(const PlanInput& place) const {
  StepInput input(graph_.vertices[place.vertex].claim, place.shape);
  input.offset = place.offset;
  return input;
}

absl::StatusOr<StepInput> Request::Root(size_t index) const {
  WEIR_RETURN_IF_ERROR(graph_.roots[index].status());
  return InputAt(plan_.roots[index]);
}

bool Request::SendWithStep(size_t root, const StepInput& place, Promise<HostMatrix>& reply) {
  const auto [step, output] = writers_[plan_.roots[root].vertex];
  return step != nullptr && AddRider(*step, output, place, SmallCopyBytes(options_.budget), reply);
}

void Request::ReleaseClaims() {
  for (Vertex& vertex : graph_.vertices) vertex.claim = {};
}

bool Request::IsInput(size_t root) const {
  return graph_.vertices[plan_.roots[root].vertex].op() == Op::kInput;
}

}  // namespace weir
