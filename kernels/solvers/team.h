// Loop bodies in which the threads of a team share one line of a matrix.

#ifndef WEIR_KERNELS_SOLVERS_TEAM_H_
#define WEIR_KERNELS_SOLVERS_TEAM_H_

#include <cstdint>
#include <type_traits>

#include "kernels/solvers/cpu_lines.h"
#include "kernels/solvers/numbers.h"

namespace weir {

inline constexpr int kWarpLanes = 32;

// A row or a column.
template <typename T>
struct Line {
  T* cells;
  int64_t step;

  WEIR_INLINE T& operator[](int64_t i) const { return cells[i * step]; }
  WEIR_INLINE Line from(int64_t i) const { return {cells + i * step, step}; }
};

template <typename T>
struct Strided {
  T* cells;
  int64_t row_step, col_step;

  WEIR_INLINE Line<T> row(int64_t i) const { return {cells + i * row_step, col_step}; }
  WEIR_INLINE Line<T> col(int64_t j) const { return {cells + j * col_step, row_step}; }
  WEIR_INLINE Line<T> diagonal() const { return {cells, row_step + col_step}; }
};

// One thread or, on a GPU, a whole warp. All of its members make the same calls.
struct Team {
  int lane = 0;
  int size = 1;

  WEIR_INLINE bool leads() const { return lane == 0; }

  // Calls `use(i, line[i])` for this member's share of [0, count), in order.
  template <typename Cells, typename Use>
  WEIR_INLINE void Read(const Cells& line, int count, Use use) const {
#ifdef __CUDA_ARCH__
    constexpr int kLoadsInFlight = 8;
    for (int first = lane; first < count; first += kLoadsInFlight * size) {
      decltype(+line[0]) cells[kLoadsInFlight] = {};
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (first + i * size < count) cells[i] = line[first + i * size];
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (first + i * size < count) use(first + i * size, cells[i]);
      }
    }
#else
    for (int i = 0; i < count; ++i) use(i, line[i]);
#endif
  }

  // The value of the member whose lane differs by the bit `distance`.
  template <typename V>
  WEIR_INLINE static V Partner(V value, [[maybe_unused]] int distance) {
#ifdef __CUDA_ARCH__
    return __shfl_xor_sync(~0U, value, distance);
#else
    return value;
#endif
  }

  // Every member gets the same bits from these two.
  template <typename V>
  WEIR_INLINE V Sum(V value) const {
    for (int distance = size / 2; distance > 0; distance /= 2) value += Partner(value, distance);
    return value;
  }
  template <typename V>
  WEIR_INLINE V Max(V value) const {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      value = Larger(value, Partner(value, distance));
    }
    return value;
  }

  // Lets the members read what the others have written.
  WEIR_INLINE void Meet() const {
#ifdef __CUDA_ARCH__
    if (size > 1) __syncwarp();
#endif
  }
};

// The largest magnitude in a line, or NaN if it has one.
template <typename T>
WEIR_INLINE std::remove_const_t<T> Peak(Line<T> line, int count, Team team) {
#ifndef __CUDA_ARCH__
  if (line.step == 1) return CpuLines<std::remove_const_t<T>>::Peak(line.cells, count);
#endif
  auto bits = MagnitudeBits(T{0});
  team.Read(line, count, [&](int, T cell) { bits = Larger(bits, MagnitudeBits(cell)); });
  return BitCast<std::remove_const_t<T>>(team.Max(bits));
}

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_TEAM_H_
