// Running a library's kernel so that its bits depend only on the node. See planner/rows.h.

#ifndef WEIR_KERNELS_SLABS_H_
#define WEIR_KERNELS_SLABS_H_

#include <memory>
#include <optional>
#include <vector>
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "kernels/kernel.h"

namespace weir {

struct Slabs {
  int64_t rows = 0;        // Of each. 0 if there is only one.
  size_t cut_inputs = 0;   // How many of a member's inputs, from its first, go by those rows.
  bool is_summed = false;  // The slabs' results are added in sequence, and not stacked.
  size_t most_workspace = 0;
  bool uses_library = false;
};

struct SlabbedSpec {
  Slabs slabs;
  std::vector<Shape> inputs, outputs;
  std::vector<int64_t> strides;  // By input, in cells.
  // For each input that is not contiguous and aligned to 16 bytes: the first that has the same
  // cells.
  std::vector<std::optional<size_t>> irregular;
  size_t members = 1;
};

// Makes the kernel for one slab, from its shapes and its first row. With `reads_copies`, every
// input will be aligned and contiguous.
using MakeSlabKernel = absl::FunctionRef<std::unique_ptr<Kernel>(absl::Span<const Shape> inputs,
                                                                 absl::Span<const Shape> outputs,
                                                                 int64_t top, bool reads_copies)>;

// Prepare() for a kernel that is made of others.
std::optional<Future<void>> PrepareAll(absl::Span<const std::unique_ptr<Kernel>> kernels);

// A library gets always the same workspace, and aligned, contiguous inputs unless its kernel
// `reads_any_layout`.
std::unique_ptr<Kernel> MakeSlabbed(SlabbedSpec spec, MakeSlabKernel make);

}  // namespace weir

#endif  // WEIR_KERNELS_SLABS_H_
