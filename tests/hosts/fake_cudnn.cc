// All that Weir asks of a cuDNN before it trusts it.

#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t cudnnGetVersion() { return OWN_VERSION; }
extern "C" size_t cudnnGetCudartVersion() { return CUDA_VERSION; }
// NOLINTEND(readability-identifier-naming)
