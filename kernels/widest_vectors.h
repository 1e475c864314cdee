// Compiling a CPU's loop for more than one width of vector.

#ifndef WEIR_KERNELS_WIDEST_VECTORS_H_
#define WEIR_KERNELS_WIDEST_VECTORS_H_

// For a function. Wider vectors give the same bits, since products and sums are rounded apart.
// Clang cannot clone a template, and the choice of a clone runs before ThreadSanitizer is ready.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__) && \
    !defined(__SANITIZE_ADDRESS__)
#define WEIR_WIDEST_VECTORS \
  [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"), gnu::flatten]]
#else
#define WEIR_WIDEST_VECTORS
#endif

namespace weir {

// The same for a lambda. It should capture by value, or its stores might change what it captured.
template <typename Loop>
WEIR_WIDEST_VECTORS void OnWidestVectors(Loop loop) {
  const Loop local = loop;
  local();
}

}  // namespace weir

#endif  // WEIR_KERNELS_WIDEST_VECTORS_H_
