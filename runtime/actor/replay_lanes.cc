#include "runtime/actor/replay_lanes.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "async/parallel.h"
#include "async/wait_policy.h"
#include "base/status.h"
#include "base/trace.h"
#include "kernels/dense/move.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

const Value* ValueOf(const StepInput& input) { return input.value.get(); }

const RoutineCall& CallOf(const Step& step) { return RoutineStep::From(step)->call(); }

absl::Status CheckWanted(const Job& job) {
  return job.cancellation() != nullptr ? *job.cancellation() : absl::OkStatus();
}

}  // namespace

// One lease, and what is done under it.
struct ReplayLane::LeasedRun {
  absl::Status opened;
  Routine::Places places;
  absl::InlinedVector<Region, 8> reads, writes;
  Events after;  // Until the stream has been made to wait for them.
  Outcome outcome;
};

ReplayLane::~ReplayLane() {
  if (worker_.has_value()) worker_->Post([this] { recordings_.reset(); });
}

size_t ReplayLane::HashOfInputs(const Step& step) {
  size_t inputs_hash = 0;
  for (const StepInput& input : step.inputs)
    inputs_hash = absl::HashOf(inputs_hash, ValueOf(input));
  return inputs_hash | 1;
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
      stream_, device_.CreateStream({name(), StreamOptions::Libraries::kBlas, options_.urgency}));

  recordings_ = std::make_unique<Recordings>(*stream_, options_.may_capture);
  return absl::OkStatus();
}

void ReplayLane::Run(StepPtr step, Routine::Places places, Events after, bool keeps_lease,
                     Done done) {
  ++pending_;
  if (keeps_lease) {
    const std::scoped_lock lock(handover_mutex_);
    inputs_.resize(step->inputs.size());
    std::ranges::transform(step->inputs, inputs_.begin(), ValueOf);
    scratch_bytes_ = places.scratch_bytes;
    inputs_hash_ = HashOfInputs(*step);
  }
  Post([this, step = std::move(step), keeps_lease, done = std::move(done),
        run = LeasedRun{.places = std::move(places), .after = std::move(after)}](
           const absl::Status& opened) mutable {
    run.opened = opened;
    run.places.pinned = static_cast<char*>(pinned_.get());
    run.reads = run.writes = {{pinned_.get(), Routine::kPinnedBytes}};
    run.writes.push_back({run.places.scratch, run.places.scratch_bytes});
    for (size_t i = 0; i < step->inputs.size(); ++i)
      run.reads.push_back({run.places.leased[i], step->inputs[i].shape.bytes()});

    run.outcome.start = Clock::now();
    const bool has_answers = Launch(*step, run, /*is_staged=*/false);
    run.outcome.end = Clock::now();
    if (keeps_lease) End(*step, has_answers);
    if (keeps_lease) ServeDirectCalls(run);
    run.after.clear();
    // The memory is given back first, if it can be, so that a caller who has an answer finds it so.
    actor_.Post(
        [outcome = std::move(run.outcome), done = std::move(done)]() mutable { done(outcome); });
    if (!keeps_lease) End(*step, has_answers);
  });
}

void ReplayLane::ServeDirectCalls(LeasedRun& run) {
  run_ = &run;
  for (Clock::time_point now = Clock::now(); inputs_hash_ != 0 && run.outcome.failures.empty() &&
                                             now < run.outcome.start + kLongestKeptLease;
       now = Clock::now()) {
    if (!SpinAheadOfCallers([this] { return direct_calls_.HasMail(); }, kBriefSpinTime))
      direct_calls_.Wait(now + kBriefSpinTime);
    if (!direct_calls_.RunPending()) break;
  }
  StopTakingCalls();
  direct_calls_.RunPending();
}

bool ReplayLane::StopTakingCalls() {
  const std::scoped_lock lock(handover_mutex_);
  return inputs_hash_.exchange(0) != 0;
}

void ReplayLane::Recall() {
  if (inputs_hash_ != 0 && StopTakingCalls()) direct_calls_.Post([] {});
}

std::optional<int> ReplayLane::QueueFor(size_t inputs_hash) const {
  const int pending = pending_.load(std::memory_order_relaxed);
  return inputs_hash_.load(std::memory_order_relaxed) == inputs_hash && pending < kMostPendingOnLane
             ? std::optional(pending)
             : std::nullopt;
}

