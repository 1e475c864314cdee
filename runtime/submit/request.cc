#include "runtime/submit/request.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/hash/hash.h"
#include "base/status.h"
#include "lineage/task_call.h"
#include "memory/tuning.h"
#include "ops/call.h"
#include "planner/cancellation.h"
#include "runtime/actor/copy_steps.h"
#include "runtime/actor/quotas.h"
#include "runtime/actor/routine_step.h"
#include "runtime/executable/kernel_choice.h"
#include "runtime/submit/feasibility.h"

namespace weir {
namespace {

// The node of the step's task, if it is one that runs once.
Node* TaskThatRunsOnce(const Graph& graph, const PlanStep& step) {
  Node* const first = graph.vertices[step.members[0]].node;
  return RunsOnce(*first) ? first : nullptr;
}

Provenance ProvenanceOf(const Node& node, const PlanOutput& output, int distance,
                        std::shared_ptr<const Trail> trail, double due) {
  Provenance provenance = {node.name(),         output.shape,   node.height(),   distance,
                           output.is_expensive, node.anchors(), std::move(trail)};
  provenance.effort = output.effort;
  provenance.due = due;
  if (node.kind() == Op::kCall) {
    const auto [index, results, nanoseconds] = node.attrs<CallAttrs>();
    provenance.height = 1;  // It is found by its arguments, however it was computed.
    provenance.results = results;
    provenance.formula = std::make_shared<const Key>(node.inputs()[0]->key());
    provenance.host_seconds = static_cast<double>(nanoseconds) / 1e9 / static_cast<double>(results);
  }
  return provenance;
}

StepCost CostOf(const Graph& graph, const PlanStep& planned, const Kernel& kernel) {
  StepCost cost = {.effort = planned.effort()};
  const Node& first = NodeOfOutput(graph, planned, 0);
  const bool is_task = first.kind() == Op::kTask;
  cost.is_opaque = first.def().traits().runs_user_code && first.kind() != Op::kUserCell;
  cost.kind = absl::HashOf(kernel.traits().name, std::ilogb(cost.effort + 1),
                           is_task ? TaskCallOf(first).task->identity : Key());
  return cost;
}

}  // namespace

Request::Request(Destination& destination, absl::Span<const NodePtr> roots,
                 const PlanOptions& options, JobPtr job, const StartedBranches& branches,
                 bool may_replay)
    : destination_(destination),
      store_(destination.actor->store()),
      options_(options),
      job_(std::move(job)),
      share_(job_->share()),
      admission_{.job = job_},
      claimer_(destination, UsesCache(), branches, admission_) {
  // A routine would leave no small input on the device.
  const bool only_prepares = job_->purpose() == Job::Purpose::kPrepare;
  may_replay &= !only_prepares;
  graph_ = claimer_.Gather(roots, options);
  if (!graph_.cancellation.ok()) GiveUp(graph_.cancellation);
  if (std::ranges::none_of(graph_.roots, &absl::StatusOr<int>::ok)) return;
  awaits_defer_ = awaits_user() && std::ranges::any_of(graph_.vertices, [](const Vertex& vertex) {
                    return vertex.claim && vertex.claim->awaits_defer();
                  });
  const auto make = [&](PlanStep& step, bool borrows) {
    return MakeKernel(step, {destination.info.kind, destination.modules.get(), borrows});
  };
  ExecutableCache& cache = destination.executables;
  const auto found = cache.For(graph_, options, make, /*will_recur=*/only_prepares);
  if (!found.ok()) {
    GiveUp(found.status());
    return;
  }
  const std::shared_ptr<const Executable>& executable = *found;
  if (const absl::Status fits = CheckWorkingBytes(graph_, *executable->plan(), job_->account());
      !fits.ok()) {
    graph_.Cancel(fits);
    return;
  }
  if (may_replay) {
    if (std::optional<RoutineCall> call = executable->Pack(graph_, options, make, cache.drawn())) {
      is_as_written_ = graph_.rewritten.empty() && !call->hides_draws && call->tasks.empty();
      MakeRoutineStep(*std::move(call));
      return;
    }
  }
  trail_after_ = claimer_.trail().Extend(graph_.checkpoints);
  MakeSteps(*executable, make);
  if (plan_ == nullptr) return;
  FailUnfitRoots(graph_, *plan_, options.whole_budget,
                 [this](size_t step) -> const std::string& { return steps_[step]->name(); });
}

// Leaves it as a request whose roots are all errors.
void Request::GiveUp(const absl::Status& cause) {
  graph_.Cancel(cause);
  plan_ = nullptr;
  steps_.clear();
  if (job_->can_be_cancelled()) job_->Cancel(cause);
}

void Request::MakeSteps(const Executable& executable, Executable::MakeKernel make) {
  plan_ = executable.plan();
  steps_.reserve(plan_->steps.size());
  CancellationPoll poll(options_);
  for (size_t i = 0; i < plan_->steps.size(); ++i) {
    if (poll.IsCancelled(plan_->steps[i].members.size())) return GiveUp(poll.status());
    Executable::Launch launch = executable.LaunchFor(graph_, i, make);
    const StepCost cost = CostOf(graph_, plan_->steps[i], *launch.kernel);
    steps_.push_back(std::make_shared<KernelStep>(job_, std::move(launch), cost));
  }
}

bool Request::awaits_user() const {
  return std::ranges::any_of(graph_.roots, [this](const absl::StatusOr<int>& root) {
    return root.ok() && graph_.vertices[*root].awaits_user;
  });
}

// The actor adds sparse results, once it knows their sizes.
size_t Request::BytesToHold() const {
  const auto planned = [](const Shape& shape) {
    return shape.is_sparse() ? 0 : BlockBytes(shape.bytes());
  };
  size_t bytes = 0;
  for (size_t i = 0; i < steps_.size(); ++i) {
    const PlanStep& step = plan_->steps[i];
    if (TaskThatRunsOnce(graph_, step) == nullptr) continue;
    for (const PlanOutput& output : step.outputs) bytes += planned(output.shape);
  }
  for (const absl::StatusOr<int>& root : graph_.roots) {
    if (!options_.keeps_roots || !root.ok()) continue;
    const Vertex& vertex = graph_.vertices[*root];
    if (vertex.claim) {
      bytes += vertex.claim->owners().BytesToAdd(*share_);
    } else if (KeeperOf(*vertex.node).first == vertex.node) {
      bytes += planned(vertex.shape());
    }
  }
  return bytes;
}

absl::Status Request::ReserveQuota() {
  const size_t bytes = share_ != nullptr ? BytesToHold() : 0;
  if (bytes == 0) return absl::OkStatus();
  reserved_.emplace(share_).Resize(bytes);
  const size_t needed = share_->held_bytes;
  if (needed <= share_->most_held_bytes) return absl::OkStatus();
  reserved_.reset();
  return job_->account().QuotaError(needed, "for what it holds");
}

Attachment Request::Charged(Attachment attachment) {
  for (const Claim& claim : attachment.claims) {
    if (share_ == nullptr && claim->owner() == nullptr) continue;
    const size_t added = share_ != nullptr ? claim->owners().BytesToAdd(*share_) : 0;
    attachment.charges.push_back(claim->owners().Add(share_));
    if (reserved_.has_value())
      reserved_->Resize(reserved_->bytes() - std::min(added, reserved_->bytes()));
  }
  return attachment;
}

// Another request that shared its work would wait for its caller's stream, or fail if a tenant that
// it has never heard of were closed.
bool Request::IsPrivate() const { return job_->caller_event() != nullptr || claimer_.borrows(); }

void Request::MakeRoutineStep(RoutineCall call) {
  routine_ = call.routine;
  Step& step = *admission_.steps.emplace_back(std::make_shared<RoutineStep>(job_, std::move(call)));
  step.inputs.reserve(routine_->leased().size());
  for (int v : routine_->leased())
    step.inputs.emplace_back(std::move(graph_.vertices[v].claim), graph_.vertices[v].shape());
}

std::optional<PackedRequest> Request::Packed(const PlanSetting& setting) const {
  if (!is_as_written_) return std::nullopt;
  const auto keys = [this](const std::vector<int>& vertices) {
    std::vector<Key> all;
    all.reserve(vertices.size());
    for (const int v : vertices) all.push_back(graph_.vertices[v].node->key());
    return all;
  };
  PackedRequest packed = {setting, routine_, keys(routine_->staged()), keys(routine_->leased()),
                          keys(routine_->scalar_sources())};
  for (const int v : routine_->leased()) packed.are_leased.push_back(graph_.vertices[v].is_leased);
  return packed;
}

void Request::Commit() {
  if (plan_ == nullptr) return;
  claimer_.NoteCommit();
  writers_.resize(graph_.vertices.size());
  std::vector<bool> is_needed(graph_.vertices.size());
  for (size_t i = 0; i < plan_->roots.size(); ++i) {
    if (graph_.roots[i].ok()) is_needed[plan_->roots[i].vertex] = true;
  }
  for (size_t i = steps_.size(); i-- > 0;) {
    const PlanStep& planned = plan_->steps[i];
    // Other devices and runtimes may be committing the same task.
    static std::mutex run_once_mutex;
    std::unique_lock lock(run_once_mutex, std::defer_lock);
    if (TaskThatRunsOnce(graph_, planned) != nullptr) lock.lock();
    if (!IsStillWanted(planned, is_needed)) continue;
    CreateOutputs(planned, *steps_[i]);
    for (const PlanInput& input : planned.inputs) is_needed[input.vertex] = true;
  }
  admission_.steps.reserve(steps_.size() + plan_->roots.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i]->outputs.empty()) continue;
    for (const PlanInput& input : plan_->steps[i].inputs)
      steps_[i]->inputs.push_back(InputAt(input));
    admission_.steps.push_back(std::move(steps_[i]));
  }
  for (const auto& [node, vertex] : graph_.checkpoints) {
    const Claim& claim = graph_.vertices[vertex].claim;
    // One may go past the quota, or a loop could never replace its last.
    const bool is_over = share_ != nullptr && share_->held_bytes > share_->most_held_bytes;
    if (claim && !is_over) node->Attach(Charged({{claim}, /*is_checkpoint=*/true, trail_after_}));
  }
}

