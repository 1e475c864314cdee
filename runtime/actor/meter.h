// An actor's statistics of its steps, and their part of its trace.

#ifndef WEIR_RUNTIME_ACTOR_METER_H_
#define WEIR_RUNTIME_ACTOR_METER_H_

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "memory/tracer.h"
#include "runtime/actor/step.h"
#include "runtime/executable/routine.h"
#include "runtime/stats/stats.h"

namespace weir {

struct RoutineTally {
  std::shared_ptr<const Routine> routine;
  int64_t runs = 0;
  int64_t calls = 0;    // That those served.
  int64_t replays = 0;  // Of the calls.
  double seconds = 0;
};
// By routine and label.
using RoutineTallies = absl::flat_hash_map<std::pair<const Routine*, std::string>, RoutineTally>;

// Owned by a device's actor.
class Meter {
 public:
  explicit Meter(Tracer& tracer) : tracer_(tracer) {}

  // `origin` has just been recorded, with its time, on an idle stream. It may be null.
  void StartTrace(size_t most_events, std::shared_ptr<Event> origin);
  bool is_tracing() const { return tracer_.is_on(); }

  void Add(const std::string& label, const std::string& name, const WorkStats& work);
  void NoteRoutines(const RoutineTallies& tallies);
  void NoteFetch(size_t bytes, bool is_from_peer);
  // Lanes may call this one.
  void NoteFirstLaunch(const Job& job) {
    const Clock::time_point now = Clock::now();
    for (const Clock::time_point arrival : job.arrivals()) queue_latency_.Add(now - arrival);
  }

  // These two are only for when it is tracing.
  void TraceSpan(const Step& step, const StepEnd& end);
  // When a timed event passed, by the host's clock. `otherwise`, if the device cannot tell.
  Clock::time_point TimeOf(const Event& event, Clock::time_point otherwise) const;

  void AddTo(RuntimeStats& stats) const;

 private:
  using WorkByName = absl::flat_hash_map<std::string, WorkStats>;

  Tracer& tracer_;
  std::shared_ptr<Event> origin_;
  Clock::time_point origin_time_;
  WorkByName operators_, labels_;
  LatencyCounter queue_latency_;
  int64_t routines_ = 0;
  int64_t replays_ = 0;
  size_t fetched_bytes_ = 0;
  size_t peer_bytes_ = 0;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_METER_H_