bool ReplayLane::TryAdding(StepPtr& step, int most_ahead) {
  const Routine& routine = *CallOf(*step).routine;
  const size_t scratch_bytes = routine.scratch_bytes();
  // The kept lease covers them. If the lane let go of them, the caller's next request would have to
  // fetch each one's counts back from that core.
  StepInputs inputs;
  const auto lock = LockSoon(handover_mutex_);
  if (inputs_hash_ == 0 || pending_ > most_ahead || scratch_bytes == 0 ||
      scratch_bytes > scratch_bytes_ || !std::ranges::equal(step->inputs, inputs_, {}, ValueOf))
    return false;
  // An idle lane is not using its pinned memory, and the cells are in this core's cache.
  const bool is_staged =
      pending_++ == 0 && pinned_ != nullptr && routine.staged_bytes() <= kMostStagedByCaller;
  if (is_staged) routine.Stage(CallOf(*step), static_cast<char*>(pinned_.get()));
  inputs.swap(step->inputs);
  direct_calls_.Post([this, is_staged, step = std::move(step)] {
    if (step->job->cancellation() != nullptr) return End(*step, /*has_answers=*/false);
    meter_.NoteFirstLaunch(*step->job);
    End(*step, Launch(*step, *run_, is_staged));
  });
  return true;
}

bool ReplayLane::Launch(const Step& step, LeasedRun& run, bool is_staged) {
  const Clock::time_point start = Clock::now();
  const std::shared_ptr<Routine>& routine = CallOf(step).routine;
  const TraceRange range(routine->name().c_str());
  const Stream::Script* script = nullptr;
  absl::Status status = run.opened;
  if (status.ok()) {
    if (!is_staged) routine->Stage(CallOf(step), run.places.pinned);
    script = recordings_->For(routine, run.places);
    const bool is_timed = script == nullptr && routine->TakeTimedRun();
    const Stream::Script timed = is_timed ? recordings_->Timed(*routine, run.places) : nullptr;
    absl::Status ran;  // The body may run on another thread, and writes these two.
    std::atomic<bool> has_failed = false;
    status = WaitForAll(*stream_, run.after);
    if (status.ok()) {
      run.after.clear();
      status = stream_->Launch(run.reads, run.writes, [&](const StreamContext& context) {
        ran = CatchExceptions([&] {
          if (!CallOf(step).tasks.empty() && step.job->must_clear())
            WEIR_RETURN_IF_ERROR(ZeroBytes(context, run.places.scratch, routine->scratch_bytes()));
          if (script != nullptr) return (*script)(context);
          if (timed != nullptr) return timed(context);
          return routine->Run(context, run.places,
                              {is_timed, [&] { return CheckWanted(*step.job); }});
        });
        if (!ran.ok()) has_failed = true;
      });
    }
    const bool has_arrived =
        status.ok() && !has_failed && stream_->AwaitFlag(Routine::ArrivalFlag(run.places.pinned));
    if (!has_arrived) run.outcome.health.Update(Synchronize(*stream_));
    status.Update(run.outcome.health);
    status.Update(ran);
    if (status.ok() && is_timed) routine->NoteTimedRun(run.places.pinned);
  }
  if (!status.ok()) run.outcome.failures.emplace_back(step.job, status);

  const std::scoped_lock lock(tallies_mutex_);
  RoutineTally& tally = tallies_[{routine.get(), step.job->label()}];
  if (tally.runs++ == 0) tally.routine = routine;
  const int64_t calls = std::ssize(step.job->arrivals());
  tally.calls += calls;
  tally.replays += script != nullptr ? calls : 0;
  tally.seconds += Seconds(Clock::now() - start);
  return status.ok();
}

// An answer is often followed at once by the next request, which should find this lane free.
void ReplayLane::End(const Step& step, bool has_answers) {
  const Routine& routine = *CallOf(step).routine;
  absl::InlinedVector<Result<HostMatrix>, 2> answers;
  for (size_t i = 0; has_answers && i < routine.results(); ++i)
    answers.push_back(routine.Answer(i, static_cast<const char*>(pinned_.get())));
  const bool is_soon_free = step.job->arrivals().size() <= kMostCallsAnsweredSoon;
  if (is_soon_free) --pending_;
  for (size_t i = 0; i < answers.size(); ++i) step.job->Answer(i, std::move(answers[i]));
  if (!is_soon_free) --pending_;
}

void ReplayLane::Report() {
  const std::scoped_lock lock(tallies_mutex_);
  meter_.NoteRoutines(tallies_);
  tallies_.clear();
}

