// The list of the .cu files that are linked into the program, for loading their kernels.

#ifndef WEIR_KERNELS_ANCHORS_H_
#define WEIR_KERNELS_ANCHORS_H_

#include <vector>

namespace weir {

// An anchor is any kernel of a file: CUDA finds the file's others from it. kernels/anchor.cuh adds
// one as the program starts. Both are thread-safe.
bool AddAnchor(const void* kernel);
std::vector<const void*> Anchors();

}  // namespace weir

#endif  // WEIR_KERNELS_ANCHORS_H_
