// How far each stream has got.

#ifndef WEIR_MEMORY_TIMELINES_H_
#define WEIR_MEMORY_TIMELINES_H_

#include <cstdint>
#include <deque>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "device/device.h"

namespace weir {

// A point in a stream. One is issued only for a recorded event, so it can always be waited for.
// The default ticket has passed.
struct Ticket {
  int stream = 0;
  uint64_t sequence = 0;
};

using Events = absl::InlinedVector<std::shared_ptr<Event>, 2>;

// Makes `stream` wait for each of `events`.
absl::Status WaitForAll(Stream& stream, const Events& events);

// Owned by a device's actor. Once any event reports an error the device counts as lost, and
// tickets pass as they are polled.
class Timelines {
 public:
  using Callback = absl::AnyInvocable<void()>;

  // Returns the number by which tickets name the new stream.
  int AddStream();

  // Issues the next ticket of `stream`, for the result of its Record().
  Ticket Append(int stream, absl::StatusOr<std::shared_ptr<Event>> event);

  // Calls `callback` now if the ticket has passed, and otherwise from Poll().
  void WhenPassed(Ticket ticket, Callback callback);

  // As of the last Poll().
  bool Passed(Ticket ticket) const { return ticket.sequence <= lines_[ticket.stream].passed; }
  size_t Depth(int stream) const { return lines_[stream].pending.size(); }
  bool IsLatest(Ticket ticket) const {
    return ticket.sequence == lines_[ticket.stream].passed + Depth(ticket.stream);
  }
  bool idle() const { return pending_ == 0; }

  // Adds the event that work on `stream` must wait for to come after `ticket`, if there is one.
  void Require(Ticket ticket, int stream, Events& events) const;

  // Says whether any ticket passed.
  bool Poll();

  // The first error that an event reported.
  const absl::Status& health() const { return health_; }
  // For what an event on a stream without a timeline reported.
  void NoteHealth(const absl::Status& health);
  // `listener` hears of that error first.
  void OnLoss(absl::AnyInvocable<void(const absl::Status&)> listener) {
    on_loss_ = std::move(listener);
  }

 private:
  struct Point {
    std::shared_ptr<Event> event;
    absl::InlinedVector<Callback, 1> callbacks;
  };
  struct Line {
    uint64_t passed = 0;
    std::deque<Point> pending;
  };

  std::deque<Line> lines_;
  size_t pending_ = 0;
  absl::Status health_;
  absl::AnyInvocable<void(const absl::Status&)> on_loss_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_TIMELINES_H_
