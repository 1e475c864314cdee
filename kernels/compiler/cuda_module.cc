#include "kernels/compiler/cuda_module.h"

#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "device/cuda/launching.h"

namespace weir {

absl::StatusOr<std::shared_ptr<const CudaModule>> CudaModule::Load(int ordinal,
                                                                   const ModuleSource& source,
                                                                   const std::string& cubin) {
  const ScopedCudaThread scope(ordinal);
  std::shared_ptr<CudaModule> module(new CudaModule(ordinal, source.block, source.shared_bytes));
  WEIR_RETURN_IF_ERROR(ToStatus(cudaLibraryLoadData(&module->library_, cubin.data(), nullptr,
                                                    nullptr, 0, nullptr, nullptr, 0),
                                "cudaLibraryLoadData"));
  for (const auto& [entry, name] : {std::pair{kSetUp, "weir_set_up"}, std::pair{kJoin, "weir_join"},
                                    std::pair{kMain, "weir_main"}}) {
    if ((entry == kSetUp && !source.has_set_up) || (entry == kJoin && !source.has_join)) continue;
    cudaKernel_t& kernel = module->kernels_[entry];
    WEIR_RETURN_IF_ERROR(ToStatus(cudaLibraryGetKernel(&kernel, module->library_, name), name));
    WEIR_RETURN_IF_ERROR(ToStatus(
        cudaKernelSetAttributeForDevice(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        static_cast<int>(source.shared_bytes), ordinal),
        name));
    WEIR_RETURN_IF_ERROR(ToStatus(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&module->blocks_per_multiprocessor_, kernel,
                                                      source.block, source.shared_bytes),
        name));
  }
  module->starts_early_ = EarliestStart(module->kernels_[kMain]) == Start::kEarly;
  return module;
}

CudaModule::~CudaModule() {
  const ScopedCudaThread scope(ordinal_);
  if (library_ != nullptr) cudaLibraryUnload(library_);
}

absl::Status CudaModule::Launch(Entry entry, CUstream_st* stream, int64_t blocks_x, int blocks_y,
                                void* argument, std::optional<int> fewer_threads) const {
  return ToStatus(LaunchKernel(stream, kernels_[entry], dim3(blocks_x, blocks_y),
                               dim3(fewer_threads.value_or(block_)), &argument, shared_bytes_,
                               starts_early_ ? Start::kEarly : Start::kInTurn),
                  "cudaLaunchKernel");
}

}  // namespace weir
