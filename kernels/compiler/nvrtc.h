// CUDA C++ to machine code. Needs no GPU.

#ifndef WEIR_KERNELS_COMPILER_NVRTC_H_
#define WEIR_KERNELS_COMPILER_NVRTC_H_

#include <string>

#include "absl/status/statusor.h"

namespace weir {

// A cubin for a card of `compute_capability` (90 for 9.0), in which no a * b + c is contracted. If
// the source does not compile, InvalidArgument with the compiler's log. Thread-safe.
absl::StatusOr<std::string> CompileCubin(const std::string& source, int compute_capability);

// Everything besides the source that decides the cubin.
std::string CompilerIdentity(int compute_capability);

// A process's first compilation is slow, and registers handlers that would crash it if another
// thread called exit() meanwhile. This returns once that is over.
void WarmUpCompiler(int compute_capability);

}  // namespace weir

#endif  // WEIR_KERNELS_COMPILER_NVRTC_H_
