// One stream's recordings of routines.

#ifndef WEIR_RUNTIME_EXECUTABLE_RECORDINGS_H_
#define WEIR_RUNTIME_EXECUTABLE_RECORDINGS_H_

#include <memory>
#include <utility>

#include "base/lru.h"
#include "base/sightings.h"
#include "device/device.h"
#include "runtime/executable/routine.h"

namespace weir {

// A routine's launches are recorded when it comes up at the same places for the second time. An
// input that has moved makes other places, so a recording is never out of date.
class Recordings {
 public:
  // Unless it `may_capture`, it captures a stream only for tasks, which have opted in.
  Recordings(Stream& stream, bool may_capture) : stream_(stream), may_capture_(may_capture) {}

  // Null if the routine is to be launched directly. Valid until the next call.
  const Stream::Script* For(const std::shared_ptr<Routine>& routine, const Routine::Places& places);
  // For one timed run, which its arguments must outlive. Null if that is to be launched directly.
  Stream::Script Timed(const Routine& routine, const Routine::Places& places);

 private:
  using Address = std::pair<const Routine*, Routine::Places>;

  // Recording takes as long as many runs, and each run pays for a part of one. So places that
  // seldom return cost only a little more.
  static constexpr int kCost = 16;
  static constexpr int kMostCredit = 256 * kCost;

  Stream& stream_;
  const bool may_capture_;
  Lru<Address, Stream::Script> scripts_{/*most_items=*/512, /*most_weight=*/1 << 17};
  Sightings sighted_{1 << 12};
  int credit_ = kMostCredit;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_RECORDINGS_H_
