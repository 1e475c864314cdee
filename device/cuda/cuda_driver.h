// Calls into the driver, whose library is not linked. Only once the runtime has found a driver.

#ifndef WEIR_DEVICE_CUDA_CUDA_DRIVER_H_
#define WEIR_DEVICE_CUDA_CUDA_DRIVER_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace weir {

// Null if the driver lacks it, as a virtual GPU's may.
template <typename Function>
Function FindInDriver(const char* name) {
  void* address = nullptr;
  if (cudaGetDriverEntryPointByVersion(name, &address, CUDART_VERSION, cudaEnableDefault) !=
      cudaSuccess)
    cudaGetLastError();  // Or the thread's next kernel launch would be blamed.
  return reinterpret_cast<Function>(address);
}

template <typename Function, typename... Arguments>
absl::Status CallDriver(Function function, const char* name, Arguments... arguments) {
  if (function == nullptr) return absl::UnimplementedError(absl::StrCat("the driver lacks ", name));
  const CUresult result = function(arguments...);
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(name, ": error ", static_cast<int>(result)));
}

}  // namespace weir

#define WEIR_DRIVER_FUNCTION(name)                                               \
  [] {                                                                           \
    static const auto function = ::weir::FindInDriver<decltype(&(name))>(#name); \
    return function;                                                             \
  }()

#define WEIR_CALL_DRIVER(name, ...) \
  ::weir::CallDriver(WEIR_DRIVER_FUNCTION(name), #name, __VA_ARGS__)

#endif  // WEIR_DEVICE_CUDA_CUDA_DRIVER_H_
