// What callers share for one device.

#ifndef WEIR_RUNTIME_SUBMIT_DESTINATION_H_
#define WEIR_RUNTIME_SUBMIT_DESTINATION_H_

#include <bitset>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/compiler/module_cache.h"
#include "runtime/actor/device_actor.h"
#include "runtime/executable/executable_cache.h"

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

  std::vector<Destination*> siblings;  // The runtime's other devices.
  DeviceSet readers;                   // Those that can copy straight from this one.
  std::shared_ptr<Backlogs> backlogs;  // The runtime's.

  // Requests commit one at a time, so each depends only on earlier ones and none waits in a circle.
  // The actor never takes this.
  std::mutex commit_mutex;
  bool is_closed = false;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_DESTINATION_H_
