// Deriving keys from words, of which each node and each request has some.

#ifndef WEIR_LINEAGE_HASHER_H_
#define WEIR_LINEAGE_HASHER_H_

#include <array>
#include <bit>
#include <cstdint>

#include "lineage/key.h"
#include "weir/types.h"

namespace weir {

// SipHash with 128 bits, a word at a time. libsodium's wants a buffer, and has only 2 and 4 rounds.
template <int kRounds, int kFinalRounds>
class SipHash {
 public:
  using Pair = std::array<uint64_t, 2>;

  explicit SipHash(const Pair& secret)
      : v0_(secret[0] ^ 0x736f6d6570736575),
        v1_(secret[1] ^ 0x646f72616e646f6d ^ 0xee),
        v2_(secret[0] ^ 0x6c7967656e657261),
        v3_(secret[1] ^ 0x7465646279746573) {}

  [[gnu::always_inline]] void Add(uint64_t word) {
    v3_ ^= word;
    Stir<kRounds>();
    v0_ ^= word;
    bytes_ += sizeof word;
  }

  [[gnu::always_inline]] Pair Finish() && {
    Add(bytes_ << 56);
    v2_ ^= 0xee;
    Stir<kFinalRounds>();
    const uint64_t first = v0_ ^ v1_ ^ v2_ ^ v3_;
    v1_ ^= 0xdd;
    Stir<kFinalRounds>();
    return {first, v0_ ^ v1_ ^ v2_ ^ v3_};
  }

 private:
  template <int kCount>
  [[gnu::always_inline]] void Stir() {
    for (int round = 0; round < kCount; ++round) {
      v0_ += v1_;
      v2_ += v3_;
      v1_ = std::rotl(v1_, 13) ^ v0_;
      v3_ = std::rotl(v3_, 16) ^ v2_;
      v0_ = std::rotl(v0_, 32) + v3_;
      v2_ += v1_;
      v1_ = std::rotl(v1_, 17) ^ v2_;
      v3_ = std::rotl(v3_, 21) ^ v0_;
      v2_ = std::rotl(v2_, 32);
    }
  }

  uint64_t v0_, v1_, v2_, v3_;
  uint64_t bytes_ = 0;
};

// Makes a key that holds only in this process, in a tenth of the time of Key::Digest(). Its secret
// is drawn at random, so nobody can look for words that collide.
class Hasher {
 public:
  Hasher() : hash_(Secret()) {}

  [[gnu::always_inline]] void Add(auto... words) { (hash_.Add(static_cast<uint64_t>(words)), ...); }
  // Its first word says how many follow.
  [[gnu::always_inline]] void AddShape(const Shape& shape) {
    Add(static_cast<uint64_t>(shape.rows) << 8 | static_cast<uint64_t>(shape.dtype) << 1 |
            (shape.is_sparse() ? 1U : 0U),
        shape.cols);
    if (shape.is_sparse()) Add(shape.entries);
  }

  // The key is narrow.
  [[gnu::always_inline]] Key Finish() && {
    const auto [first, second] = std::move(hash_).Finish();
    return {{first, second, 0, 0}};
  }

 private:
  static const std::array<uint64_t, 2>& Secret();

  SipHash<1, 3> hash_;
};

// Whether its first two words are all of it.
inline bool IsNarrow(const Key& key) { return (key.words[2] | key.words[3]) == 0; }

}  // namespace weir

#endif  // WEIR_LINEAGE_HASHER_H_
