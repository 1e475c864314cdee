// Operators that make new patterns, or leave them, on either device.

#ifndef WEIR_KERNELS_SPARSE_STRUCTURE_H_
#define WEIR_KERNELS_SPARSE_STRUCTURE_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

// The operators whose rows are runs of their inputs' entries.
enum class SparseRowsKind : uint8_t { kCopy, kSlice, kGather, kRBind, kCBind };
std::unique_ptr<Kernel> MakeSparseRows(const KernelSpec& spec, SparseRowsKind kind);
std::unique_ptr<Kernel> MakeToSparse(const KernelSpec& spec);
std::unique_ptr<Kernel> MakeSparseUnion(const KernelSpec& spec);
std::unique_ptr<Kernel> MakeSparseTranspose(const KernelSpec& spec);
std::unique_ptr<Kernel> MakeSparseProduct(const KernelSpec& spec, DeviceKind device);
absl::Status RunToDense(const StreamContext& context, const KernelArgs& args);

// Checks the sparse ones among outputs that users' code has written, and says what was found.
absl::Status CheckSparse(const StreamContext& context, absl::Span<const View> outputs,
                         Verdict* verdict);
absl::Status JudgeSparse(const Verdict& verdict);

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_STRUCTURE_H_
