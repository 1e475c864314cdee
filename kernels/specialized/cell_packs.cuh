// Neighbouring cells that one instruction moves. NVRTC gets this as text.

#ifndef WEIR_KERNELS_SPECIALIZED_CELL_PACKS_CUH_
#define WEIR_KERNELS_SPECIALIZED_CELL_PACKS_CUH_

#include "kernels/each.cuh"

namespace weir {

constexpr int kWarp = 32;

template <int kBytes>
__device__ __forceinline__ auto WordOfSize() {
  if constexpr (kBytes >= 16) {
    return uint4();
  } else if constexpr (kBytes == 8) {
    return uint2();
  } else if constexpr (kBytes == 4) {
    return uint32_t();
  } else if constexpr (kBytes == 2) {
    return uint16_t();
  } else {
    return uint8_t();
  }
}

// Its addresses are multiples of kBytesAligned, or of 16. It moves as the widest words that allows.
template <typename Cell, int kCount, int kBytesAligned = kCount * sizeof(Cell)>
struct CellPack {
  using Word = decltype(WordOfSize<kBytesAligned>());
  static constexpr int kWords = kCount * sizeof(Cell) / sizeof(Word);

  static __device__ __forceinline__ CellPack At(const void* address) {
    CellPack pack;
    EACH(i, kWords) pack.words[i] = static_cast<const Word*>(address)[i];
    return pack;
  }

  // In global memory. The compiler may split a plain store.
  __device__ __forceinline__ void StoreAt(void* address) const {
    EACH(i, kWords) __stwb(static_cast<Word*>(address) + i, words[i]);
  }
  __device__ __forceinline__ void ShareAt(void* address) const {
    EACH(i, kWords) static_cast<Word*>(address)[i] = words[i];
  }

  union {
    Cell cells[kCount];
    Word words[kWords];
  };
};

}  // namespace weir

#endif  // WEIR_KERNELS_SPECIALIZED_CELL_PACKS_CUH_
