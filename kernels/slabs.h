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
  // For each input that is not aligned to 16 bytes: the first that has the same cells.
  std::vector<std::optional<size_t>> misaligned;
  size_t members = 1;
};

// Makes the kernel for one slab, from its shapes and its first row.
using MakeSlabKernel = absl::FunctionRef<std::unique_ptr<Kernel>(
    absl::Span<const Shape> inputs, absl::Span<const Shape> outputs, int64_t top)>;

// A library gets aligned inputs, and always the same workspace.
std::unique_ptr<Kernel> MakeSlabbed(SlabbedSpec spec, MakeSlabKernel make);

}  // namespace weir

#endif  // WEIR_KERNELS_SLABS_H_
