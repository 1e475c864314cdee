// A kernel that is written by hand, and compiled when it is needed for one choice of constants.

#ifndef WEIR_KERNELS_SPECIALIZED_SPECIALIZED_KERNEL_H_
#define WEIR_KERNELS_SPECIALIZED_SPECIALIZED_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "kernels/compiler/module_cache.h"
#include "kernels/kernel.h"

namespace weir {

// A kernel that moves no more takes a few microseconds, and so lets the next one start early.
inline constexpr size_t kShortKernelBytes = size_t{16} << 20;

struct Specialization {
  // The scalar headers, await.cuh and cell_packs.cuh, then the constants, the text and the ending.
  ModuleSource Source() const;

  std::string_view name;  // Of the text. Both are static.
  std::string_view text;
  std::string constants;  // Declarations, which decide the fields below too.
  int block = 0;
  size_t shared_bytes = 0;
  bool has_join = false;
  // Generated text, which is written only if the kernel must be compiled, and what decides it.
  std::function<std::string()> write_ending;
  std::string ending_signature;
};

// Declares T as the cell type, and Real as the type that it computes in.
std::string TypeDeclarations(DType dtype);

class SpecializedKernel : public Kernel {
 public:
  SpecializedKernel(KernelTraits traits, Specialization specialization, ModuleCache& modules)
      : Kernel(std::move(traits)), specialization_(std::move(specialization)), modules_(modules) {}

  std::optional<Future<void>> Prepare() final;

 protected:
  int blocks_per_multiprocessor() const { return module_->code()->blocks_per_multiprocessor(); }
  // Does nothing for no blocks.
  absl::Status Launch(const StreamContext& context, CudaModule::Entry entry, int64_t blocks,
                      void* arguments) const;

 private:
  const Specialization specialization_;
  ModuleCache& modules_;
  std::shared_ptr<Module> module_;
};

}  // namespace weir

#endif  // WEIR_KERNELS_SPECIALIZED_SPECIALIZED_KERNEL_H_
