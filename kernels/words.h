// Cells that are only moved have no type, just a width.

#ifndef WEIR_KERNELS_WORDS_H_
#define WEIR_KERNELS_WORDS_H_

#include <vector_types.h>

#include <cstddef>
#include <cstdint>

namespace weir {

// Calls `body` with the widest word, of at most kMost bytes, whose size divides `multiple`. That is
// a cell's size, or the bitwise or of some addresses and lengths.
template <size_t kMost, typename Body>
auto WithWord(size_t multiple, Body body) {
  static_assert(kMost == 8 || kMost == 16);
  if constexpr (kMost == 16) {
    if (multiple % 16 == 0) return body(uint4{});
  }
  if (multiple % 8 == 0) return body(uint64_t{});
  if (multiple % 4 == 0) return body(uint32_t{});
  return multiple % 2 == 0 ? body(uint16_t{}) : body(uint8_t{});
}

}  // namespace weir

#endif  // WEIR_KERNELS_WORDS_H_
