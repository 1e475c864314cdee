#include "lineage/key.h"

#include <sodium.h>

#include <atomic>

namespace weir {

// No hash will be so small a number.
Key Key::Unique() {
  static std::atomic<uint64_t> issued = 0;
  return {{issued.fetch_add(1, std::memory_order_relaxed) + 1, 0, 0, 0}};
}

Key Key::Digest(std::string_view bytes) {
  // This picks the fastest implementation. Hashing works even if it fails.
  [[maybe_unused]] static const int initialised = sodium_init();
  Key key;
  crypto_generichash(reinterpret_cast<unsigned char*>(key.words.data()), sizeof key.words,
                     reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), nullptr,
                     0);
  return key;
}

Key Key::Digest(absl::Span<const uint64_t> words) {
  return Digest(std::string_view(reinterpret_cast<const char*>(words.data()),
                                 words.size() * sizeof(uint64_t)));
}

// A digest plus a constant is as unlikely to be another digest, or another such sum, as any digest.
Key OutputKey(const Key& key, size_t index) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  Key output = key;
  for (uint64_t& word : output.words) word += (index + 1) * kOdd;
  return output;
}

}  // namespace weir
