#include "runtime/submit/starter.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <shared_mutex>

#include "base/status.h"
#include "base/trace.h"
#include "ops/binds.h"
#include "ops/sparse.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

// What a kHeld keeps of the node that it holds. An input's panels are uploaded from its cells.
std::shared_ptr<const void> PayloadOfHeld(const NodePtr& node) {
  if (node->kind() == Op::kCall) return nullptr;
  if (node->shape().is_sparse()) return PatternOf(*node);
  if (node->kind() == Op::kInput) return node;
  return node->kind() == Op::kHeld ? node->payload() : nullptr;
}

// What the request must wait for, of the caller's own work.
absl::StatusOr<ForeignEventPtr> CallerEventFor(Device& device, const SubmitOptions& options) {
  ForeignEventPtr in_stream;
  if (options.after_stream.has_value()) {
    WEIR_ASSIGN_OR_RETURN(in_stream, device.RecordOn(*options.after_stream));
  }
  if (options.after_event == nullptr) return in_stream;
  return device.RecordAfter(options.after_event, std::move(in_stream));
}

}  // namespace

// In few sizes, so that plans recur.
size_t PlannedBudget(const Destination& destination) {
  const size_t whole = destination.actor->budget();
  const size_t leased = RoundUp(destination.actor->leased_bytes(), whole / kSlabsInBudget + 1);
  return whole - std::min(leased, whole - LeastPlannedBudget(whole));
}

Matrix HeldMatrix(const Shape& shape, const Key& key, Anchors anchors, Attachment attachment,
                  std::shared_ptr<const void> payload) {
  auto node = std::make_shared<Node>(Node::Description{.op = kHeldOp,
                                                       .shape = shape,
                                                       .key = key,
                                                       .payload = std::move(payload),
                                                       .anchors = std::move(anchors)});
  node->Attach(std::move(attachment));
  return MatrixOf(std::move(node));
}

PlanOptions Starter::PlanOptionsFor(const Destination& destination, const Account& account) const {
  PlanOptions options = plan_;
  options.whole_budget = destination.actor->budget();
  options.budget = PlannedBudget(destination);
  if (const size_t quota = account.options().held_bytes; quota < options.whole_budget)
    options.most_merged_bytes = std::bit_floor(quota / 2);
  options.store = &destination.actor->store();
  options.asker.account = &account;
  return options;
}

PlanOptions Starter::PlanOptionsFor(const Destination& destination, const Account& account,
                                    const SubmitOptions& options) const {
  PlanOptions planning = PlanOptionsFor(destination, account);
  planning.check_wanted = [&] { return account.CheckWanted(options); };
  return planning;
}

StartedBranches Starter::StartBranches(const SubmitOptions& options, Job& job,
                                       Placement& placement) {
  StartedBranches started;
  for (auto& [heads, destination, booking] : placement.branches) {
    const JobPtr helper =
        job.MakeHelper(destination->index, destination->actor->Withdrawer(), std::move(booking));
    job.Lead(helper);
    Placement there = {destination};
    const std::vector<Matrix> held = StartHeld(heads, options, helper, there);
    AnswerWhenReady(held, helper);
    // If it was refused, the request computes it after all.
    for (size_t i = 0; i < heads.size(); ++i) {
      const auto kept = NodeOf(held[i])->FindAttachment(nullptr);
      if (kept != nullptr && !kept->claims[0]->has_failed())
        started.emplace(NodeOf(heads[i])->key(), held[i]);
    }
  }
  return started;
}

absl::Status Starter::Start(absl::Span<const Matrix> results, const SubmitOptions& options,
                            const JobPtr& job, Placement& placement, Roots use,
                            absl::FunctionRef<void(Request&)> finish,
                            std::optional<PackedRequest>* packed) {
  const TraceRange range("Plan");
  Destination& destination = *placement.destination;
  WEIR_ASSIGN_OR_RETURN(ForeignEventPtr event,
                        CallerEventFor(destination.actor->device(), options));
  job->set_caller_event(std::move(event));
  PlanOptions planning = PlanOptionsFor(destination, job->account(), options);
  planning.keeps_roots = use == Roots::kHeld;
  planning.packs_long_steps = job->purpose() == Job::Purpose::kBatch;
  planning.reuse &= options.reuse;

  const Nodes roots = NodesOf(results);
  const StartedBranches branches = StartBranches(options, *job, placement);
  Request request(destination, roots, planning, job, branches, replays_ && use == Roots::kSent);
  if (packed != nullptr) {
    *packed = request.Packed({destination.index, options.reuse, planning.packs_long_steps,
                              planning.budget, job->account().options().held_bytes});
  }

  size_t bytes = 0;
  bool may_succeed = false;
  for (size_t i = 0; i < results.size(); ++i) {
    may_succeed |= request.may_succeed(i);
    if (use == Roots::kSent && request.may_succeed(i)) bytes += results[i].shape().bytes();
  }
  if (may_succeed) job->AddBytes(bytes + request.new_input_bytes());
  if (request.awaits_defer()) {
    job->NoteHeldUp();
  } else if (request.awaits_user() || job->caller_event() != nullptr) {
    job->NoteHeldUp(/*only_for_loops=*/true);
  }

  std::shared_lock as_routine(destination.routine_mutex, std::defer_lock);
  std::unique_lock<std::mutex> committing;
  if (request.is_routine()) {
    as_routine.lock();
  } else {
    committing = LockSoon(destination.commit_mutex);
  }
  if (destination.is_closed) return ShutDownError();
  if (!request.is_routine()) {
    WEIR_RETURN_IF_ERROR(request.ReserveQuota());
    request.Commit();
    finish(request);
  }
  request.Admit();
  job->NoteAdmitted();
  return absl::OkStatus();
}

