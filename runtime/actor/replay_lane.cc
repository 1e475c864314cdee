#include "runtime/actor/replay_lane.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "async/wait_policy.h"
#include "base/status.h"
#include "base/trace.h"
#include "kernels/dense/relay.h"

namespace weir {
namespace {

const Value* ValueOf(const StepInput& input) { return input.value.get(); }

}  // namespace

// One lease, and what is done under it.
struct ReplayLane::Visit {
  absl::Status opened;
  Routine::Places places;
  absl::InlinedVector<Region, 8> reads, writes;
  Events after;  // Until the stream has been made to wait for them.
  Outcome outcome;
};

ReplayLane::~ReplayLane() {
  if (worker_.has_value()) worker_->Post([this] { recordings_.reset(); });
}

size_t ReplayLane::SignOf(const Step& step) {
  size_t sign = 0;
  for (const StepInput& input : step.inputs) sign = absl::HashOf(sign, ValueOf(input));
  return sign | 1;
}

// `job` runs on the lane's thread, unless that cannot be started.
void ReplayLane::Post(absl::AnyInvocable<void(absl::Status)> job) {
  const absl::Status started = CatchExceptions([&] {
    if (!worker_.has_value()) worker_.emplace("weir-" + name(), kBriefSpinTime);
    return absl::OkStatus();
  });
  if (!started.ok()) return job(Annotate(started, "starting a thread"));
  worker_->Post([this, job = std::move(job)]() mutable {
    const RefuseWaits policy;
    job(OpenOnThread());
  });
}

Future<void> ReplayLane::Open() {
  auto [promise, future] = Promise<void>::Create();
  Post([promise = std::move(promise)](absl::Status opened) mutable {
    promise.Set(std::move(opened));
  });
  return std::move(future);
}

absl::Status ReplayLane::OpenOnThread() {
  if (recordings_ != nullptr) return absl::OkStatus();
  device_.AdoptThread();
  WEIR_ASSIGN_OR_RETURN(pinned_, device_.AllocateHost(Routine::kPinnedBytes));
  WEIR_ASSIGN_OR_RETURN(
      stream_, device_.CreateStream({name(), StreamOptions::Libraries::kBlas, options_.is_urgent}));
  WEIR_RETURN_IF_ERROR(LoadRelays(stream_->context()));
  recordings_ = std::make_unique<Recordings>(*stream_, options_.may_capture);
  return absl::OkStatus();
}

void ReplayLane::Run(StepPtr step, Routine::Places places, Events after, bool stays, Done done) {
  ++pending_;
  if (stays) {
    const std::scoped_lock lock(door_mutex_);
    inputs_.resize(step->inputs.size());
    std::ranges::transform(step->inputs, inputs_.begin(), ValueOf);
    scratch_bytes_ = step->workspace_bytes;
    sign_ = SignOf(*step);
  }
  Post([this, step = std::move(step), stays, done = std::move(done),
        visit = Visit{.places = std::move(places), .after = std::move(after)}](
           const absl::Status& opened) mutable {
    visit.opened = opened;
    visit.places.pinned = static_cast<char*>(pinned_.get());
    visit.reads = visit.writes = {{pinned_.get(), Routine::kPinnedBytes}};
    visit.writes.push_back({visit.places.scratch, step->workspace_bytes});
    for (const View& input : step->views) visit.reads.push_back({input.data, input.bytes()});

    visit.outcome.start = Clock::now();
    const bool has_answers = Launch(*step, visit, /*is_staged=*/false);
    visit.outcome.end = Clock::now();
    if (stays) End(*step, has_answers);
    if (stays) Stay(visit);
    visit.after.clear();
    // The memory is given back first, if it can be, so that a caller who has an answer finds it so.
    actor_.Post(
        [outcome = std::move(visit.outcome), done = std::move(done)]() mutable { done(outcome); });
    if (!stays) End(*step, has_answers);
  });
}

void ReplayLane::Stay(Visit& visit) {
  constexpr std::chrono::milliseconds kLongestStay{50};
  visit_ = &visit;
  for (Clock::time_point now = Clock::now();
       sign_ != 0 && visit.outcome.failures.empty() && now < visit.outcome.start + kLongestStay;
       now = Clock::now()) {
    if (!SpinAheadOfCallers([this] { return guests_.HasMail(); }, kBriefSpinTime))
      guests_.Wait(now + kBriefSpinTime);
    if (!guests_.RunPending()) break;
  }
  Shut();
  guests_.RunPending();
}

bool ReplayLane::Shut() {
  const std::scoped_lock lock(door_mutex_);
  return sign_.exchange(0) != 0;
}

void ReplayLane::Recall() {
  if (sign_ != 0 && Shut()) guests_.Post([] {});
}

std::optional<int> ReplayLane::QueueFor(size_t sign) const {
  constexpr int kMostPending = 8;
  const int pending = pending_.load(std::memory_order_relaxed);
  return sign_.load(std::memory_order_relaxed) == sign && pending < kMostPending
             ? std::optional(pending)
             : std::nullopt;
}

bool ReplayLane::TryAdding(StepPtr& step) {
  constexpr size_t kMostStagedByGuest = size_t{64} << 10;  // It holds the door meanwhile.
  const Routine& routine = *step->routine->routine;
  const size_t scratch_bytes = routine.scratch_bytes();
  const auto lock = LockSoon(door_mutex_);
  if (sign_ == 0 || scratch_bytes == 0 || scratch_bytes > scratch_bytes_ ||
      !std::ranges::equal(step->inputs, inputs_, {}, ValueOf))
    return false;
  // An idle lane is not using its pinned memory, and the cells are in this core's cache.
  const bool is_staged =
      pending_++ == 0 && pinned_ != nullptr && routine.staged_bytes() <= kMostStagedByGuest;
  if (is_staged) routine.Stage(*step->routine, static_cast<char*>(pinned_.get()));
  guests_.Post([this, is_staged, step = std::move(step)] {
    if (step->job->cancellation() != nullptr) return End(*step, /*has_answers=*/false);
    meter_.NoteFirstLaunch(*step->job);
    End(*step, Launch(*step, *visit_, is_staged));
  });
  return true;
}

bool ReplayLane::Launch(const Step& step, Visit& visit, bool is_staged) {
  const Clock::time_point start = Clock::now();
  const std::shared_ptr<Routine>& routine = step.routine->routine;
  const TraceRange range(routine->name().c_str());
  const Stream::Script* script = nullptr;
  absl::Status status = visit.opened;
  if (status.ok()) {
    if (!is_staged) routine->Stage(*step.routine, visit.places.pinned);
    script = recordings_->For(routine, visit.places);
    absl::Status ran;  // The body may run on another thread, and writes these two.
    std::atomic<bool> has_failed = false;
    status = WaitForAll(*stream_, visit.after);
    if (status.ok()) {
      visit.after.clear();
      status = stream_->Launch(visit.reads, visit.writes, [&](const StreamContext& context) {
        ran = CatchExceptions([&] {
          return script != nullptr ? (*script)(context) : routine->Run(context, visit.places);
        });
        if (!ran.ok()) has_failed = true;
      });
    }
    const bool has_arrived =
        status.ok() && !has_failed && stream_->AwaitFlag(Routine::ArrivalFlag(visit.places.pinned));
    if (!has_arrived) visit.outcome.health.Update(Synchronize(*stream_));
    status.Update(visit.outcome.health);
    status.Update(ran);
  }
  if (!status.ok()) visit.outcome.failures.emplace_back(step.job, status);

  const std::scoped_lock lock(tallies_mutex_);
  RoutineTally& tally = tallies_[{routine.get(), step.job->label()}];
  if (tally.runs++ == 0) tally.routine = routine;
  tally.replays += script != nullptr ? 1 : 0;
  tally.seconds += Seconds(Clock::now() - start);
  return status.ok();
}

void ReplayLane::End(const Step& step, bool has_answers) {
  const Routine& routine = *step.routine->routine;
  for (size_t i = 0; has_answers && i < routine.results(); ++i)
    step.job->Answer(i, routine.Answer(i, static_cast<const char*>(pinned_.get())));
  --pending_;
}

void ReplayLane::Report() {
  const std::scoped_lock lock(tallies_mutex_);
  meter_.NoteRoutines(tallies_);
  tallies_.clear();
}

}  // namespace weir
