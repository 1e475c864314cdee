#include "runtime/submit/submitter.h"

#include <utility>

#include "absl/time/clock.h"
#include "async/wait_policy.h"
#include "base/status.h"
#include "base/trace.h"
#include "lineage/stand_in.h"
#include "ops/application.h"
#include "ops/binds.h"
#include "ops/sparse.h"
#include "runtime/submit/results.h"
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

Booking TakeBooking(absl::StatusOr<Placement>& placement) {
  return placement.ok() ? std::move(placement->booking) : Booking();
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

// A caller's stream belongs to one card.
bool IsTiedToDevice(const SubmitOptions& options) {
  return options.device.has_value() || options.after_stream.has_value() ||
         options.after_event != nullptr;
}

}  // namespace

Submitter::Submitter(Options options, std::deque<Destination> destinations)
    : options_(std::move(options)),
      intake_(std::make_shared<Intake>(options_.queue)),
      own_account_(std::make_shared<Account>(intake_)),
      destinations_(std::move(destinations)) {
  options_.plan.asker.runtime = this;
}

std::shared_ptr<Account> Submitter::OpenAccount(TenantOptions tenant) const {
  return std::make_shared<Account>(intake_, std::move(tenant), destinations_.size());
}

absl::StatusOr<Destination*> Submitter::DestinationFor(const SubmitOptions& options) {
  WEIR_RETURN_IF_ERROR(CheckNotInherited());
  const int device = options.device.value_or(0);
  if (device >= 0 && device < std::ssize(destinations_)) return &destinations_[device];
  return absl::InvalidArgumentError(
      absl::StrCat("there is no device ", device, ": the runtime has ", destinations_.size()));
}

PlanOptions Submitter::PlanOptionsFor(const Destination& destination,
                                      const Account& account) const {
  PlanOptions options = options_.plan;
  // In few sizes, so that plans recur.
  const size_t whole = options.whole_budget = destination.actor->budget();
  const size_t leased = RoundUp(destination.actor->leased_bytes(), whole / kSlabsInBudget + 1);
  options.budget = whole - std::min(leased, whole - LeastPlannedBudget(whole));
  options.store = &destination.actor->store();
  options.asker.account = &account;
  return options;
}

