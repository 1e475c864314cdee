// A sampled product's cells, in a generated sparse kernel. NVRTC gets this as text.

#include "kernels/sparse/lanes.cuh"

namespace weir {

// For each of the first `count` lanes, its entry's row of u times its column's row of v. The whole
// warp calls this, and every lane has a valid entry; with `kOneRow`, all in the same row. A group
// of `kLanes` takes an entry: kDotSums, or fewer if each lane then has at most one pack.
template <typename T, int kLanes, bool kIsAligned, bool kOneRow>
__device__ __forceinline__ T Dots(const Entry& at, int count, const T* u, const T* v,
                                  int64_t rank) {
  constexpr int kGroups = kWarp / kLanes;
  constexpr int kEntries = kLanes < kSteps ? kLanes : kSteps;  // Of a group, at once.
  T own = 0;
  for (int first = 0; first < count; first += kEntries * kGroups) {
    const T* left[kEntries];
    const T* right[kEntries];
    EACH(j, kEntries) {
      const int owner = first + j * kGroups + Lane() / kLanes;
      left[j] = u + (kOneRow ? at.row * rank : FromLane(at.row * rank, owner));
      right[j] = v + FromLane(at.col * rank, owner);
    }
    Pack<T, kEntries> sums = {};
#pragma unroll 2
    for (int64_t k = Lane() % kLanes * kPackCells<T>; k < rank; k += kLanes * kPackCells<T>) {
      Pack<T> a[kEntries], b[kEntries];
      EACH(j, kEntries) {
        a[j] = ReadPack<kIsAligned>(left[j] + k, rank - k);
        b[j] = ReadPack<kIsAligned>(right[j] + k, rank - k);
      }
      EACH(j, kEntries)
      EACH(c, kPackCells<T>) sums.cells[j] = fma(a[j].cells[c], b[j].cells[c], sums.cells[j]);
    }
    sums = JoinLanes<PackSum<T, kEntries>>(sums, 1, kLanes);
    EACH(j, kEntries) {
      const int group = Lane() - first - j * kGroups;
      const T sum = FromLane(sums.cells[j], group * kLanes);
      if (group >= 0 && group < kGroups) own = sum;
    }
  }
  return own + 0;
}

}  // namespace weir
