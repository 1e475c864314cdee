// What callers share for one device, and how a value reaches it from another or from a future.

#ifndef WEIR_RUNTIME_SUBMIT_DESTINATION_H_
#define WEIR_RUNTIME_SUBMIT_DESTINATION_H_

#include <bitset>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "base/sightings.h"
#include "kernels/compiler/module_cache.h"
#include "runtime/actor/device_actor.h"
#include "runtime/executable/executable_cache.h"
#include "runtime/tuning.h"

namespace weir {

inline constexpr int kMostDevices = 64;
using DeviceSet = std::bitset<kMostDevices>;

struct Destination {
  int index = 0;
  DeviceInfo info;  // As at the start.
  Rates rates;
  std::unique_ptr<DeviceActor> actor;
  std::shared_ptr<ModuleCache> modules;  // Its card's. Null on the CPU.
  ExecutableCache executables;
  Sightings products{kSightedProducts};

  std::vector<Destination*> siblings;  // The runtime's other devices.
  DeviceSet readers;                   // Those that can copy straight from this one.
  std::shared_ptr<Backlogs> backlogs;  // The runtime's.

  // Requests commit one at a time, so each depends only on earlier ones and none waits in a circle.
  // The actor never takes this.
  std::mutex commit_mutex;
  // A routine reads only what is finished, and so takes this one instead, shared.
  alignas(64) std::shared_mutex routine_mutex;
  bool is_closed = false;  // Changed under both.
};

// Takes the commit mutex, unless the device is closed.
absl::StatusOr<std::unique_lock<std::mutex>> LockIfOpen(Destination& destination);

double UploadSeconds(const Destination& to, size_t bytes);
double CopySeconds(const Destination& from, const Destination& to, size_t bytes);
// Whether a cached value may be copied rather than computed again. One that is in flight, or would
// have to be reloaded first, could fail for a reason of its own device's.
inline bool IsReadyToCopy(const Value& cached) {
  return cached.has_succeeded() && cached.seems_on_device();
}
// An estimate for computing `node` on `to`, given its value on some other device.
double RecomputeSeconds(const Node& node, Value& elsewhere, const Destination& to);

// Has `to` wait for the cells of `planned`, one of its own values, as a step of `job`. If they are
// to come from a `supplier`, its result is delivered, and it is cancelled when the step is.
// Requires the commit mutex, held since the value was created, and that `to` is not closed.
Receiver StartFetch(Destination& to, const Claim& planned, JobPtr job, const JobPtr& supplier);

// Has `from` send one of its values to `to`, as the result of `job`, which must be delivered to
// `receiver`. Takes no lock.
void Supply(Destination& from, const Claim& value, const Destination& to, const JobPtr& job,
            Receiver receiver);

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_DESTINATION_H_
