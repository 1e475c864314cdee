// What one device did, and when.

#ifndef WEIR_MEMORY_TRACER_H_
#define WEIR_MEMORY_TRACER_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "async/spin.h"

namespace weir {

struct TraceEvent {
  std::string track;
  std::string name;
  Clock::time_point start;
  Clock::time_point end;  // The same, for something that takes no time.
  size_t bytes = 0;
  uint64_t request = 0;
  std::string label;
  size_t calls = 1;  // That the request serves, if it is a batch.
};

struct Trace {
  Clock::time_point start = Clock::now();
  std::vector<TraceEvent> events;
  int64_t dropped = 0;  // Those that came once it was full.
};

// Owned by a device's actor. Its users check is_on() before they read a clock or build an event.
class Tracer {
 public:
  bool is_on() const { return most_events_ > 0; }

  void Start(size_t most_events) {
    trace_ = {};
    most_events_ = most_events;
  }

  Trace Stop() {
    most_events_ = 0;
    return std::exchange(trace_, {});
  }

  void Add(TraceEvent event) {
    if (trace_.events.size() < most_events_) return trace_.events.push_back(std::move(event));
    if (is_on()) ++trace_.dropped;
  }

 private:
  size_t most_events_ = 0;
  Trace trace_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_TRACER_H_
