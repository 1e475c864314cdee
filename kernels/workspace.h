// Cutting one workspace into arrays.

#ifndef WEIR_KERNELS_WORKSPACE_H_
#define WEIR_KERNELS_WORKSPACE_H_

#include <cstddef>

#include "base/host_memory.h"
#include "base/shape.h"

namespace weir {

// Hands out aligned arrays, one after another. With a null base it only adds up their sizes, so one
// function can both size and lay out a workspace.
class WorkspaceCursor {
 public:
  explicit WorkspaceCursor(void* base = nullptr) : base_(static_cast<char*>(base)) {}

  template <typename T>
  T* Take(size_t count) {
    T* array = base_ != nullptr ? reinterpret_cast<T*>(base_ + used_) : nullptr;
    used_ += RoundUp(count * sizeof(T), kBlockAlignment);
    return array;
  }

  size_t used() const { return used_; }

 private:
  char* const base_;
  size_t used_ = 0;
};

}  // namespace weir

#endif  // WEIR_KERNELS_WORKSPACE_H_