Answers Starter::Expect(Job& job, size_t results) const {
  Answers futures(results);
  for (size_t i = 0; i < results; ++i) futures[i] = job.Expect(i, executor_);
  return futures;
}

void Starter::StartSent(absl::Span<const Matrix> results, const SubmitOptions& options,
                        const JobPtr& job, Placement& placement,
                        std::optional<PackedRequest>* packed) {
  std::vector<std::pair<size_t, Result<HostMatrix>>> answers;  // Those that are known already.
  const auto send = [&](Request& request) {
    for (size_t i = 0; i < results.size(); ++i) {
      absl::StatusOr<StepInput> place = request.Root(i);
      const Node& node = *NodeOf(results[i]);
      if (!place.ok()) {
        answers.emplace_back(i, place.status());
      } else if (node.kind() == Op::kInput && !job->caller_event()) {
        answers.emplace_back(i, HostMatrixOver(node.shape(), node.payload()));
      } else {
        request.Send(i, *std::move(place));
      }
    }
  };
  const absl::Status started = Start(results, options, job, placement, Roots::kSent, send, packed);
  for (size_t i = 0; i < results.size() && !started.ok(); ++i) job->Answer(i, started);
  for (auto& [result, answer] : answers) job->Answer(result, std::move(answer));
}

std::vector<Matrix> Starter::StartHeld(absl::Span<const Matrix> results,
                                       const SubmitOptions& options, const JobPtr& job,
                                       Placement& placement) {
  std::vector<Matrix> held(results.begin(), results.end());
  // A failure at run time marks the handle in one way, whether it is known by now or not.
  const auto hold = [&](size_t i, absl::StatusOr<StepInput> place, Request* request) {
    if (!results[i].status().ok()) return;
    ValueStore& store = placement.destination->actor->store();
    const NodePtr& node = NodeOf(results[i]);
    const std::shared_ptr<const Key> formula =
        place.ok() && node->kind() == Op::kCall ? place->claim->provenance().formula : nullptr;
    held[i] =
        HeldMatrix(node->shape(), formula != nullptr ? *formula : node->key(), node->anchors(),
                   place.ok() ? request->Hold(i, *std::move(place))
                              : Attachment{{store.CreateFailed(place.status())}},
                   PayloadOfHeld(node));
  };
  const absl::Status started =
      Start(results, options, job, placement, Roots::kHeld, [&](Request& request) {
        for (size_t i = 0; i < results.size(); ++i) hold(i, request.Root(i), &request);
      });
  for (size_t i = 0; i < results.size() && !started.ok(); ++i) hold(i, started, nullptr);
  return held;
}

void Starter::ReleaseIfFailed(const Matrix& held, ValueStore& store) {
  const NodePtr& whole = NodeOf(held);
  if (!IsPanels(*whole) && !(whole->kind() == Op::kHeld && whole->shape().is_sparse())) return;
  const Nodes parts = IsPanels(*whole) ? whole->inputs() : Nodes{whole};
  Ready(held).OnReady(nullptr, [weak = std::vector<std::weak_ptr<Node>>(parts.begin(), parts.end()),
                                store = store.shared_from_this()](const absl::Status& status) {
    if (status.ok()) return;
    const Claim failed = store->CreateFailed(status);
    for (const std::weak_ptr<Node>& part : weak) {
      if (const NodePtr node = part.lock()) node->Attach({{failed}});
    }
  });
}

void Starter::AnswerWhenReady(absl::Span<const Matrix> materialized, JobPtr job) {
  AllReady(materialized).OnReady(nullptr, [job = std::move(job)](const absl::Status&) {
    job->Answer(0, HostMatrix());
  });
}

Future<void> Starter::AllReady(absl::Span<const Matrix> materialized) {
  if (materialized.size() == 1) return Ready(materialized[0]);
  std::vector<Future<void>> ready;
  ready.reserve(materialized.size());
  for (const Matrix& matrix : materialized) ready.push_back(Ready(matrix));
  return WhenAll(std::move(ready));
}

Future<void> Starter::Ready(const Matrix& materialized) {
  if (absl::Status usable = CheckNotInherited(); !usable.ok())
    return Future<void>(std::move(usable));
  if (IsPanels(*NodeOf(materialized))) {
    std::vector<Future<void>> ready;
    for (const NodePtr& part : NodeOf(materialized)->inputs()) {
      ready.push_back(Ready(MatrixOf(part)));
    }
    return WhenAll(std::move(ready));
  }
  auto [promise, future] = Promise<void>::Create(executor_);
  const Node& node = *NodeOf(materialized);
  for (Destination& destination : destinations_) {
    const auto held = node.FindAttachment(&destination.actor->store());
    if (held == nullptr || node.kind() != Op::kHeld) continue;
    destination.actor->WhenSettled(held->claims.back(), std::move(promise));
    return std::move(future);
  }
  promise.Set(node.status().ok()
                  ? absl::FailedPreconditionError(
                        "Ready() takes a Matrix that this runtime's Materialize() returned")
                  : node.status());
  return std::move(future);
}

}  // namespace weir
