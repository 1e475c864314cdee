// Writes a fused program as CUDA C++.

#ifndef WEIR_KERNELS_FUSED_CUDA_SOURCE_H_
#define WEIR_KERNELS_FUSED_CUDA_SOURCE_H_

#include <string>

#include "kernels/fused/program.h"
#include "kernels/fused/tiling.h"

namespace weir {

// The order of Arguments::words in prelude.cuh.
class ArgumentLayout {
 public:
  explicit ArgumentLayout(const Program& program)
      : inputs_(program.input_count),
        outputs_(program.output_count),
        scalars_(program.scalar_count),
        strides_(static_cast<int>(program.layouts.size())) {}

  static int Input(int index) { return index; }
  int Output(int index) const { return inputs_ + 3 * index; }
  int States(int output) const { return Output(output) + 1; }
  int ReducedCount(int output) const { return Output(output) + 2; }
  int FirstScalar() const { return inputs_ + 3 * outputs_; }
  int Stride(int input) const { return FirstScalar() + scalars_ + input; }
  int size() const { return Stride(strides_); }

 private:
  int inputs_, outputs_, scalars_, strides_;
};

// Whether its kernel can take its scalars from device memory as well as by value. That costs a
// register for each, so a kernel that is too long to be worth replaying is compiled without.
bool TakesDeviceScalars(const Program& program);

// The dynamic shared memory that each thread of either kernel needs.
size_t SharedBytesPerThread(const Program& program);

// Equal for two calls of CudaSource() exactly when their results are.
std::string SourceSignature(const Program& program, const Tiling& tiling);

// Defines the kernel weir_main and, for reductions that have several parts, weir_join, whose
// blockIdx.y is the output.
std::string CudaSource(const Program& program, const Tiling& tiling);

// Only the part of that which is particular to the program.
std::string CudaKernels(const Program& program);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_CUDA_SOURCE_H_
