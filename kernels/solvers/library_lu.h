// One Solve of any size, around LAPACK's or cuSOLVER's factorisation.

#ifndef WEIR_KERNELS_SOLVERS_LIBRARY_LU_H_
#define WEIR_KERNELS_SOLVERS_LIBRARY_LU_H_

#include <cstdint>
#include <memory>

#include "kernels/kernel.h"

namespace weir {

// What one kernel does of it. See lu.h for the operands.
enum class LuPart : uint8_t { kAll, kFactors, kSubstitution };

// The integers that pass from kFactors to kSubstitution, for a matrix of n rows.
int64_t LuRecordLength(int64_t n);

std::unique_ptr<Kernel> MakeLibraryLu(const KernelSpec& spec, LuPart part);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_LIBRARY_LU_H_
