#include "device/cuda/cuda_loading.h"

#include <vector>

#include "base/status.h"
#include "device/cuda/cuda_driver.h"
#include "device/cuda/cuda_status.h"

namespace weir {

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
