// What callers share for one device.

#ifndef WEIR_RUNTIME_DESTINATION_H_
#define WEIR_RUNTIME_DESTINATION_H_

#include <memory>
#include <mutex>

#include "kernels/compiler/module_cache.h"
#include "runtime/device_actor.h"
#include "runtime/plan_cache.h"

namespace weir {

struct Destination {
  DeviceInfo info;  // As at the start.
  std::unique_ptr<DeviceActor> actor;
  std::unique_ptr<ModuleCache> modules;  // Null on the CPU.
  PlanCache plans;

  // Requests commit one at a time, so each depends only on earlier ones and none waits in a circle.
  // The actor never takes this.
  std::mutex commit_mutex;
  bool is_closed = false;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_DESTINATION_H_
