// Loading kernels before traffic. CUDA would load each at its first launch, which waits for the
// kernels that are running on the card, and meanwhile holds up other threads' launches.

#ifndef WEIR_KERNELS_LOADING_PRELOAD_H_
#define WEIR_KERNELS_LOADING_PRELOAD_H_

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "device/device.h"

namespace weir {

struct Preloaded {
  int kernels = 0;  // Of Weir's own.
  absl::Duration own_time;
  absl::Duration library_time;
  // The first error. What it kept from being loaded is left to CUDA, and works as usual.
  absl::Status status;
};

// Loads all of Weir's precompiled kernels onto a CUDA device's card, and warms its libraries. Only
// the process's first call for a card does so, and later ones give the same answer. Does nothing
// for another kind of device. Thread-safe.
Preloaded Preload(Device& device);

}  // namespace weir

#endif  // WEIR_KERNELS_LOADING_PRELOAD_H_
