#include "runtime/actor/meter.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

WorkStats& EntryFor(absl::flat_hash_map<std::string, WorkStats>& all, const std::string& name) {
  if (const auto found = all.find(name); found != all.end()) return found->second;
  return all.size() < kMostNamesInStats ? all[name] : all["(other)"];
}

}  // namespace

void Meter::Add(const std::string& label, const std::string& name, const WorkStats& work) {
  Accumulate(EntryFor(operators_, name), work);
  Accumulate(EntryFor(labels_, label), work);
}

void Meter::NoteRoutines(const RoutineTallies& tallies) {
  for (const auto& [key, tally] : tallies) {
    routines_ += tally.calls;
    replays_ += tally.replays;
    for (const TimeShares::Part& part : tally.routine->shares().Parts()) {
      Add(key.second, part.name,
          {part.steps * tally.runs, part.share * tally.seconds, part.bytes * tally.runs});
    }
  }
}

void Meter::NoteFetch(size_t bytes, bool is_from_peer) {
  fetched_bytes_ += bytes;
  if (is_from_peer) peer_bytes_ += bytes;
}

void Meter::StartTrace(size_t most_events, std::shared_ptr<Event> origin) {
  tracer_.Start(most_events);
  origin_ = std::move(origin);
  origin_time_ = Clock::now();
}

void Meter::TraceSpan(const Step& step, const StepEnd& end) {
  const size_t calls = step.job->arrivals().size();
  tracer_.Add({std::string(end.track),
               calls > 1 ? absl::StrCat(step.name(), ", batch of ", calls) : step.name(), end.start,
               end.end, step.OperandBytes(), step.request, step.job->label(), calls});
}

Clock::time_point Meter::TimeOf(const Event& event, Clock::time_point otherwise) const {
  if (origin_ == nullptr || !origin_->Passed().value_or(false)) return otherwise;
  const absl::StatusOr<double> seconds = event.SecondsSince(*origin_);
  if (!seconds.ok()) return otherwise;
  return origin_time_ +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(*seconds));
}

void Meter::AddTo(RuntimeStats& stats) const {
  stats.operators.insert(operators_.begin(), operators_.end());
  stats.labels.insert(labels_.begin(), labels_.end());
  for (const auto& [name, work] : operators_) stats.steps += work.steps;
  stats.queue_latency = queue_latency_.Read();
  stats.routines = routines_;
  stats.replays = replays_;
  stats.fetched_bytes = fetched_bytes_;
  stats.peer_bytes = peer_bytes_;
}

}  // namespace weir