ReplayLanes::ReplayLanes(Device& device, Mailbox& actor, Timelines& timelines, Meter& meter,
                         bool may_capture) {
  using Urgency = StreamOptions::Urgency;
  // By Kind::index().
  const std::tuple<const char*, int, Urgency> classes[] = {
      {"low-lane", 1, Urgency::kPlain},
      {"low-long", 1, Urgency::kPlain},
      {"lane", NormalLanes(CoreCount()), Urgency::kShort},
      {"long", kLongLanes, Urgency::kPlain},
      {"fast-lane", kUrgentLanes, Urgency::kUrgent},
      {"fast-long", 1, Urgency::kUrgent}};
  for (const auto& [prefix, count, urgency] : classes) {
    for (int i = 0; i < count; ++i) {
      entries_.emplace_back(device, actor, meter,
                            ReplayLane::Options{absl::StrCat(prefix, i), urgency, may_capture},
                            timelines.AddStream());
    }
    bounds_.push_back(entries_.size());
  }
}

// The first that is free has the most recordings, and is the likeliest to be awake.
size_t ReplayLanes::FirstFree(Kind kind) const {
  size_t lane = BeginOf(kind);
  while (lane < EndOf(kind) && entries_[lane].is_taken) ++lane;
  return lane;
}

size_t ReplayLanes::ScratchFor(const Step& step, size_t needed, size_t budget) {
  if (needed > MostSharedScratch(budget)) return needed;
  const size_t inputs_hash = ReplayLane::HashOfInputs(step);
  RecentScratch& recent = recent_scratch_[inputs_hash / 2 % recent_scratch_.size()];
  const Clock::time_point now = Clock::now();
  if (recent.inputs_hash != inputs_hash || recent.bytes <= needed ||
      now > recent.needed_at + kScratchMemory)
    recent = {inputs_hash, needed, now};
  return recent.bytes;
}

size_t ReplayLanes::Take(Kind kind) {
  const size_t lane = FirstFree(kind);
  entries_[lane].is_taken = true;
  return lane;
}

void ReplayLanes::Give(size_t lane) {
  Entry& entry = entries_[lane];
  entry.lane.Report();
  if (std::exchange(entry.keeps_lease, false)) --kept_leases_;
  entry.is_taken = entry.is_recalled = false;
}

void ReplayLanes::Run(StepPtr step, Routine::Places places, Events after, bool may_keep_lease,
                      ReplayLane::Done done) {
  Entry& entry = entries_[step->lane];
  const size_t inputs_hash = ReplayLane::HashOfInputs(*step);
  entry.keeps_lease = std::exchange(entry.last_inputs_hash, inputs_hash) == inputs_hash &&
                      may_keep_lease && may_keep_leases_;
  if (entry.keeps_lease) ++kept_leases_;
  entry.lane.Run(std::move(step), std::move(places), std::move(after), entry.keeps_lease,
                 std::move(done));
}

void ReplayLanes::LetKeepLeases(bool may_keep) {
  may_keep_leases_ = may_keep;
  if (!may_keep) RecallAll();
}

void ReplayLanes::RecallAll() {
  for (size_t i = 0; kept_leases_ > 0 && i < entries_.size(); ++i) entries_[i].lane.Recall();
}

void ReplayLanes::RecallOne(Kind kind) {
  if (kept_leases_ == 0) return;
  const auto is_coming_back = [](const Entry& entry) {
    return !entry.keeps_lease || entry.is_recalled;
  };
  if (std::any_of(entries_.begin() + BeginOf(kind), entries_.begin() + EndOf(kind), is_coming_back))
    return;
  Entry& last = entries_[EndOf(kind) - 1];
  last.is_recalled = true;
  last.lane.Recall();
}

std::vector<Future<void>> ReplayLanes::OpenAll() {
  std::vector<Future<void>> opened;
  opened.reserve(entries_.size());
  for (Entry& entry : entries_) opened.push_back(entry.lane.Open());
  return opened;
}

void ReplayLanes::Report() {
  for (Entry& entry : entries_) entry.lane.Report();
}

bool ReplayLanes::TryHandingOver(StepPtr& step) {
  const Kind kind = {step->job->priority(), CallOf(*step).routine->is_short()};
  const size_t inputs_hash = ReplayLane::HashOfInputs(*step);
  ReplayLane* best = nullptr;
  int shortest = 0;
  for (size_t i = BeginOf(kind); i < EndOf(kind) && (best == nullptr || shortest > 0); ++i) {
    const std::optional<int> queue = entries_[i].lane.QueueFor(inputs_hash);
    if (!queue.has_value() || (best != nullptr && *queue >= shortest)) continue;
    best = &entries_[i].lane;
    shortest = *queue;
  }
  // A direct call does not wait for its tenant's turn, so long ones must not queue up. A short one
  // that has just lost an idle lane to another caller is still quicker there than by the actor.
  const bool may_queue = kind.is_short && (shortest == 0 || !has_free(kind));
  return best != nullptr && best->TryAdding(step, may_queue ? kMostPendingOnLane - 1 : 0);
}

}  // namespace weir
