#include "runtime/compute_streams.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace weir {

absl::StatusOr<ComputeStreams> ComputeStreams::Create(Device& device, Timelines& timelines,
                                                      int count, size_t slot_bytes) {
  slot_bytes = std::max(slot_bytes, BatchSpec::kMostMembers * sizeof(Verdict));
  // CUDA makes a launch wait once about a thousand are queued, and a solver takes a dozen.
  constexpr size_t kSeats = 64;
  ComputeStreams streams(timelines);
  streams.slot_bytes_ = slot_bytes;
  WEIR_ASSIGN_OR_RETURN(streams.slots_, device.AllocateHost(kSeats * slot_bytes));
  for (size_t i = 0; i < kSeats; ++i) {
    streams.free_slots_.push_back(static_cast<char*>(streams.slots_.get()) + i * slot_bytes);
  }
  for (int i = 0; i < count; ++i) {
    WEIR_ASSIGN_OR_RETURN(
        std::unique_ptr<Stream> stream,
        device.CreateStream({.name = absl::StrCat("compute", i), .runs_kernels = true}));
    streams.lanes_.push_back({std::move(stream), timelines.AddStream()});
  }
  return streams;
}

std::optional<int> ComputeStreams::StreamEndingWith(const Value& value) const {
  const Ticket written = value.written();
  if (timelines_.Passed(written) || !timelines_.IsLatest(written)) return std::nullopt;
  const auto lane = std::ranges::find(lanes_, written.stream, &Lane::line);
  if (lane == lanes_.end()) return std::nullopt;
  return lane - lanes_.begin();
}

ComputeStreams::Seat ComputeStreams::Take(const Step& step) {
  std::optional<int> index;
  for (size_t i = 0; i < step.inputs.size() && !index.has_value(); ++i) {
    index = StreamEndingWith(*step.inputs[i].value);
  }
  if (!index.has_value()) {
    index = std::ranges::min_element(lanes_, {}, &Lane::seated) - lanes_.begin();
  }
  Lane& lane = lanes_[*index];
  ++lane.seated;
  void* const slot = free_slots_.back();
  free_slots_.pop_back();
  return {*index, lane.line, lane.stream.get(), slot};
}

void ComputeStreams::Give(const Seat& seat) {
  --lanes_[seat.index].seated;
  free_slots_.push_back(seat.slot);
}

}  // namespace weir
