// Compiling a CPU's loop for more than one width of vector.

#ifndef WEIR_KERNELS_WIDEST_VECTORS_H_
#define WEIR_KERNELS_WIDEST_VECTORS_H_

// For a function. Wider vectors give the same bits, since products and sums are rounded apart.
// Clang cannot clone a template, and the choice of a clone runs before ThreadSanitizer is ready.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define WEIR_WIDEST_VECTORS [[gnu::target_clones("avx2", "avx", "default")]]
#else
#define WEIR_WIDEST_VECTORS
#endif

#endif  // WEIR_KERNELS_WIDEST_VECTORS_H_
