// The attributes of one operator: a small struct of its own, kept inline.

#ifndef WEIR_BASE_ATTRIBUTES_H_
#define WEIR_BASE_ATTRIBUTES_H_

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include "absl/types/span.h"

namespace weir {

// Equal attributes have equal words, which is how they go into keys. So the struct can have no
// padding and no floating-point field: pack it, and store a real number's bits.
class Attributes {
 public:
  Attributes() = default;
  template <typename T>
  explicit Attributes(const T& fields) : size_((sizeof(T) + 7) / 8) {
    static_assert(std::has_unique_object_representations_v<T> && sizeof(T) <= sizeof(words_));
    std::memcpy(words_.data(), &fields, sizeof(T));
  }

  // T must be the type that they were made from.
  template <typename T>
  T as() const {
    T fields;
    std::memcpy(static_cast<void*>(&fields), words_.data(), sizeof(T));
    return fields;
  }

  absl::Span<const uint64_t> words() const { return {words_.data(), size_}; }
  friend bool operator==(const Attributes&, const Attributes&) = default;

 private:
  std::array<uint64_t, 4> words_ = {};
  uint8_t size_ = 0;
};

}  // namespace weir

#endif  // WEIR_BASE_ATTRIBUTES_H_
