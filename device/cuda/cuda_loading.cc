#include "device/cuda/cuda_loading.h"

#include <cuda.h>

#include <vector>

#include "base/status.h"
#include "device/cuda/cuda_status.h"

namespace weir {
namespace {

// libcuda is not linked, and a virtual GPU's driver may lack a function.
template <typename Function, typename... Arguments>
absl::Status CallDriver(const char* name, Arguments... arguments) {
  void* address = nullptr;
  WEIR_RETURN_IF_ERROR(ToStatus(
      cudaGetDriverEntryPointByVersion(name, &address, CUDART_VERSION, cudaEnableDefault), name));
  if (address == nullptr) return absl::UnimplementedError(absl::StrCat("the driver lacks ", name));
  const CUresult result = reinterpret_cast<Function*>(address)(arguments...);
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(name, ": error ", static_cast<int>(result)));
}

#define WEIR_CALL_DRIVER(name, ...) CallDriver<decltype(name)>(#name, __VA_ARGS__)

}  // namespace

// To the driver, each file is a library. cudaKernel_t and CUkernel are one type.
absl::StatusOr<int> LoadKernelsBeside(const void* kernel) {
  cudaKernel_t known = nullptr;
  WEIR_RETURN_IF_ERROR(ToStatus(cudaGetKernel(&known, kernel), "cudaGetKernel"));
  CUlibrary library = nullptr;
  WEIR_RETURN_IF_ERROR(WEIR_CALL_DRIVER(cuKernelGetLibrary, &library, known));
  unsigned count = 0;
  WEIR_RETURN_IF_ERROR(WEIR_CALL_DRIVER(cuLibraryGetKernelCount, &count, library));
  std::vector<CUkernel> kernels(count);
  WEIR_RETURN_IF_ERROR(WEIR_CALL_DRIVER(cuLibraryEnumerateKernels, kernels.data(), count, library));
  for (CUkernel each : kernels) {
    CUfunction function = nullptr;
    WEIR_RETURN_IF_ERROR(WEIR_CALL_DRIVER(cuKernelGetFunction, &function, each));
    WEIR_RETURN_IF_ERROR(WEIR_CALL_DRIVER(cuFuncLoad, function));
  }
  return static_cast<int>(count);
}

}  // namespace weir