absl::StatusOr<std::vector<Destination*>> Submitter::CandidatesFor(const SubmitOptions& options) {
  WEIR_ASSIGN_OR_RETURN(Destination* const named, DestinationFor(options));
  std::vector<Destination*> candidates;
  for (Destination& destination : destinations_) {
    if (!IsTiedToDevice(options) && !destination.actor->is_lost())
      candidates.push_back(&destination);
  }
  if (candidates.empty()) candidates.push_back(named);
  return candidates;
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

LoopWatch Submitter::Settle(absl::Span<const Matrix> matrices, const Account& account,
                            bool has_leases) {
  const NewNodes fresh(matrices);
  LoopWatch loop(fresh, has_leases);
  const auto is_cached = [&](const Key& key) {
    return std::ranges::any_of(destinations_, [&](const Destination& destination) {
      return destination.actor->store().Peek(account.Namespaced(key)) != nullptr;
    });
  };
  weir::Settle(fresh, options_.plan, hints_, is_cached, loop.turn());
  return loop;
}

absl::StatusOr<Placement> Submitter::Place(absl::Span<const Matrix> results,
                                           const SubmitOptions& options, const Account& account) {
  WEIR_ASSIGN_OR_RETURN(Destination* const named, DestinationFor(options));
  if (is_shut_down_) return ShutDownError();
  if (destinations_.size() == 1) return Placement{named};
  return weir::Place(SurveyOf(results, destinations_, account, options_.plan.reuse && options.reuse,
                              options_.plan.most_nodes),
                     destinations_,
                     IsTiedToDevice(options) ? std::optional(named->index) : std::nullopt);
}

absl::Status Submitter::Open(Job& job, const SubmitOptions& options,
                             const absl::StatusOr<Placement>& placement, bool materializes) {
  if (!placement.ok()) {
    job.Fail(placement.status());
    return placement.status();
  }
  const Destination& destination = *placement->destination;
  job.set_share(job.account().share(destination.index));
  return job.Open(options, materializes,
                  job.may_be_cancelled(options) ? destination.actor->Withdrawer() : nullptr);
}

StartedBranches Submitter::StartBranches(const SubmitOptions& options, Job& job,
                                         Placement& placement) {
  StartedBranches started;
  for (auto& [head, destination, booking] : placement.branches) {
    const JobPtr helper =
        job.MakeHelper(destination->index, destination->actor->Withdrawer(), std::move(booking));
    job.Lead(helper);
    Placement there = {destination};
    const std::vector<Matrix> held = StartHeld({head}, options, helper, there);
    AnswerWhenReady(held, helper);
    // If it was refused, the request computes it after all.
    const auto kept = NodeOf(held[0])->FindAttachment(nullptr);
    if (kept != nullptr && !kept->claims[0]->has_failed())
      started.emplace(NodeOf(head)->key(), held[0]);
  }
  return started;
}

void Submitter::Start(absl::Span<const Matrix> results, const SubmitOptions& options,
                      const JobPtr& job, Placement& placement, bool keeps_roots, Finish finish) {
  const TraceRange range("Plan");
  const auto fail_all = [&](const absl::Status& status) {
    for (size_t i = 0; i < results.size(); ++i) finish(i, status, nullptr);
  };
  Destination& destination = *placement.destination;
  absl::StatusOr<ForeignEventPtr> event = CallerEventFor(destination.actor->device(), options);
  if (!event.ok()) return fail_all(event.status());
  job->set_caller_event(*std::move(event));
  PlanOptions planning = PlanOptionsFor(destination, job->account());
  planning.keeps_roots = keeps_roots;
  planning.reuse &= options.reuse;
  planning.check_wanted = [&options] { return CheckWanted(options); };
  const Nodes roots = NodesOf(results);
  const StartedBranches branches = StartBranches(options, *job, placement);
  Request request(destination, roots, planning, job, branches, options_.replays && !keeps_roots);
  size_t bytes = request.new_input_bytes();
  for (const Matrix& result : results) bytes += keeps_roots ? 0 : result.shape().bytes();
  job->AddBytes(bytes);

  auto lock = LockSoon(destination.commit_mutex);
  if (const absl::Status open = destination.is_closed ? ShutDownError() : request.CheckQuota();
      !open.ok()) {
    lock.unlock();
    return fail_all(open);
  }
  request.Commit();
  for (size_t i = 0; i < results.size() && !request.is_routine(); ++i)
    finish(i, request.Root(i), &request);
  request.Admit();
  job->NoteAdmitted();
}

std::vector<Future<HostMatrix>> Submitter::Submit(absl::Span<const Matrix> matrices,
                                                  const SubmitOptions& options,
                                                  const std::shared_ptr<Account>& account,
                                                  bool only_prepares) {
  if (matrices.empty()) return {};
  intake_->requests.fetch_add(std::ssize(matrices), std::memory_order_relaxed);
  if (absl::Status usable = CheckNotInherited(); !usable.ok()) {
    std::vector<Future<HostMatrix>> refused;
    refused.reserve(matrices.size());
    while (refused.size() < matrices.size()) refused.emplace_back(usable);
    return refused;
  }
  options_.disposal->KeepUp();
  const LoopWatch loop = Settle(matrices, *account);
  absl::StatusOr<Placement> placement = Place(matrices, options, *account);
  const Results split(
      matrices, placement.ok() ? PlanOptionsFor(*placement->destination, *account) : PlanOptions(),
      /*are_held=*/false);
  const std::vector<Matrix>& results = split.roots();
  const auto job = std::make_shared<Job>(account, options, results.size(), TakeBooking(placement));
  job->set_only_prepares(only_prepares);
  std::vector<Future<HostMatrix>> futures = Expect(*job, results.size());
  if (Open(*job, options, placement, /*materializes=*/false).ok()) {
    StartSent(results, options, job, *placement);
    if (job->was_admitted()) CutLoop(loop, options, account, *placement->destination);
  }
  return split.Join(std::move(futures));
}

std::vector<Matrix> Submitter::Materialize(absl::Span<const Matrix> matrices,
                                           const SubmitOptions& options,
                                           const std::shared_ptr<Account>& account) {
  intake_->requests.fetch_add(std::ssize(matrices), std::memory_order_relaxed);
  if (const absl::Status usable = CheckNotInherited(); !usable.ok())
    return std::vector(matrices.size(), ErrorMatrix(usable));
  options_.disposal->KeepUp();
  const LoopWatch loop = Settle(matrices, *account);
  absl::StatusOr<Placement> placement = Place(matrices, options, *account);
  const auto job = std::make_shared<Job>(account, options, 1, TakeBooking(placement));
  if (const absl::Status opened = Open(*job, options, placement, /*materializes=*/true);
      !opened.ok()) {
    return std::vector(matrices.size(), ErrorMatrix(opened));
  }
  const Results split(matrices, PlanOptionsFor(*placement->destination, *account),
                      /*are_held=*/true);
  std::vector<Matrix> held = StartHeld(split.roots(), options, job, *placement);
  AnswerWhenReady(held, job);
  if (job->was_admitted()) CutLoop(loop, options, account, *placement->destination);
  return split.Join(std::move(held));
}

Submitter::Held Submitter::Hold(absl::Span<const Matrix> results, const SubmitOptions& options) {
  const absl::StatusOr<Destination*> destination = DestinationFor(options);
  std::vector<Matrix> held(results.size(), ErrorMatrix(destination.status()));
  if (destination.ok()) {
    const LoopWatch loop = Settle(results, *own_account_, /*has_leases=*/true);
    Placement placement = {*destination};
    held = StartHeld(results, options, std::make_shared<Job>(own_account_, options, 0), placement);
    CutLoop(loop, options, own_account_, **destination);
  }
  Future<void> ready = AllReady(held);
  return {std::move(held), std::move(ready)};
}

std::vector<Future<HostMatrix>> Submitter::Expect(Job& job, size_t results) const {
  std::vector<Future<HostMatrix>> futures(results);
  for (size_t i = 0; i < results; ++i) futures[i] = job.Expect(i, options_.executor);
  return futures;
}

void Submitter::StartSent(absl::Span<const Matrix> results, const SubmitOptions& options,
                          const JobPtr& job, Placement& placement) {
  Start(results, options, job, placement, /*keeps_roots=*/false,
        [&](size_t i, absl::StatusOr<StepInput> place, Request* request) {
          if (!place.ok()) return job->Answer(i, place.status());
          if (const Node& node = *NodeOf(results[i]);
              node.kind() == Op::kInput && !job->caller_event()) {
            return job->Answer(i, HostMatrixOver(node.shape(), node.payload()));
          }
          request->Send(i, *std::move(place));
        });
}

std::vector<Matrix> Submitter::StartHeld(absl::Span<const Matrix> results,
                                         const SubmitOptions& options, const JobPtr& job,
                                         Placement& placement) {
  std::vector<Matrix> held(results.size());
  Start(results, options, job, placement, /*keeps_roots=*/true,
        [&](size_t i, absl::StatusOr<StepInput> place, Request* request) {
          if (!results[i].status().ok()) {
            held[i] = ErrorMatrix(place.status());
            return;
          }
          // A failure at run time marks the handle in one way, whether it is known by now or not.
          ValueStore& store = placement.destination->actor->store();
          const NodePtr& node = NodeOf(results[i]);
          const std::shared_ptr<const Key> formula = place.ok() && node->kind() == Op::kCall
                                                         ? place->claim->provenance().formula
                                                         : nullptr;
          held[i] = HeldMatrix(node->shape(), formula != nullptr ? *formula : node->key(),
                               node->anchors(),
                               place.ok() ? request->Hold(i, *std::move(place))
                                          : Attachment{{store.CreateFailed(place.status())}},
                               PayloadOfHeld(node));
        });
  return held;
}

// Two requests of the runtime's own, which pass no throttle: one holds the state, for the next
// turns to start from at once, and one brings it to the host.
void Submitter::CutLoop(const LoopWatch& loop, const SubmitOptions& options,
                        std::shared_ptr<Account> account, Destination& destination) {
  const std::vector<Matrix> states = loop.DueForCut();
  if (states.empty()) return;

  SubmitOptions own = options;
  own.device = destination.index;
  own.priority = options.priority.value_or(account->options().priority);
  // A tenant's values go when it closes, which may be why the loop starts over.
  if (loop.keeps_starting_over()) account = own_account_;
  const auto open = [&](size_t results) {
    JobPtr helper = std::make_shared<Job>(account, own, results);
    helper->OpenForRuntime(own, destination.index, destination.actor->Withdrawer());
    return helper;
  };
  Placement there = {&destination};
  const Results parts(states, PlanOptionsFor(destination, *account), /*are_held=*/true);
  const JobPtr holding = open(1);
  std::vector<Matrix> held = StartHeld(parts.roots(), own, holding, there);
  AnswerWhenReady(held, holding);
  held = parts.Join(std::move(held));

  // Other requests must not come to depend on what this call's cancellation, or its tenant's end,
  // fails.
  const bool may_stop = options.stop.stop_possible() || options.deadline != absl::InfiniteFuture();
  const Asker owner = {this, account->is_tenant() ? account.get() : nullptr};
  for (size_t i = 0; i < states.size(); ++i) {
    const NodePtr& state = NodeOf(states[i]);
    auto finish = [stand_in =
                       StandIn::For(state, may_stop ? std::nullopt : std::optional(held[i]), owner),
                   disposal = options_.disposal](std::optional<Matrix> lasting) mutable {
      Matrix original = stand_in->Finish(std::move(lasting));
      disposal->Execute([original = std::move(original), spent = std::move(stand_in)] {});
    };
    // What a task that runs once has made is held in any case.
    if (KeeperOf(*state).first != state.get()) {
      Ready(held[i]).OnReady(nullptr, [finish = std::move(finish),
                                       copy = held[i]](const absl::Status& status) mutable {
        finish(status.ok() ? std::optional(std::move(copy)) : std::nullopt);
      });
      continue;
    }
    const Results pieces(absl::MakeConstSpan(&held[i], 1), PlanOptionsFor(destination, *account),
                         /*are_held=*/false);
    const JobPtr sending = open(pieces.roots().size());
    std::vector<Future<HostMatrix>> replies = Expect(*sending, pieces.roots().size());
    StartSent(pieces.roots(), own, sending, there);
    std::move(pieces.Join(std::move(replies))[0])
        .OnReady(nullptr, [finish = std::move(finish)](const Result<HostMatrix>& cells) mutable {
          finish(cells.ok() ? std::optional(FromHost(*cells)) : std::nullopt);
        });
  }
}

void Submitter::AnswerWhenReady(absl::Span<const Matrix> materialized, JobPtr job) {
  AllReady(materialized).OnReady(nullptr, [job = std::move(job)](const absl::Status&) {
    job->Answer(0, HostMatrix());
  });
}

Future<void> Submitter::AllReady(absl::Span<const Matrix> materialized) {
  if (materialized.size() == 1) return Ready(materialized[0]);
  std::vector<Future<void>> ready;
  ready.reserve(materialized.size());
  for (const Matrix& matrix : materialized) ready.push_back(Ready(matrix));
  return WhenAll(std::move(ready));
}

Future<void> Submitter::Ready(const Matrix& materialized) {
  if (absl::Status usable = CheckNotInherited(); !usable.ok())
    return Future<void>(std::move(usable));
  if (IsPanels(*NodeOf(materialized))) {
    std::vector<Future<void>> ready;
    for (const NodePtr& part : NodeOf(materialized)->inputs()) {
      ready.push_back(Ready(MatrixOf(part)));
    }
    return WhenAll(std::move(ready));
  }
  auto [promise, future] = Promise<void>::Create(options_.executor);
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

void Submitter::Stop(absl::Duration drain) {
  const absl::Time end = absl::Now() + drain;
  for (Destination& destination : destinations_) {
    const std::scoped_lock lock(destination.commit_mutex);
    destination.is_closed = true;
  }
  for (Destination& destination : destinations_) {
    if (drain > absl::ZeroDuration())
      destination.actor->WhenIdle().Get(end - absl::Now()).IgnoreError();
    if (destination.modules != nullptr) destination.modules->Cancel();
  }
  // A task on one device may be waiting for work on another.
  for (Destination& destination : destinations_) destination.actor->BeginStop();
  // A running task may be waiting for a continuation that is queued behind the caller.
  WaitPolicy* const policy = WaitPolicy::Current();
  const bool is_announced = policy != nullptr && policy->BeforeWait().ok();
  for (Destination& destination : destinations_) {
    destination.actor->Stop();
    destination.executables.Clear();
    if (destination.modules != nullptr) destination.modules->Drain();
  }
  if (is_announced) policy->AfterWait();
  options_.executor->Drain();
}

}  // namespace weir
