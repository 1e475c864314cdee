// CUDA C++ to machine code. Needs no GPU.

#ifndef WEIR_KERNELS_COMPILER_NVRTC_H_
#define WEIR_KERNELS_COMPILER_NVRTC_H_

#include <limits>
#include <string>

#include "absl/status/statusor.h"

namespace weir {

struct CompilerTarget {
  // Machine code for a card of that compute capability, if NVRTC knows it. Otherwise PTX for the
  // newest that it knows below, which the driver compiles. `newest` stands in for its knowledge.
  static CompilerTarget For(int card, int newest = std::numeric_limits<int>::max());

  int capability = 0;  // 90 for 9.0.
  bool is_ptx = false;
};

// Code in which no a * b + c is contracted. If the source does not compile, InvalidArgument with
// the compiler's log. Thread-safe.
absl::StatusOr<std::string> CompileKernels(const std::string& source, CompilerTarget target);

// Everything besides the source that decides the code.
std::string CompilerIdentity(CompilerTarget target);

// A process's first compilation is slow, and registers handlers that would crash it if another
// thread called exit() meanwhile. This returns once that is over.
void WarmUpCompiler(CompilerTarget target);

}  // namespace weir

#endif  // WEIR_KERNELS_COMPILER_NVRTC_H_
