#include "device/cuda/cuda_libraries.h"

#include <dlfcn.h>

namespace weir {

bool HasCudaDriver() { return dlopen("libcuda.so.1", RTLD_NOW) != nullptr; }

[[gnu::weak]] absl::Status LoadCudaRuntime() { return absl::OkStatus(); }
[[gnu::weak]] absl::Status LoadCudaLibraries() { return absl::OkStatus(); }
[[gnu::weak]] absl::Status LoadNccl() { return absl::OkStatus(); }

}  // namespace weir
