// The CPU as a device: each stream is a thread.

#ifndef WEIR_DEVICE_CPU_CPU_DEVICE_H_
#define WEIR_DEVICE_CPU_CPU_DEVICE_H_

#include <memory>

#include "device/device.h"

namespace weir {

std::unique_ptr<Device> CreateCpuDevice();

}  // namespace weir

#endif  // WEIR_DEVICE_CPU_CPU_DEVICE_H_
