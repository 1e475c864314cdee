// Runs of neighbouring cells, in which a GPU reads dense rows. Compiled for the CPU, by nvcc and,
// as text, by NVRTC.

#ifndef WEIR_KERNELS_SPARSE_PACKS_H_
#define WEIR_KERNELS_SPARSE_PACKS_H_

namespace weir {

// The most that one instruction loads.
inline constexpr int kPackBytes = 16;

template <typename T>
inline constexpr int kPackCells = kPackBytes / sizeof(T);

template <typename T, int kSize = kPackCells<T>>
struct alignas(kSize < kPackCells<T> ? kSize * sizeof(T) : kPackBytes) Pack {
  T cells[kSize];  // NOLINT(modernize-avoid-c-arrays): for device code.
};

// The order of a sampled product's cell on a GPU. The packs of the two rows are dealt in turn to
// this many sums, each of which takes its cells in order, by fused multiply-add. Neighbouring sums
// are added in pairs until one is left, and then 0 is. That last step hides the only trace that
// padding with zeros can leave, the sign of a zero.
inline constexpr int kDotSums = 8;

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_PACKS_H_
