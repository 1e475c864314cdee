#include "runtime/actor/compute_streams.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "kernels/kernel.h"
#include "runtime/tuning.h"

namespace weir {

absl::StatusOr<ComputeStreams> ComputeStreams::Create(Device& device, Timelines& timelines,
                                                      int count, size_t pinned_bytes) {
  using Urgency = StreamOptions::Urgency;
  struct Class {
    Priority priority;
    Urgency urgency;
    const char* name;
    int streams;
    size_t slots;
  };
  const Class classes[] = {
      {Priority::kNormal, Urgency::kPlain, "compute", count, kNormalStreamSlots},
      {Priority::kNormal, Urgency::kShort, "short", 1, kShortStreamSlots},
      {Priority::kHigh, Urgency::kUrgent, "urgent", kUrgentStreams, kUrgentStreamSlots},
      {Priority::kLow, Urgency::kPlain, "low", 1, kLowStreamSlots}};
  ComputeStreams streams(timelines);
  streams.pinned_bytes_ = std::max(pinned_bytes, BatchSpec::kMostMembers * sizeof(Verdict));
  for (const auto& [priority, urgency, prefix, stream_count, slots] : classes) {
    const int group = urgency == Urgency::kShort ? kShortGroup : static_cast<int>(priority);
    streams.groups_[group].streams = stream_count;
    WEIR_ASSIGN_OR_RETURN(streams.pinned_.emplace_back(),
                          device.AllocateHost(slots * streams.pinned_bytes_));
    for (size_t i = 0; i < slots; ++i) {
      streams.groups_[group].free_slots.push_back(static_cast<char*>(streams.pinned_.back().get()) +
                                                  i * streams.pinned_bytes_);
    }
    for (int i = 0; i < stream_count; ++i) {
      const std::string name = absl::StrCat(prefix, i);
      WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream,
                            device.CreateStream({name, StreamOptions::Libraries::kAll, urgency}));
      streams.queues_.push_back({name, std::move(stream), priority, group, timelines.AddStream()});
    }
  }
  return streams;
}

std::optional<int> ComputeStreams::StreamEndingWith(const Value& value, Priority priority) const {
  const Ticket written = value.written();
  if (timelines_.Passed(written) || !timelines_.IsLatest(written)) return std::nullopt;
  const auto queue = std::ranges::find(queues_, written.stream, &Queue::line);
  if (queue == queues_.end() || queue->priority != priority) return std::nullopt;
  return queue - queues_.begin();
}

int ComputeStreams::GroupFor(Priority priority, bool is_short) const {
  const int own = static_cast<int>(priority);
  const bool passes = is_short && priority == Priority::kNormal && groups_[own].long_steps > 0 &&
                      !groups_[kShortGroup].free_slots.empty();
  return passes ? kShortGroup : own;
}

bool ComputeStreams::has_slot(Priority priority, bool is_short) const {
  const Group& group = groups_[GroupFor(priority, is_short)];
  return !group.free_slots.empty() &&
         (group.seconds < kMostSecondsAhead || group.steps <= group.streams);
}

StreamSlot ComputeStreams::Take(Priority priority, bool is_short, double seconds,
                                std::optional<int> followed) {
  const int chosen = GroupFor(priority, is_short);
  if (!followed.has_value() || queues_[*followed].group != chosen) {
    const auto load = [&](const Queue& queue) {
      return std::pair(queue.group != chosen, queue.taken);
    };
    followed = std::ranges::min_element(queues_, {}, load) - queues_.begin();
  }
  Queue& queue = queues_[*followed];
  Group& group = groups_[chosen];
  ++queue.taken;
  ++group.steps;
  group.long_steps += is_short ? 0 : 1;
  group.seconds += seconds;
  void* const pinned = group.free_slots.back();
  group.free_slots.pop_back();
  return {*followed, queue.line, queue.stream.get(), pinned, seconds, !is_short};
}

void ComputeStreams::Give(const StreamSlot& slot) {
  Queue& queue = queues_[slot.index];
  Group& group = groups_[queue.group];
  --queue.taken;
  group.long_steps -= slot.is_long ? 1 : 0;
  group.seconds = --group.steps > 0 ? group.seconds - slot.seconds : 0;
  group.free_slots.push_back(slot.pinned);
}

std::pair<Stream*, int> ComputeStreams::FetchStream(Device& device) {
  if (fetches_.stream == nullptr) {
    fetches_.stream = device.CreateStream({.name = "fetch"}).value_or(nullptr);
    if (fetches_.stream != nullptr) fetches_.line = timelines_.AddStream();
  }
  return {fetches_.stream.get(), fetches_.line};
}

}  // namespace weir
