// Comparing cells as signed integers, which a CPU does in vector instructions.

#ifndef WEIR_KERNELS_ORDERED_BITS_H_
#define WEIR_KERNELS_ORDERED_BITS_H_

#include <cstdint>
#include <limits>
#include <type_traits>

namespace weir {

template <typename T>
using SignedLike = std::conditional_t<sizeof(T) == sizeof(int32_t), int32_t, int64_t>;

// Floats compare as these do, with -0.0 below 0.0, and with NaN outside the infinities. It is its
// own inverse.
template <typename T>
SignedLike<T> InOrder(SignedLike<T> bits) {
  if constexpr (std::is_integral_v<T>) return bits;
  return bits ^ (bits >> (8 * sizeof bits - 1) & std::numeric_limits<SignedLike<T>>::max());
}

}  // namespace weir

#endif  // WEIR_KERNELS_ORDERED_BITS_H_
