#include "runtime/actor/replay_lanes.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "async/parallel.h"
#include "runtime/tuning.h"

namespace weir {

ReplayLanes::ReplayLanes(Device& device, Mailbox& actor, Timelines& timelines, Meter& meter,
                         bool may_capture) {
  const std::pair<const char*, int> classes[] = {
      {"low-lane", 1}, {"lane", NormalLanes(CoreCount())}, {"fast-lane", kUrgentLanes}};
  for (const auto& [prefix, count] : classes) {
    const bool is_urgent = bounds_.size() == kPriorities;
    for (int i = 0; i < count; ++i) {
      entries_.emplace_back(device, actor, meter,
                            ReplayLane::Options{absl::StrCat(prefix, i), is_urgent, may_capture},
                            timelines.AddStream());
    }
    bounds_.push_back(entries_.size());
  }
}

// The first that is free has the most recordings, and is the likeliest to be awake.
size_t ReplayLanes::FirstFree(Priority priority) const {
  size_t lane = BeginOf(priority);
  while (lane < EndOf(priority) && entries_[lane].is_taken) ++lane;
  return lane;
}

size_t ReplayLanes::Take(Priority priority) {
  const size_t lane = FirstFree(priority);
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

void ReplayLanes::RecallOne(Priority priority) {
  if (kept_leases_ == 0) return;
  const auto is_coming_back = [](const Entry& entry) {
    return !entry.keeps_lease || entry.is_recalled;
  };
  if (std::any_of(entries_.begin() + BeginOf(priority), entries_.begin() + EndOf(priority),
                  is_coming_back))
    return;
  Entry& last = entries_[EndOf(priority) - 1];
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
  const Priority priority = step->job->priority();
  const size_t inputs_hash = ReplayLane::HashOfInputs(*step);
  ReplayLane* best = nullptr;
  int shortest = 0;
  for (size_t i = BeginOf(priority); i < EndOf(priority) && (best == nullptr || shortest > 0);
       ++i) {
    const std::optional<int> queue = entries_[i].lane.QueueFor(inputs_hash);
    if (!queue.has_value() || (best != nullptr && *queue >= shortest)) continue;
    best = &entries_[i].lane;
    shortest = *queue;
  }
  return best != nullptr && (shortest == 0 || !has_free(priority)) && best->TryAdding(step);
}

}  // namespace weir
