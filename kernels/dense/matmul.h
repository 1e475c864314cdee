// The dense product, or a batch of them, on cuBLAS or OpenBLAS.

#ifndef WEIR_KERNELS_DENSE_MATMUL_H_
#define WEIR_KERNELS_DENSE_MATMUL_H_

#include <memory>

#include "kernels/dense/attrs.h"
#include "kernels/kernel.h"

namespace weir {

// Call before every use of cuBLAS, or it keeps the last step's block. If `bytes` is tiny, the
// handle goes back to the workspace that it was created with.
absl::Status SetBlasWorkspace(const StreamContext& context, void* workspace, size_t bytes);

// What NVIDIA recommends for Hopper. It lets cuBLAS split a long inner dimension.
inline constexpr size_t kBlasWorkspace = size_t{32} << 20;

absl::Status RunMatMul(MatMulAttrs attrs, const StreamContext& context, const KernelArgs& args);

// How many of a batch's products, with these operands and result, go to cuBLAS at once.
int64_t MembersPerCall(MatMulAttrs attrs, const Shape& a, const Shape& b, const Shape& c);

// Whether a GPU computes `c` with a kernel of Weir's own, and not with cuBLAS.
bool IsSmallProduct(MatMulAttrs attrs, const Shape& a, const Shape& c);

std::unique_ptr<Kernel> MakeMatMul(const KernelSpec& spec, DeviceKind device);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_MATMUL_H_
