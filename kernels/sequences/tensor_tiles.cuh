// Tiles of 16-bit cells in shared memory, and the tensor cores' products with them. NVRTC gets this
// as text, after WEIR_PTX_TYPE.
//
// A warp has 16 rows of the left operand and of the result. Cell e of a lane's result lies in row
// lane / 4 + e / 2 % 2 * 8, and column e / 4 * 8 + lane % 4 * 2 + e % 2. Packed in pairs, the same
// cells are a left operand. That holds for a warp's own products and for those of four warps
// together (compute capability 9.0), which also give the same bits.

#include "kernels/sequences/attention_block.cuh"
#include "kernels/warpgroup.cuh"

namespace weir {

// Panels of 32 or 64 columns, one after another, with the 16-byte pieces of each row permuted as
// the tensor cores expect. It starts at a multiple of 1,024 bytes.
template <int kTileRows, int kCols>
struct Tile {
  static constexpr int kPadded = kCols == 0 ? 32 : (kCols + 31) / 32 * 32;
  static constexpr int kPanel = kPadded % 64 == 0 ? 64 : 32;
  static constexpr int kBytes = kTileRows * kPadded * 2;

  // Of the cell in row + down, where `down` is a multiple of 8.
  __device__ __forceinline__ char* At(unsigned row, unsigned col, int down = 0) const {
    const unsigned plain = (row * kPanel + col % kPanel) * 2;
    return start + (plain ^ (plain / 128 % (kPanel / 8) * 16)) +
           (col / kPanel * kTileRows + down) * kPanel * 2;
  }

  // Calls `visit(cells, row, col, more rows)` for this thread's share of the 16-byte pieces, in
  // rows up to `rows` rounded up to 16.
  template <typename Visit>
  __device__ __forceinline__ void ForEachPiece(int rows, Visit visit) const {
    constexpr int kStep = kThreads / (kPanel / 8);
    const int row = threadIdx.x / (kPanel / 8), col = threadIdx.x % (kPanel / 8) * 8;
    EACH(i, (kTileRows + kStep - 1) / kStep) {
      const int down = i * kStep;
      if (down % 16 == 0 && down >= rows) break;
      if (kTileRows % kStep != 0 && row + down >= kTileRows) break;
      EACH(p, kPadded / kPanel) {
        visit(At(row + down % 8, col, down / 8 * 8) + p * kTileRows * kPanel * 2, row,
              col + p * kPanel, down);
      }
    }
  }

  // With zeros past `rows` and `cols`, as far as the products read.
  __device__ __forceinline__ void Load(const T* from, int64_t stride, int rows, int cols) const {
    ForEachPiece(kByWarpgroups ? kTileRows : rows, [&](char* to, int row, int col, int down) {
      Fetch<T>(to, from + (row * stride + col) + down * stride, down < rows - row ? cols - col : 0);
    });
  }

  // For a warpgroup's product, from this cell on.
  __device__ __forceinline__ unsigned long Descriptor(int row, int col) const {
    const unsigned address = __cvta_generic_to_shared(start);
    const unsigned offset = ((col / kPanel * kTileRows + row) * kPanel + col % kPanel) * 2;
    constexpr unsigned long kLayout = (kPanel == 64 ? 1UL : 2UL) << 62 | kPanel * 1UL << 32;
    return kLayout | (address % (1 << 18) / 16 + offset / 16);
  }

  char* start;
};

__device__ __forceinline__ unsigned PackPair(float low, float high) {
  unsigned pair;
  asm("cvt.rn." WEIR_PTX_TYPE "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Four squares of 8 x 8 cells. Each lane names a row.
template <bool kTransposes>
__device__ __forceinline__ void LoadSquares(unsigned* to, const char* row) {
  const unsigned address = __cvta_generic_to_shared(row);
  if constexpr (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address));
  }
}

#define WEIR_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define WEIR_SUMS_16(i) WEIR_SUMS_4(i), WEIR_SUMS_4(i + 4), WEIR_SUMS_4(i + 8), WEIR_SUMS_4(i + 12)
#define WEIR_LEFT "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3])
#define WEIR_TYPES ".f32." WEIR_PTX_TYPE "." WEIR_PTX_TYPE
#define WEIR_FIRST_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define WEIR_FIRST_32 \
  WEIR_FIRST_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"

// Adds a product of 16 terms to 16 columns.
__device__ __forceinline__ void WarpProduct(float* sums, const unsigned* left,
                                            const unsigned* right) {
  EACH(i, 2) {
    asm("mma.sync.aligned.m16n8k16.row.col" WEIR_TYPES
        ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : WEIR_SUMS_4(4 * i)
        : WEIR_LEFT, "r"(right[2 * i]), "r"(right[2 * i + 1]));
  }
}

// Starts to add a product of 16 terms, which are a tile's rows, to kCols columns.
template <int kCols>
__device__ __forceinline__ void WarpgroupSums(float* sums, const unsigned* left,
                                              unsigned long right) {
  if constexpr (kCols == 32) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n32k16" WEIR_TYPES " {" WEIR_FIRST_16
                 "}, {%16, %17, %18, %19}, %20, 1, 1, 1, 1;"
                 : WEIR_SUMS_16(0)
                 : WEIR_LEFT, "l"(right));
  } else {
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16" WEIR_TYPES " {" WEIR_FIRST_32
                 "}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;"
                 : WEIR_SUMS_16(0), WEIR_SUMS_16(16)
                 : WEIR_LEFT, "l"(right));
  }
}

// Starts a product of 16 terms, which are two tiles' columns, for 64 rows of each.
__device__ __forceinline__ void WarpgroupScores(float* sums, unsigned long left,
                                                unsigned long right, int adds) {
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %34, 0; wgmma.mma_async.sync.aligned.m64n64k16" WEIR_TYPES
      " {" WEIR_FIRST_32 "}, %32, %33, p, 1, 1, 0, 0;}"
      : WEIR_SUMS_16(0), WEIR_SUMS_16(16)
      : "l"(left), "l"(right), "r"(adds));
}

template <int kCount>
__device__ __forceinline__ void BeginProductsInto(float (&sums)[kCount]) {
  Pin(sums);
  BeginProducts();
}

template <int kCount>
__device__ __forceinline__ void AwaitProductsInto(float (&sums)[kCount]) {
  if constexpr (kByWarpgroups) {
    AwaitProducts<0>();
    Pin(sums);
  }
}

// A barrier, after which products may read what the block has written.
__device__ __forceinline__ void ShareTiles() {
  if constexpr (kByWarpgroups) ShowToProducts();
  __syncthreads();
}

}  // namespace weir
