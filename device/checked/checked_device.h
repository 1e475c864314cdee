// A device for tests, which catches on the CPU the mistakes that would corrupt data on a GPU.

#ifndef WEIR_DEVICE_CHECKED_CHECKED_DEVICE_H_
#define WEIR_DEVICE_CHECKED_CHECKED_DEVICE_H_

#include <memory>

#include "device/checked/checker.h"
#include "device/device.h"

namespace weir {

// The CPU device, with these differences. Streams overtake each other as the seed decides. Accesses
// that are not ordered, and frees that come too soon, are reported to `checker`. Fresh memory,
// freed memory and a launch's outputs are first filled with NaN. Calls fail as `checker` says.
// It has flags and foreign streams, so that the runtime takes the paths that it takes on a GPU.
std::unique_ptr<Device> CreateCheckedDevice(std::shared_ptr<Checker> checker);

}  // namespace weir

#endif  // WEIR_DEVICE_CHECKED_CHECKED_DEVICE_H_
