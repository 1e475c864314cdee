#include "runtime/submit/submitter.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/time/clock.h"
#include "async/wait_policy.h"
#include "base/status.h"
#include "base/trace.h"
#include "lineage/stand_in.h"
#include "ops/application.h"
#include "ops/binds.h"
#include "ops/sparse.h"
#include "runtime/actor/routine_step.h"
#include "runtime/submit/lookup.h"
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

bool AreAllErrors(absl::Span<const Matrix> matrices) {
  return std::ranges::none_of(matrices, [](const Matrix& matrix) { return matrix.status().ok(); });
}

// A caller's stream belongs to one card.
bool IsTiedToDevice(const SubmitOptions& options) {
  return options.device.has_value() || options.after_stream.has_value() ||
         options.after_event != nullptr;
}

// In few sizes, so that plans recur.
size_t PlannedBudget(const Destination& destination) {
  const size_t whole = destination.actor->budget();
  const size_t leased = RoundUp(destination.actor->leased_bytes(), whole / kSlabsInBudget + 1);
  return whole - std::min(leased, whole - LeastPlannedBudget(whole));
}

}  // namespace

Submitter::Submitter(Options options, std::deque<Destination> destinations)
    : options_(std::move(options)),
      intake_(std::make_shared<Intake>(options_.queue, options_.patience)),
      own_account_(std::make_shared<Account>(intake_)),
      destinations_(std::move(destinations)) {
  options_.plan.asker.runtime = this;
  for (const Destination& destination : destinations_) {
    room_.budget = std::max(room_.budget, destination.actor->budget());
    room_.all_tiers = std::max(room_.all_tiers, destination.actor->capacity());
  }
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
  options.whole_budget = destination.actor->budget();
  options.budget = PlannedBudget(destination);
  if (const size_t quota = account.options().held_bytes; quota < options.whole_budget)
    options.most_merged_bytes = std::bit_floor(quota / 2);
  options.store = &destination.actor->store();
  options.asker.account = &account;
  return options;
}

