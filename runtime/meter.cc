#include "runtime/meter.h"

#include <utility>

namespace weir {
namespace {

WorkStats& EntryFor(absl::flat_hash_map<std::string, WorkStats>& all, const std::string& name) {
  constexpr size_t kMostNames = 1024;
  if (const auto found = all.find(name); found != all.end()) return found->second;
  return all.size() < kMostNames ? all[name] : all["(other)"];
}

size_t BytesOf(const Step& step) {
  size_t bytes = 0;
  for (const StepInput& input : step.inputs) bytes += input.shape.bytes();
  for (const StepOutput& output : step.outputs) bytes += output.shape.bytes();
  return bytes;
}

}  // namespace

void Meter::Add(const Job& job, const std::string& name, const WorkStats& work) {
  Accumulate(EntryFor(operators_, name), work);
  Accumulate(EntryFor(labels_, job.label()), work);
}

void Meter::NoteLaunch(const Step& step, int64_t allocations) {
  Job& job = *step.job;
  if (!std::exchange(job.work().has_launched, true))
    queue_latency_.Add(Clock::now() - job.arrival());
  if (step.kernel != nullptr)
    Add(job, NameOf(step), {.steps = 1, .bytes = BytesOf(step), .allocations = allocations});
  if (!step.routine.has_value()) return;
  ++routines_;
  for (const Routine::Part& part : step.routine->routine->parts()) {
    Add(job, part.name,
        {.steps = part.steps, .bytes = part.bytes, .allocations = std::exchange(allocations, 0)});
  }
}

void Meter::NoteEnd(const Step& step, double seconds) {
  if (step.kernel != nullptr) Add(*step.job, NameOf(step), {.seconds = seconds});
  if (!step.routine.has_value()) return;
  for (const Routine::Part& part : step.routine->routine->parts())
    Add(*step.job, part.name, {.seconds = seconds * part.share});
}

void Meter::StartTrace(size_t most_events, std::shared_ptr<Event> origin) {
  tracer_.Start(most_events);
  origin_ = std::move(origin);
  origin_time_ = Clock::now();
}

void Meter::TraceSpan(const Step& step, std::string track, Clock::time_point start,
                      Clock::time_point end) {
  tracer_.Add(
      {std::move(track), NameOf(step), start, end, BytesOf(step), step.request, step.job->label()});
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
}

}  // namespace weir
