#include "runtime/submit/submitter.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "async/wait_policy.h"
#include "base/status.h"
#include "ops/application.h"
#include "planner/algebra/algebra.h"
#include "runtime/actor/routine_step.h"
#include "runtime/submit/lookup.h"
#include "runtime/submit/results.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

Booking TakeBooking(absl::StatusOr<Placement>& placement) {
  return placement.ok() ? std::move(placement->booking) : Booking();
}

bool AreAllErrors(absl::Span<const Matrix> matrices) {
  return std::ranges::none_of(matrices, [](const Matrix& matrix) { return matrix.status().ok(); });
}

// A caller's stream belongs to one card.
bool IsTiedToDevice(const SubmitOptions& options) {
  return options.device.has_value() || options.after_stream.has_value() ||
         options.after_event != nullptr;
}

}  // namespace

Submitter::Submitter(Options options, std::deque<Destination> destinations)
    : options_(std::move(options)),
      intake_(std::make_shared<Intake>(options_.queue, options_.patience)),
      own_account_(std::make_shared<Account>(intake_)),
      destinations_(std::move(destinations)),
      starter_(options_.plan, options_.replays, options_.executor, destinations_),
      loops_(this, starter_, own_account_, options_.disposal) {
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

absl::StatusOr<LoopWatch> Submitter::Settle(absl::Span<const Matrix> matrices,
                                            const SubmitOptions& options, const Account& account,
                                            bool has_leases) {
  PlanOptions planning = options_.plan;
  planning.check_wanted = [&] { return account.CheckWanted(options); };
  ApplyAlgebra(matrices, planning);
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

absl::Status Submitter::StartStep(absl::Span<const Matrix> operands, const JobPtr& job,
                                  Destination& destination,
                                  absl::FunctionRef<StepPtr(std::vector<StepInput>)> make) {
  const SubmitOptions options = {.device = destination.index};
  const LoopWatch loop = *Settle(operands, {}, *own_account_, /*has_leases=*/true);
  Placement placement = {&destination};
  absl::Status failure;
  WEIR_RETURN_IF_ERROR(starter_.Start(
      operands, options, job, placement, Starter::Roots::kRead, [&](Request& request) {
        std::vector<StepInput> inputs;
        for (size_t i = 0; i < operands.size() && failure.ok(); ++i) {
          absl::StatusOr<StepInput> place = request.Root(i);
          failure = place.status();
          if (place.ok()) inputs.push_back(*std::move(place));
        }
        if (failure.ok()) request.AddStep(make(std::move(inputs)));
      }));
  loops_.Cut(loop, options, own_account_, destination);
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
  const Results split(matrices,
                      placement.ok()
                          ? starter_.PlanOptionsFor(*placement->destination, *account, options)
                          : PlanOptions(),
                      /*are_held=*/false);
  const std::vector<Matrix>& results = split.roots();
  const auto job = std::make_shared<Job>(account, options, results.size(), TakeBooking(placement));
  job->set_purpose(purpose, served);
  Answers futures = starter_.Expect(*job, results.size());
  if (Open(*job, options, placement, matrices, /*materializes=*/false).ok()) {
    const bool may_recur =
        packed != nullptr && results.size() == matrices.size() && SettingOf(submission).has_value();
    starter_.StartSent(results, options, job, *placement, may_recur ? packed : nullptr);
    if (job->was_admitted()) loops_.Cut(*loop, options, account, *placement->destination);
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
  Answers answers = starter_.Expect(*job, routine.results());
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
  const Results split(matrices, starter_.PlanOptionsFor(*placement->destination, *account, options),
                      /*are_held=*/true);
  const std::vector<Matrix> held = starter_.StartHeld(split.roots(), options, job, *placement);
  std::vector<Matrix> joined = split.Join(held);
  for (const Matrix& matrix : joined)
    starter_.ReleaseIfFailed(matrix, placement->destination->actor->store());
  starter_.AnswerWhenReady(held, job);
  if (job->was_admitted()) loops_.Cut(*loop, options, account, *placement->destination);
  return joined;
}

Submitter::Held Submitter::Hold(absl::Span<const Matrix> results, const SubmitOptions& options) {
  const absl::StatusOr<Destination*> destination = DestinationFor(options);
  std::vector<Matrix> held(results.size(), ErrorMatrix(destination.status()));
  if (destination.ok()) {
    const LoopWatch loop = *Settle(results, {}, *own_account_, /*has_leases=*/true);
    Placement placement = {*destination};
    held = starter_.StartHeld(results, options, std::make_shared<Job>(own_account_, options, 0),
                              placement);
    loops_.Cut(loop, options, own_account_, **destination);
  }
  Future<void> ready = starter_.AllReady(held);
  return {std::move(held), std::move(ready)};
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
