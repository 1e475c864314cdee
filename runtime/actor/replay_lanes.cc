#include "runtime/actor/replay_lanes.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "async/parallel.h"

namespace weir {

ReplayLanes::ReplayLanes(Device& device, Mailbox& actor, Timelines& timelines, Meter& meter,
                         bool may_capture) {
  const std::pair<const char*, int> classes[] = {
      {"low-lane", 1}, {"lane", std::clamp(CoreCount() / 2, 2, 8)}, {"fast-lane", 2}};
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
  if (std::exchange(entry.is_staying, false)) --staying_;
  entry.is_taken = entry.is_recalled = false;
}

void ReplayLanes::Run(size_t lane, StepPtr step, Routine::Places places, Events after,
                      bool may_stay, ReplayLane::Done done) {
  Entry& entry = entries_[lane];
  const size_t sign = ReplayLane::SignOf(*step);
  entry.is_staying = std::exchange(entry.last_sign, sign) == sign && may_stay;
  if (entry.is_staying) ++staying_;
  entry.lane.Run(std::move(step), std::move(places), std::move(after), entry.is_staying,
                 std::move(done));
}

void ReplayLanes::RecallAll() {
  for (size_t i = 0; staying_ > 0 && i < entries_.size(); ++i) entries_[i].lane.Recall();
}

void ReplayLanes::RecallOne(Priority priority) {
  if (staying_ == 0) return;
  const auto is_coming_back = [](const Entry& entry) {
    return !entry.is_staying || entry.is_recalled;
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
  const size_t sign = ReplayLane::SignOf(*step);
  ReplayLane* best = nullptr;
  int shortest = 0;
  for (size_t i = BeginOf(priority); i < EndOf(priority) && (best == nullptr || shortest > 0);
       ++i) {
    const std::optional<int> queue = entries_[i].lane.QueueFor(sign);
    if (!queue.has_value() || (best != nullptr && *queue >= shortest)) continue;
    best = &entries_[i].lane;
    shortest = *queue;
  }
  return best != nullptr && (shortest == 0 || !has_free(priority)) && best->TryAdding(step);
}

}  // namespace weir
