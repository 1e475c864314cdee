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
#include "lineage/value.h"
#include "memory/timelines.h"
#include "runtime/jobs/account.h"

namespace weir {

struct StreamSlot {
  int index;  // Of the stream.
  int line;   // Its timeline.
  Stream* stream;
  void* pinned;  // ComputeStreams::pinned_bytes() of it.
  double seconds;
  bool is_long;
};

// Owned by a device's actor. A step takes a slot from when it starts until its stream has passed
// it, so the slots bound how far the actor runs ahead of the device. Each priority has streams and
// slots of its own, so none waits for what another has launched. So have short steps of normal
// priority, while there are long ones.
class ComputeStreams {
 public:
  // `count` streams are for normal priority.
  static absl::StatusOr<ComputeStreams> Create(Device& device, Timelines& timelines, int count,
                                               size_t pinned_bytes);

  // A reply up to this size travels on the compute stream, and the actor reads it like a verdict.
  size_t pinned_bytes() const { return pinned_bytes_; }

  bool has_slot(Priority priority, bool is_short) const;
  // For a step that takes about `seconds`. On the stream `followed`, or else on the least busy, so
  // that branches and requests overlap.
  StreamSlot Take(Priority priority, bool is_short, double seconds, std::optional<int> followed);
  // Whether the slot's step may have to wait for a long one.
  bool is_behind_long(const StreamSlot& slot) const {
    const int group = queues_[slot.index].group;
    return groups_[group].long_steps > 0;
  }
  void Give(const StreamSlot& slot);

  // The stream of this priority at whose end `value` is being computed.
  std::optional<int> StreamEndingWith(const Value& value, Priority priority) const;

  const std::string& name(const StreamSlot& slot) const { return queues_[slot.index].name; }
  // The stream for copies from other devices, and its timeline. Null if it cannot be made.
  std::pair<Stream*, int> FetchStream(Device& device);

  // An error if the device is lost.
  absl::Status Probe() { return queues_[0].stream->Record().status(); }
  // For asking libraries about sizes.
  const StreamContext& any_context() const { return queues_[0].stream->context(); }

 private:
  // One for each priority, and then this.
  static constexpr int kShortGroup = kPriorities;

  struct Group {
    std::vector<void*> free_slots;
    int streams = 0;
    int steps = 0;
    int long_steps = 0;
    double seconds = 0;
  };

  struct Queue {
    std::string name;
    std::unique_ptr<Stream> stream;
    Priority priority;
    int group = 0;
    int line = 0;
    int taken = 0;
  };

  int GroupFor(Priority priority, bool is_short) const;

  explicit ComputeStreams(Timelines& timelines) : timelines_(timelines) {}

  Timelines& timelines_;
  size_t pinned_bytes_ = 0;
  std::vector<std::shared_ptr<void>> pinned_;
  std::array<Group, kPriorities + 1> groups_;
  std::vector<Queue> queues_;
  Queue fetches_ = {};  // Without a stream until it is needed.
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_COMPUTE_STREAMS_H_
