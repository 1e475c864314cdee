#include "runtime/actor/compute_streams.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "kernels/kernel.h"
#include "runtime/tuning.h"

namespace weir {

absl::StatusOr<ComputeStreams> ComputeStreams::Create(Device& device, Timelines& timelines,
                                                      int count, size_t pinned_bytes) {
  struct Class {
    Priority priority;
    const char* name;
    int streams;
    size_t slots;
  };
  const Class classes[] = {{Priority::kNormal, "compute", count, kNormalStreamSlots},
                           {Priority::kHigh, "urgent", kUrgentStreams, kUrgentStreamSlots},
                           {Priority::kLow, "low", 1, kLowStreamSlots}};
  ComputeStreams streams(timelines);
  streams.pinned_bytes_ = std::max(pinned_bytes, BatchSpec::kMostMembers * sizeof(Verdict));
  for (const auto& [priority, prefix, stream_count, slots] : classes) {
    WEIR_ASSIGN_OR_RETURN(streams.pinned_.emplace_back(),
                          device.AllocateHost(slots * streams.pinned_bytes_));
    for (size_t i = 0; i < slots; ++i) {
      streams.free_slots_[static_cast<int>(priority)].push_back(
          static_cast<char*>(streams.pinned_.back().get()) + i * streams.pinned_bytes_);
    }
    for (int i = 0; i < stream_count; ++i) {
      const std::string name = absl::StrCat(prefix, i);
      WEIR_ASSIGN_OR_RETURN(
          std::unique_ptr<Stream> stream,
          device.CreateStream({name, StreamOptions::Libraries::kAll, priority == Priority::kHigh}));
      streams.queues_.push_back({name, std::move(stream), priority, timelines.AddStream()});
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

StreamSlot ComputeStreams::Take(Priority priority, std::optional<int> followed) {
  if (!followed.has_value()) {
    const auto load = [&](const Queue& queue) {
      return std::pair(queue.priority != priority, queue.taken);
    };
    followed = std::ranges::min_element(queues_, {}, load) - queues_.begin();
  }
  Queue& queue = queues_[*followed];
  ++queue.taken;
  std::vector<void*>& free = free_slots_[static_cast<int>(priority)];
  void* const pinned = free.back();
  free.pop_back();
  return {*followed, queue.line, queue.stream.get(), pinned};
}

void ComputeStreams::Give(const StreamSlot& slot) {
  Queue& queue = queues_[slot.index];
  --queue.taken;
  free_slots_[static_cast<int>(queue.priority)].push_back(slot.pinned);
}

std::pair<Stream*, int> ComputeStreams::FetchStream(Device& device) {
  if (fetches_.stream == nullptr) {
    fetches_.stream = device.CreateStream({.name = "fetch"}).value_or(nullptr);
    if (fetches_.stream != nullptr) fetches_.line = timelines_.AddStream();
  }
  return {fetches_.stream.get(), fetches_.line};
}

}  // namespace weir
