#include "runtime/replay_lanes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/hash/hash.h"
#include "async/parallel.h"
#include "async/wait_policy.h"
#include "async/worker.h"
#include "base/lru.h"
#include "base/sightings.h"
#include "base/status.h"
#include "base/trace.h"

namespace weir {
namespace {

constexpr size_t kUrgentLanes = 2;
constexpr size_t kLowLanes = 1;

// A routine's launches at given places, recorded when those come up for the second time.
class Recordings {
 public:
  // Null if the routine is to be launched directly.
  const Stream::Script* For(const std::shared_ptr<Routine>& routine, const Routine::Places& places,
                            Stream& stream) {
    credit_ = std::min(credit_ + 1, kMostCredit);
    const Address address = {routine.get(), places};
    if (const Stream::Script* found = scripts_.Find(address)) return found;
    if (credit_ < kCost || !sighted_.Sight(absl::HashOf(address))) return nullptr;
    credit_ -= kCost;
    const TraceRange range("Capture");
    // The script keeps the routine, and so its address, from being reused.
    absl::StatusOr<Stream::Script> script = stream.Capture(
        [routine, places](const StreamContext& context) { return routine->Run(context, places); });
    if (!script.ok()) return nullptr;
    scripts_.Add(address, *std::move(script), routine->size());
    return scripts_.Find(address);
  }

 private:
  using Address = std::pair<const Routine*, Routine::Places>;

  // Recording takes as long as many runs. So places that seldom return cost only a little more.
  static constexpr int kCost = 16;
  static constexpr int kMostCredit = 256 * kCost;

  Lru<Address, Stream::Script> scripts_{/*most_items=*/512, /*most_weight=*/1 << 17};
  Sightings sighted_{1 << 12};
  int credit_ = kMostCredit;
};

}  // namespace

class ReplayLanes::Lane {
 public:
  Lane(Device& device, Mailbox& actor, int line, size_t index)
      : device_(device),
        actor_(actor),
        line_(line),
        is_urgent_(index < kUrgentLanes),
        name_(is_urgent_ ? absl::StrCat("urgent-lane", index)
                         : absl::StrCat("lane", index - kUrgentLanes)) {}

  ~Lane() {
    if (worker_.has_value()) worker_->Post([this] { recordings_.reset(); });
  }

  int line() const { return line_; }
  const std::string& name() const { return name_; }
  bool& is_taken() { return is_taken_; }

  // Calls `job` with the status of opening the lane: on its thread, unless that cannot be started.
  void Post(absl::AnyInvocable<void(absl::Status)> job) {
    const absl::Status started = CatchExceptions([&] {
      if (!worker_.has_value()) worker_.emplace("weir-" + name_, kBriefSpinTime);
      return absl::OkStatus();
    });
    if (!started.ok()) return job(Annotate(started, "starting a thread"));
    worker_->Post([this, job = std::move(job)]() mutable {
      const RefuseWaits policy;
      job(Open());
    });
  }

  void Run(const absl::Status& opened, StepPtr step, Routine::Places places, Events after,
           Done done) {
    Outcome outcome = {.status = opened, .start = Clock::now()};
    const std::shared_ptr<Routine> routine = step->routine->routine;
    const JobPtr job = step->job;
    places.pinned = static_cast<char*>(pinned_.get());
    if (opened.ok()) Launch(*step, places, std::exchange(after, {}), outcome);
    outcome.end = Clock::now();
    const bool has_answers = outcome.status.ok();
    actor_.Post([step = std::move(step), outcome = std::move(outcome),
                 done = std::move(done)]() mutable { done(outcome); });
    for (size_t i = 0; has_answers && i < routine->results(); ++i)
      job->Answer(i, routine->Answer(i, places.pinned));
  }

 private:
  absl::Status Open() {
    if (recordings_ != nullptr) return absl::OkStatus();
    device_.AdoptThread();
    WEIR_ASSIGN_OR_RETURN(pinned_, device_.AllocateHost(Routine::kPinnedBytes));
    WEIR_ASSIGN_OR_RETURN(
        stream_, device_.CreateStream({name_, StreamOptions::Libraries::kBlas, is_urgent_}));
    recordings_ = std::make_unique<Recordings>();
    return absl::OkStatus();
  }

