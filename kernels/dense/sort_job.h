// What a sort reads and writes, and the order that it follows. Compiled for both devices.

#ifndef WEIR_KERNELS_DENSE_SORT_JOB_H_
#define WEIR_KERNELS_DENSE_SORT_JOB_H_

#include <cstdint>
#include <type_traits>

#include "kernels/dense/lines.h"
#include "kernels/loop_body.h"

namespace weir {

template <typename T>
using BitsOf =
    std::conditional_t<sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>,
                       std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

// Ranks the cells of each line by key and then by position, and keeps the first `kept`.
template <typename T>
struct SortJob {
  Lines lines;
  int64_t kept = 0;
  bool descending = false;
  const T* cells = nullptr;
  T* values = nullptr;
  int64_t* positions = nullptr;  // Null if they are not wanted.

  WEIR_INLINE Lines results() const { return {lines.count, kept, lines.interleaved}; }

  // Has as many bits as a T. All NaNs share a key, and so do the two zeros.
  WEIR_INLINE uint64_t KeyAt(int64_t offset) const {
    using Bits = BitsOf<T>;
    constexpr auto kSign = static_cast<Bits>(Bits{1} << (8 * sizeof(T) - 1));
    const T cell = cells[offset];
    const Bits bits = BitCast<Bits>(cell);
    auto key = static_cast<Bits>(std::is_signed_v<T> ? bits ^ kSign : bits);
    if constexpr (!scalar::kIsInteger<T>) {
      key = static_cast<Bits>(scalar::IsNotANumber(cell) ? ~Bits{0}
                              : cell < 0                 ? ~bits
                                                         : bits | kSign);
    }
    return descending ? static_cast<Bits>(~key) : key;
  }

  // The value is read anew, so that it keeps its bits.
  WEIR_INLINE void Emit(int64_t line, int64_t rank, int64_t position) const {
    const int64_t offset = results().OffsetOf(line, rank);
    values[offset] = cells[lines.OffsetOf(line, position)];
    if (positions != nullptr) positions[offset] = position;
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SORT_JOB_H_
