// A cubin, loaded on a card.

#ifndef WEIR_KERNELS_COMPILER_CUDA_MODULE_H_
#define WEIR_KERNELS_COMPILER_CUDA_MODULE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "weir/device_info.h"

struct CUlib_st;
struct CUkern_st;

namespace weir {

// Defines the kernel weir_main, and weir_set_up and weir_join if it says so. Each takes one
// struct, begins with AwaitEarlierKernels(), and is launched as stated.
struct ModuleSource {
  std::string text;
  int block = 0;
  size_t shared_bytes = 0;
  bool has_set_up = false;
  bool has_join = true;
};

class CudaModule {
 public:
  enum Entry : uint8_t { kSetUp, kMain, kJoin };

  // Loads the kernels onto the card now, so that their first launch does not have to.
  static absl::StatusOr<std::shared_ptr<const CudaModule>> Load(int ordinal,
                                                                const ModuleSource& source,
                                                                const std::string& cubin);
  ~CudaModule();
  CudaModule(const CudaModule&) = delete;
  CudaModule& operator=(const CudaModule&) = delete;

  // It starts early where the card allows.
  absl::Status Launch(Entry entry, CUstream_st* stream, int64_t blocks_x, int blocks_y,
                      void* argument, std::optional<int> fewer_threads = std::nullopt) const;

  // Of weir_main.
  int blocks_per_multiprocessor() const { return blocks_per_multiprocessor_; }

 private:
  CudaModule(int ordinal, int block, size_t shared_bytes)
      : ordinal_(ordinal), block_(block), shared_bytes_(shared_bytes) {}

  const int ordinal_;
  const int block_;
  const size_t shared_bytes_;
  CUlib_st* library_ = nullptr;
  std::array<CUkern_st*, 3> kernels_ = {};
  int blocks_per_multiprocessor_ = 0;
  bool starts_early_ = false;
};

}  // namespace weir

#endif  // WEIR_KERNELS_COMPILER_CUDA_MODULE_H_