bool Request::IsStillWanted(const PlanStep& step, const std::vector<bool>& is_needed) {
  const Node* const once = TaskThatRunsOnce(graph_, step);
  bool is_wanted = false;
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const PlanOutput& output = step.outputs[i];
    if (output.vertex == PlanOutput::kUnasked || !is_needed[output.vertex]) continue;
    Claim& claim = graph_.vertices[output.vertex].claim;
    if (once == nullptr) {
      claim = claimer_.FindShared(KeyOfOutput(graph_, step, i));
    } else if (absl::StatusOr<Claim> attached = claimer_.ClaimAttached(*once, i); attached.ok()) {
      claim = *std::move(attached);
    } else {
      claim = store_.CreateFailed(attached.status());
    }
    is_wanted |= !claim;
  }
  return is_wanted;
}

void Request::CreateOutputs(const PlanStep& planned, KernelStep& step) {
  Node* const once = TaskThatRunsOnce(graph_, planned);
  Attachment held;
  for (size_t i = 0; i < planned.outputs.size(); ++i) {
    const PlanOutput& output = planned.outputs[i];
    Vertex* vertex =
        output.vertex != PlanOutput::kUnasked ? &graph_.vertices[output.vertex] : nullptr;
    const bool is_shared = UsesCache() && !IsPrivate() && once == nullptr &&
                           (vertex == nullptr || !IsSource(*vertex->node));
    const Claim claim = store_.Create(
        job_->account().Namespaced(KeyOfOutput(graph_, planned, i)),
        ProvenanceOf(NodeOfOutput(graph_, planned, i), output,
                     vertex != nullptr ? vertex->distance : 0, trail_after_, job_->due()),
        is_shared, share_, graph_.vertices[planned.members[0]].awaits_user || job_->caller_event());
    if (IsPrivate()) claim->MarkPrivateWork();
    if (awaits_defer_) claim->MarkAwaitingDefer();
    StepOutput& added = step.outputs.emplace_back(claim, output.shape);
    added.reads = output.reads;
    added.effort = output.effort;
    if (vertex != nullptr && !vertex->claim) {
      vertex->claim = claim;
      writers_[output.vertex] = {&step, step.outputs.size() - 1};
    }
    if (once == nullptr) continue;
    held.claims.push_back(claim);
    claim->progress().is_held = true;
  }
  if (once != nullptr) once->Attach(Charged(std::move(held)));
}