  void Launch(const Step& step, const Routine::Places& places, const Events& after,
              Outcome& outcome) {
    const RoutineCall& call = *step.routine;
    const TraceRange range(call.routine->name().c_str());
    call.routine->Stage(call.staged, places.pinned);
    const Stream::Script* const script = recordings_->For(call.routine, places, *stream_);
    outcome.was_replayed = script != nullptr;

    absl::InlinedVector<Region, 8> reads = {{places.pinned, Routine::kPinnedBytes}};
    for (const View& input : step.views) reads.push_back({input.data, input.bytes()});
    absl::Status ran;
    outcome.status = WaitForAll(*stream_, after);
    if (outcome.status.ok()) {
      outcome.status = stream_->Launch(
          reads, {reads[0], {places.scratch, step.workspace_bytes}},
          [&](const StreamContext& context) {
            ran = CatchExceptions([&] {
              return script != nullptr ? (*script)(context) : call.routine->Run(context, places);
            });
          });
    }
    // Polling memory takes none of the driver's locks, which the other lanes need to launch.
    const bool has_arrived =
        stream_->context().stream != nullptr && outcome.status.ok() && ran.ok() &&
        SpinAheadOfCallers([&] { return Routine::HasArrived(places.pinned); }, kSpinTime);
    if (!has_arrived) outcome.health = Synchronize(*stream_);
    outcome.status.Update(outcome.health);
    outcome.status.Update(ran);
  }

  Device& device_;
  Mailbox& actor_;
  const int line_;
  const bool is_urgent_;
  const std::string name_;
  bool is_taken_ = false;  // The actor's.

  // The thread's.
  std::shared_ptr<void> pinned_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Recordings> recordings_;
  std::optional<Worker> worker_;
};

ReplayLanes::ReplayLanes(Device& device, Mailbox& actor, Timelines& timelines) {
  const size_t count = kUrgentLanes + std::clamp(CoreCount() / 2, 2, 8) + kLowLanes;
  while (lanes_.size() < count)
    lanes_.push_back(std::make_unique<Lane>(device, actor, timelines.AddStream(), lanes_.size()));
}

ReplayLanes::~ReplayLanes() = default;

// The first that is free has the most recordings, and is the likeliest to be awake.
size_t ReplayLanes::FirstFree(Priority priority) const {
  const size_t bounds[] = {lanes_.size(), lanes_.size() - kLowLanes, kUrgentLanes, 0};
  const auto level = static_cast<size_t>(priority);
  for (size_t i = bounds[level + 1]; i < bounds[level]; ++i) {
    if (!lanes_[i]->is_taken()) return i;
  }
  return lanes_.size();
}

size_t ReplayLanes::Take(Priority priority) {
  const size_t lane = FirstFree(priority);
  lanes_[lane]->is_taken() = true;
  return lane;
}

void ReplayLanes::Give(size_t lane) { lanes_[lane]->is_taken() = false; }
int ReplayLanes::line(size_t lane) const { return lanes_[lane]->line(); }
const std::string& ReplayLanes::name(size_t lane) const { return lanes_[lane]->name(); }

void ReplayLanes::Run(size_t lane, StepPtr step, Routine::Places places, Events after, Done done) {
  lanes_[lane]->Post([&self = *lanes_[lane], step = std::move(step), places = std::move(places),
                      after = std::move(after),
                      done = std::move(done)](const absl::Status& opened) mutable {
    self.Run(opened, std::move(step), std::move(places), std::move(after), std::move(done));
  });
}

std::vector<Future<void>> ReplayLanes::OpenAll() {
  std::vector<Future<void>> opened;
  for (const std::unique_ptr<Lane>& lane : lanes_) {
    auto [promise, future] = Promise<void>::Create();
    lane->Post([promise = std::move(promise)](absl::Status status) mutable {
      promise.Set(std::move(status));
    });
    opened.push_back(std::move(future));
  }
  return opened;
}

}  // namespace weir
