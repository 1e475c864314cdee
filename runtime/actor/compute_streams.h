// The streams that an actor launches on.

#ifndef WEIR_RUNTIME_ACTOR_COMPUTE_STREAMS_H_
#define WEIR_RUNTIME_ACTOR_COMPUTE_STREAMS_H_

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "device/device.h"
#include "memory/timelines.h"
#include "runtime/actor/step.h"

namespace weir {

// Owned by a device's actor. A step takes a seat from when it starts until its stream has passed
// it, so the seats bound how far the actor runs ahead of the device. Each priority has streams and
// seats of its own, so none waits for what another has launched.
class ComputeStreams {
 public:
  struct Seat {
    int index;  // Of the stream.
    int line;   // Its timeline.
    Stream* stream;
    void* slot;  // slot_bytes() of pinned memory.
  };

  // `count` streams are for normal priority.
  static absl::StatusOr<ComputeStreams> Create(Device& device, Timelines& timelines, int count,
                                               size_t slot_bytes);

  // A reply up to this size travels on the compute stream, and the actor reads it like a verdict.
  size_t slot_bytes() const { return slot_bytes_; }

  bool has_seat(Priority priority) const {
    return !free_slots_[static_cast<int>(priority)].empty();
  }

  // A step follows the input that was last launched on a stream, so that a chain needs no event.
  // Any other goes to the least busy stream, so that branches and requests overlap.
  Seat Take(const Step& step);
  void Give(const Seat& seat);

  // The stream of this priority at whose end `value` is being computed.
  std::optional<int> StreamEndingWith(const Value& value, Priority priority) const;

  const std::string& name(const Seat& seat) const { return queues_[seat.index].name; }
  // An error if the device is lost.
  absl::Status Probe() { return queues_[0].stream->Record().status(); }
  // For asking libraries about sizes.
  const StreamContext& any_context() const { return queues_[0].stream->context(); }

 private:
  struct Queue {
    std::string name;
    std::unique_ptr<Stream> stream;
    Priority priority;
    int line = 0;
    int seated = 0;
  };

  explicit ComputeStreams(Timelines& timelines) : timelines_(timelines) {}

  Timelines& timelines_;
  size_t slot_bytes_ = 0;
  std::vector<std::shared_ptr<void>> slots_;
  std::array<std::vector<void*>, kPriorities> free_slots_;
  std::vector<Queue> queues_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_COMPUTE_STREAMS_H_
