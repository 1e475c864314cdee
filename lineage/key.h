// The identity of a value. Within a runtime, equal keys mean equal bits.

#ifndef WEIR_LINEAGE_KEY_H_
#define WEIR_LINEAGE_KEY_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/types/span.h"
#include "base/op.h"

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

// The key of result `index` of an operator that has several.
Key OutputKey(const Key& key, size_t index);
// The key of the same operator, computed by `method`.
inline Key WithMethod(const Key& key, const Method& method) {
  if (method == Method()) return key;
  const auto& [a, b, c, d] = key.words;
  return Key::Digest({a, b, c, d, method.Word(), static_cast<uint64_t>(method.size)});
}
// A quick summary of a list of keys, one at a time. Never a key itself.
inline uint64_t Mix(uint64_t mix, const Key& key) {
  return (mix ^ key.words[0]) * 0x9e3779b97f4a7c15 + 1;
}

}  // namespace weir

#endif  // WEIR_LINEAGE_KEY_H_
