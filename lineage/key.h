// The identity of a value. Equal keys mean equal values, up to rounding.

#ifndef WEIR_LINEAGE_KEY_H_
#define WEIR_LINEAGE_KEY_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/types/span.h"

namespace weir {

struct Key {
  std::array<uint64_t, 4> words = {};

  // Equal to no other key in this process.
  static Key Unique();

  // BLAKE2b-256.
  static Key Digest(std::string_view bytes);
  static Key Digest(absl::Span<const uint64_t> words);

  friend bool operator==(const Key&, const Key&) = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Key& key) {
    return Hash::combine(std::move(hash), key.words[0]);
  }
};

}  // namespace weir

#endif  // WEIR_LINEAGE_KEY_H_
