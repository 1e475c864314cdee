// One Solve of any size, around LAPACK's or cuSOLVER's factorisation.

#ifndef WEIR_KERNELS_SOLVERS_LIBRARY_LU_H_
#define WEIR_KERNELS_SOLVERS_LIBRARY_LU_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

std::unique_ptr<Kernel> MakeLibraryLu(const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_LIBRARY_LU_H_
