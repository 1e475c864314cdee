// Loading precompiled kernels onto a card ahead of their first launch.

#ifndef WEIR_DEVICE_CUDA_CUDA_LOADING_H_
#define WEIR_DEVICE_CUDA_CUDA_LOADING_H_

#include "absl/status/statusor.h"

namespace weir {

// Loads every kernel that nvcc compiled in one file with `kernel` onto the calling thread's card,
// and gives their number. Nothing is launched. After an error, CUDA loads the rest when they are
// first used, and the thread has no error pending.
absl::StatusOr<int> LoadKernelsBeside(const void* kernel);

}  // namespace weir

#endif  // WEIR_DEVICE_CUDA_CUDA_LOADING_H_