std::optional<PlanSetting> Submitter::SettingOf(const Submission& submission) {
  const SubmitOptions& options = submission.options;
  const absl::StatusOr<Destination*> destination = DestinationFor(options);
  if (!destination.ok() || (destinations_.size() > 1 && !options.device.has_value()) ||
      options.after_stream.has_value() || options.after_event != nullptr)
    return std::nullopt;
  return PlanSetting{(*destination)->index, options.reuse,
                     submission.purpose == Job::Purpose::kBatch, PlannedBudget(**destination),
                     submission.account->options().held_bytes};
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

PlanOptions Submitter::PlanOptionsFor(const Destination& destination, const Account& account,
                                      const SubmitOptions& options) const {
  PlanOptions planning = PlanOptionsFor(destination, account);
  planning.check_wanted = [&] { return account.CheckWanted(options); };
  return planning;
}

absl::StatusOr<LoopWatch> Submitter::Settle(absl::Span<const Matrix> matrices,
                                            const SubmitOptions& options, const Account& account,
                                            bool has_leases) {
  PlanOptions planning = options_.plan;
  planning.check_wanted = [&] { return account.CheckWanted(options); };
  const NewNodes fresh(matrices, planning);
  LoopWatch loop(fresh, has_leases);
  const auto is_cached = [&](const Key& key) {
    return std::ranges::any_of(destinations_, [&](const Destination& destination) {
      return destination.actor->store().Peek(account.Namespaced(key)) != nullptr;
    });
  };
  if (weir::Settle(fresh, planning, hints_, is_cached, loop.turn())) return loop;
  // The clock may have been put back since.
  absl::Status cause = account.CheckWanted(options);
  cause.Update(DeadlineError());
  return cause;
}

absl::StatusOr<Placement> Submitter::Place(absl::Span<const Matrix> results,
                                           const SubmitOptions& options, const Account& account,
                                           Job::Purpose purpose) {
  WEIR_ASSIGN_OR_RETURN(Destination* const named, DestinationFor(options));
  if (is_shut_down_ && purpose != Job::Purpose::kBatch) return ShutDownError();
  if (destinations_.size() == 1) return Placement{named};
  return weir::Place(SurveyOf(results, destinations_, account, options_.plan.reuse && options.reuse,
                              options_.plan),
                     destinations_,
                     IsTiedToDevice(options) ? std::optional(named->index) : std::nullopt);
}

absl::Status Submitter::Open(Job& job, const SubmitOptions& options,
                             const absl::StatusOr<Placement>& placement,
                             absl::Span<const Matrix> results, bool materializes) {
  if (!placement.ok()) {
    job.account().CheckWanted(options).ok() ? job.Fail(placement.status())
                                            : job.Refuse(placement.status());
    return placement.status();
  }
  const Destination& destination = *placement->destination;
  if (job.purpose() == Job::Purpose::kBatch) {
    job.OpenForRuntime(options, destination.index,
                       job.may_be_cancelled(options) ? destination.actor->Withdrawer() : nullptr);
    return job.cancellation() != nullptr ? *job.cancellation() : absl::OkStatus();
  }
  job.set_share(job.account().share(destination.index));
  return job.Open(options, materializes,
                  job.may_be_cancelled(options) ? destination.actor->Withdrawer() : nullptr,
                  [&] { return AwaitsDefer(results); });
}

void Submitter::WatchDeadline(const JobPtr& job, Destination& destination) {
  if (!job->deadline().has_value()) return;
  const std::shared_lock lock(destination.routine_mutex);
  if (!destination.is_closed) destination.actor->Admit({.job = job});
}

absl::StatusOr<JobPtr> Submitter::OpenJob(absl::FunctionRef<bool()> would_be_held_up) {
  if (is_shut_down_) return ShutDownError();
  auto job = std::make_shared<Job>(own_account_, SubmitOptions(), 1);
  WEIR_RETURN_IF_ERROR(job->Open({}, /*materializes=*/false, nullptr, would_be_held_up));
  return job;
}

StartedBranches Submitter::StartBranches(const SubmitOptions& options, Job& job,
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

absl::Status Submitter::Start(absl::Span<const Matrix> results, const SubmitOptions& options,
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
  Request request(destination, roots, planning, job, branches,
                  options_.replays && use == Roots::kSent);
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

absl::Status Submitter::StartStep(absl::Span<const Matrix> operands, const JobPtr& job,
                                  Destination& destination,
                                  absl::FunctionRef<StepPtr(std::vector<StepInput>)> make) {
  const SubmitOptions options = {.device = destination.index};
  const LoopWatch loop = *Settle(operands, {}, *own_account_, /*has_leases=*/true);
  Placement placement = {&destination};
  absl::Status failure;
  WEIR_RETURN_IF_ERROR(
      Start(operands, options, job, placement, Roots::kRead, [&](Request& request) {
        std::vector<StepInput> inputs;
        for (size_t i = 0; i < operands.size() && failure.ok(); ++i) {
          absl::StatusOr<StepInput> place = request.Root(i);
          failure = place.status();
          if (place.ok()) inputs.push_back(*std::move(place));
        }
        if (failure.ok()) request.AddStep(make(std::move(inputs)));
      }));
  CutLoop(loop, options, own_account_, destination);
  return failure;
}

Answers Submitter::Submit(absl::Span<const Matrix> matrices, const Submission& submission,
                          std::optional<PackedRequest>* packed) {
  if (matrices.empty()) return {};
  const auto& [options, account, purpose, served] = submission;
  if (purpose != Job::Purpose::kBatch)
    intake_->requests.fetch_add(std::ssize(matrices), std::memory_order_relaxed);
  const auto allowed = RefuseOversized(matrices, /*are_held=*/false, room_, *account);
  if (allowed.has_value()) matrices = *allowed;
  if (const absl::Status usable = CheckNotInherited(); !usable.ok() || AreAllErrors(matrices)) {
    Answers refused;
    refused.reserve(matrices.size());
    for (const Matrix& matrix : matrices) {
      auto [promise, future] = Promise<HostMatrix>::Create(options_.executor);
      promise.Set(usable.ok() ? matrix.status() : usable);
      refused.push_back(std::move(future));
    }
    return refused;
  }
  options_.disposal->KeepUp();
  const absl::StatusOr<LoopWatch> loop = Settle(matrices, options, *account);
  absl::StatusOr<Placement> placement =
      loop.ok() ? Place(matrices, options, *account, purpose) : loop.status();
  const Results split(
      matrices,
      placement.ok() ? PlanOptionsFor(*placement->destination, *account, options) : PlanOptions(),
      /*are_held=*/false);
  const std::vector<Matrix>& results = split.roots();
  const auto job = std::make_shared<Job>(account, options, results.size(), TakeBooking(placement));
  job->set_purpose(purpose, served);
  Answers futures = Expect(*job, results.size());
  if (Open(*job, options, placement, matrices, /*materializes=*/false).ok()) {
    const bool may_recur =
        packed != nullptr && results.size() == matrices.size() && SettingOf(submission).has_value();
    StartSent(results, options, job, *placement, may_recur ? packed : nullptr);
    if (job->was_admitted()) CutLoop(*loop, options, account, *placement->destination);
  }
  return split.Join(std::move(futures));
}

Answers Submitter::Replay(BoundCall bound, const Submission& submission) {
  const auto& [options, account, purpose, served] = submission;
  Destination& destination = *bound.destination;
  const Routine& routine = *bound.call.routine;
  const bool is_batch = purpose == Job::Purpose::kBatch;
  if (!is_batch) intake_->requests.fetch_add(routine.results(), std::memory_order_relaxed);
  const auto job = std::make_shared<Job>(
      account, options, routine.results(),
      destinations_.size() > 1 ? Booking(destination.backlogs, destination.index,
                                         TypicalSeconds(destination.rates, routine.effort()))
                               : Booking());
  job->set_purpose(purpose, served);
  Answers answers = Expect(*job, routine.results());
  const absl::StatusOr<Placement> placement = is_shut_down_ && !is_batch
                                                  ? absl::StatusOr<Placement>(ShutDownError())
                                                  : Placement{&destination};
  if (!Open(*job, options, placement, {}, /*materializes=*/false).ok()) return answers;
  job->AddBytes(routine.sent_bytes());
  Replay(std::move(bound), job);
  return answers;
}

void Submitter::Replay(BoundCall bound, const JobPtr& job) {
  auto& [destination, call, inputs] = bound;
  Admission admission = {job, {std::make_shared<RoutineStep>(job, std::move(call))}};
  for (const StepInput& input : inputs) input.value->MarkKnown();
  admission.steps[0]->inputs = std::move(inputs);
  std::shared_lock lock(destination->routine_mutex);
  if (!destination->is_closed) return destination->actor->Admit(std::move(admission));
  lock.unlock();
  job->Fail(ShutDownError());
}

std::vector<Matrix> Submitter::Materialize(absl::Span<const Matrix> matrices,
                                           const SubmitOptions& options,
                                           const std::shared_ptr<Account>& account) {
  intake_->requests.fetch_add(std::ssize(matrices), std::memory_order_relaxed);
  if (const absl::Status usable = CheckNotInherited(); !usable.ok())
    return std::vector(matrices.size(), ErrorMatrix(usable));
  const auto allowed = RefuseOversized(matrices, /*are_held=*/true, room_, *account);
  if (allowed.has_value()) matrices = *allowed;
  if (AreAllErrors(matrices)) return {matrices.begin(), matrices.end()};
  options_.disposal->KeepUp();
  const absl::StatusOr<LoopWatch> loop = Settle(matrices, options, *account);
  absl::StatusOr<Placement> placement =
      loop.ok() ? Place(matrices, options, *account) : loop.status();
  const auto job = std::make_shared<Job>(account, options, 1, TakeBooking(placement));
  if (const absl::Status opened = Open(*job, options, placement, matrices, /*materializes=*/true);
      !opened.ok()) {
    return std::vector(matrices.size(), ErrorMatrix(opened));
  }
  const Results split(matrices, PlanOptionsFor(*placement->destination, *account, options),
                      /*are_held=*/true);
  const std::vector<Matrix> held = StartHeld(split.roots(), options, job, *placement);
  std::vector<Matrix> joined = split.Join(held);
  for (const Matrix& matrix : joined)
    ReleaseIfFailed(matrix, placement->destination->actor->store());
  AnswerWhenReady(held, job);
  if (job->was_admitted()) CutLoop(*loop, options, account, *placement->destination);
  return joined;
}

void Submitter::ReleaseIfFailed(const Matrix& held, ValueStore& store) {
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

Submitter::Held Submitter::Hold(absl::Span<const Matrix> results, const SubmitOptions& options) {
  const absl::StatusOr<Destination*> destination = DestinationFor(options);
  std::vector<Matrix> held(results.size(), ErrorMatrix(destination.status()));
  if (destination.ok()) {
    const LoopWatch loop = *Settle(results, {}, *own_account_, /*has_leases=*/true);
    Placement placement = {*destination};
    held = StartHeld(results, options, std::make_shared<Job>(own_account_, options, 0), placement);
    CutLoop(loop, options, own_account_, **destination);
  }
  Future<void> ready = AllReady(held);
  return {std::move(held), std::move(ready)};
}

Answers Submitter::Expect(Job& job, size_t results) const {
  Answers futures(results);
  for (size_t i = 0; i < results; ++i) futures[i] = job.Expect(i, options_.executor);
  return futures;
}

void Submitter::StartSent(absl::Span<const Matrix> results, const SubmitOptions& options,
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

std::vector<Matrix> Submitter::StartHeld(absl::Span<const Matrix> results,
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
    Answers replies = Expect(*sending, pieces.roots().size());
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

void Submitter::Stop(absl::Time end) {
  for (Destination& destination : destinations_) {
    const std::scoped_lock lock(destination.commit_mutex, destination.routine_mutex);
    destination.is_closed = true;
  }
  for (Destination& destination : destinations_) {
    if (end > absl::Now()) destination.actor->WhenIdle().Get(end - absl::Now()).IgnoreError();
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