StepInput Request::InputAt(const PlanInput& place) const {
  StepInput input(graph_.vertices[place.vertex].claim, place.shape);
  input.offset = place.offset;
  if (place.gap > 0)
    input.gap_bytes = (place.shape.rows - 1) * place.gap * SizeOf(place.shape.dtype);
  return input;
}

absl::StatusOr<StepInput> Request::Root(size_t index) const {
  WEIR_RETURN_IF_ERROR(graph_.roots[index].status());
  return InputAt(plan_->roots[index]);
}

void Request::Send(size_t root, StepInput place) {
  const auto [writer, output] = writers_[plan_->roots[root].vertex];
  if (writer != nullptr && writer->AddReply(output, place, SmallCopyBytes(options_.budget), root))
    return;
  admission_.steps.push_back(std::make_shared<ReplyStep>(job_, root, std::move(place)));
}

StepPtr Request::StepAfter(int held) const {
  const Vertex& vertex = graph_.vertices[held];
  if (vertex.op() == Op::kInput) return std::make_shared<UploadStep>(job_);
  const bool has_quota = share_ != nullptr && share_->most_held_bytes < TenantOptions::kNoLimit;
  if (has_quota && vertex.shape().is_sparse() && writers_[held].first == nullptr)
    return std::make_shared<QuotaCheckStep>(job_);
  return nullptr;
}

Attachment Request::Hold(size_t root, StepInput place) {
  Attachment attachment = {.claims = {place.claim}};
  if (const StepPtr step = StepAfter(plan_->roots[root].vertex)) {
    admission_.steps.push_back(step);
    const bool awaits_user = place.value->awaits_user();
    step->inputs.push_back(std::move(place));
    attachment.claims.push_back(
        store_.Create(Key::Unique(), {}, /*listed=*/false, share_, awaits_user));
    if (awaits_defer_) attachment.claims.back()->MarkAwaitingDefer();
    if (IsPrivate()) attachment.claims.back()->MarkPrivateWork();
    step->outputs.emplace_back(attachment.claims.back(), Shape{});
  }
  admission_.roots.push_back(attachment.claims.back().value());
  return Charged(std::move(attachment));
}

void Request::Admit() {
  reserved_.reset();
  for (const StepPtr& step : admission_.steps) {
    for (const StepInput& input : step->inputs) input.value->MarkKnown();
  }
  // Or the steps' intermediates could not be recycled.
  if (!is_routine()) {
    for (Vertex& vertex : graph_.vertices) vertex.claim = {};
  }
  destination_.actor->Admit(std::move(admission_));
}

}  // namespace weir
