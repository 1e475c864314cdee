// The instructions of compute capability 9.0 that the tiled products use. For NVRTC, as text.

#include "kernels/products/selecting.cuh"
#include "kernels/warpgroup.cuh"

namespace weir {

constexpr int kWarpgroup = 128;

// The block's shared memory, from a multiple of 1,024 bytes.
DEVICE Bits SharedStart() {
  extern __shared__ char shared[];
  return (static_cast<Bits>(__cvta_generic_to_shared(shared)) + 1023) & ~1023U;
}

// The compiler then knows that it is the same for the whole warp.
DEVICE int WarpIndex() { return __shfl_sync(~0U, threadIdx.x / 32, 0); }

// An mbarrier.
struct Barrier {
  DEVICE void Start(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  DEVICE void Arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  DEVICE void ArriveInBlock(Bits rank) const {
    asm volatile(
        "{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(address),
        "r"(rank)
        : "memory");
  }
  DEVICE void ArriveExpecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  // The phase does not end before this thread's cp.async copies do.
  DEVICE void ExpectCopies() const {
    asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }
  DEVICE void Await(Bits parity) const {
    asm volatile(
        "{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
        "@!over bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }

  Bits address;
};

// kStages buffers of `kBytes`, which loaders fill and multipliers empty, turn by turn.
template <int kBytes>
struct Ring {
  static constexpr int kBarrierBytes = 1024;

  DEVICE void Start(int fillers, int emptiers) const {
    for (int turn = 0; turn < kStages; ++turn) {
      Full(turn).Start(fillers);
      Empty(turn).Start(emptiers);
    }
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  DEVICE Bits Buffer(Bits turn) const { return start + kBarrierBytes + turn % kStages * kBytes; }
  DEVICE Barrier Full(Bits turn) const { return {start + turn % kStages * 16}; }
  DEVICE Barrier Empty(Bits turn) const { return {start + turn % kStages * 16 + 8}; }
  DEVICE void AwaitFull(Bits turn) const { Full(turn).Await(turn / kStages % 2); }
  DEVICE void AwaitEmpty(Bits turn) const { Empty(turn).Await(turn / kStages % 2 ^ 1); }

  Bits start = SharedStart();
};

// How wgmma is told of a matrix in shared memory. `swizzle` is in bytes, and 0 for none.
DEVICE int64_t Describe(Bits address, int leading_bytes, int stride_bytes, int swizzle) {
  const int64_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : swizzle == 32 ? 3 : 0;
  return (address & 0x3ffff) >> 4 | leading_bytes >> 4 << 16 | int64_t{stride_bytes >> 4} << 32 |
         mode << 62;
}

// For two warpgroups, 0 and 1, that take turns on the tensor cores.
DEVICE void AwaitTurn(int own) { asm volatile("bar.sync %0, 256;" ::"r"(1 + own) : "memory"); }
DEVICE void GiveTurn(int other) { asm volatile("bar.arrive %0, 256;" ::"r"(1 + other) : "memory"); }

// For a block of three warpgroups, whose threads all start with 168 registers.
template <int kRegisters>
DEVICE void SetRegisters() {
  if constexpr (kRegisters > 168) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
  }
}

}  // namespace weir
