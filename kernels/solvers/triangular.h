// SolveTriangular and Cholesky.

#ifndef WEIR_KERNELS_SOLVERS_TRIANGULAR_H_
#define WEIR_KERNELS_SOLVERS_TRIANGULAR_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

// BLAS's trsm, column-major: replaces b by the x for which a x = b, or x a = b. No side is 0.
template <typename T>
struct Trsm {
  const T* a;
  int a_stride;
  T* b;
  int b_stride;
  int rows, cols;  // Of b.
  bool on_right = false;
  bool is_upper = true;
  bool is_transposed = false;
  bool has_unit_diagonal = false;

  absl::Status Run(const StreamContext& context) const;
};

struct TriangularAttrs {
  bool is_upper, is_transposed, has_unit_diagonal;
};

std::unique_ptr<Kernel> MakeSolveTriangular(const KernelSpec& spec, DeviceKind device);
std::unique_ptr<Kernel> MakeCholesky(const KernelSpec& spec, DeviceKind device);

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_TRIANGULAR_H_
