#include "runtime/actor/compute_streams.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace weir {

absl::StatusOr<ComputeStreams> ComputeStreams::Create(Device& device, Timelines& timelines,
                                                      int count, size_t slot_bytes) {
  struct Class {
    Priority priority;
    const char* name;
    int streams;
    size_t seats;
  };
  // CUDA makes a launch wait once about a thousand are queued, and a solver takes a dozen. Little
  // is launched at low priority, since a step cannot be promoted once it has been.
  const Class classes[] = {{Priority::kNormal, "compute", count, 64},
                           {Priority::kHigh, "urgent", 2, 16},
                           {Priority::kLow, "low", 1, 4}};
  ComputeStreams streams(timelines);
  streams.slot_bytes_ = std::max(slot_bytes, BatchSpec::kMostMembers * sizeof(Verdict));
  for (const auto& [priority, prefix, stream_count, seats] : classes) {
    WEIR_ASSIGN_OR_RETURN(streams.slots_.emplace_back(),
                          device.AllocateHost(seats * streams.slot_bytes_));
    for (size_t i = 0; i < seats; ++i) {
      streams.free_slots_[static_cast<int>(priority)].push_back(
          static_cast<char*>(streams.slots_.back().get()) + i * streams.slot_bytes_);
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

ComputeStreams::Seat ComputeStreams::Take(const Step& step) {
  std::optional<int> index;
  for (size_t i = 0; i < step.inputs.size() && !index.has_value(); ++i) {
    index = StreamEndingWith(*step.inputs[i].value, step.priority);
  }
  if (!index.has_value()) {
    const auto load = [&](const Queue& queue) {
      return std::pair(queue.priority != step.priority, queue.seated);
    };
    index = std::ranges::min_element(queues_, {}, load) - queues_.begin();
  }
  Queue& queue = queues_[*index];
  ++queue.seated;
  std::vector<void*>& free = free_slots_[static_cast<int>(step.priority)];
  void* const slot = free.back();
  free.pop_back();
  return {*index, queue.line, queue.stream.get(), slot};
}

void ComputeStreams::Give(const Seat& seat) {
  Queue& queue = queues_[seat.index];
  --queue.seated;
  free_slots_[static_cast<int>(queue.priority)].push_back(seat.slot);
}

}  // namespace weir
