// An EntryProgram as a kernel.

#ifndef WEIR_KERNELS_SPARSE_ENTRY_KERNELS_H_
#define WEIR_KERNELS_SPARSE_ENTRY_KERNELS_H_

#include <memory>
#include <optional>
#include <string>

#include "kernels/compiler/module_cache.h"
#include "kernels/kernel.h"
#include "kernels/sparse/entry_program.h"

namespace weir {

// What the kernels for one share. `output` is the planner's.
class EntryKernel : public Kernel {
 public:
  EntryKernel(std::shared_ptr<const EntryProgram> program, const Shape& output)
      : Kernel({.name = program->cells.name,
                .has_user_body = !program->cells.bodies.empty(),
                .recording = Recording::kNever}),
        program_(std::move(program)),
        output_(output) {}

  void Learn(absl::Span<const Shape> inputs) override { main_ = inputs[0]; }
  std::optional<int64_t> Entries(size_t) const override { return main_.entries; }

 protected:
  const EntryProgram& program() const { return *program_; }
  const Shape& main() const { return main_; }
  const Shape& output() const { return output_; }

 private:
  const std::shared_ptr<const EntryProgram> program_;
  const Shape output_;
  Shape main_;
};

std::unique_ptr<Kernel> MakeCpuEntries(std::shared_ptr<const EntryProgram> program,
                                       const Shape& output);
// With `is_aligned`, every input starts at a multiple of 16 bytes. That changes no bit.
std::unique_ptr<Kernel> MakeCudaEntries(std::shared_ptr<const EntryProgram> program,
                                        const Shape& output, bool is_aligned, ModuleCache& modules);

// The part of its CUDA source that is particular to the program, and all of it.
std::string EntryKernels(const EntryProgram& program, const Shape& output, bool is_aligned);
std::string EntrySource(const EntryProgram& program, const Shape& output, bool is_aligned);

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_ENTRY_KERNELS_H_
