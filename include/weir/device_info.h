// What a runtime says about the devices that it uses.

#ifndef WEIR_DEVICE_INFO_H_
#define WEIR_DEVICE_INFO_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"

// cudaStream_t is a pointer to this.
struct CUstream_st;

#pragma GCC visibility push(default)
namespace weir {

enum class DeviceKind : uint8_t {
  kAuto,  // Only as an option: every GPU or, if there is none, the CPU.
  kCpu,
  kCuda,
};

struct DeviceInfo {
  DeviceKind kind = DeviceKind::kCpu;
  int ordinal = 0;  // CUDA's number for the card.
  std::string name;
  int compute_capability = 0;  // 90 for 9.0.
  int multiprocessors = 0;
  size_t total_bytes = 0;
  size_t free_bytes = 0;    // When asked.
  size_t budget_bytes = 0;  // The most that the runtime will use.
  std::string note;         // Why the CPU is used, when a GPU was welcome.
  absl::Status health;      // Or the error with which the device was lost.
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_DEVICE_INFO_H_
