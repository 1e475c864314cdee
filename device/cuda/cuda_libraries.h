// Making sure of CUDA's libraries before they are called.
//
// A program that Bazel builds is linked to them. libweir.so is not, so that it starts without them:
// packaging/imports.cc replaces the weak definitions of the Load functions.

#ifndef WEIR_DEVICE_CUDA_CUDA_LIBRARIES_H_
#define WEIR_DEVICE_CUDA_CUDA_LIBRARIES_H_

#include "absl/status/status.h"

namespace weir {

// Whether the driver's library can be loaded. It needs none of the others.
bool HasCudaDriver();

// Thread-safe. They fail with FailedPrecondition, and name the library that is missing or wrong.
absl::Status LoadCudaRuntime();
absl::Status LoadCudaLibraries();  // That, cuBLAS, cuSOLVER and NVRTC.
absl::Status LoadNccl();

}  // namespace weir

#endif  // WEIR_DEVICE_CUDA_CUDA_LIBRARIES_H_
