// The hash behind nodes' keys.

#include "lineage/hasher.h"

#include <sodium.h>

#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace weir {
namespace {

TEST(HasherTest, SipHashAgreesWithLibsodiumAtEveryLength) {
  std::mt19937_64 random(1);
  std::vector<uint64_t> words;
  for (; words.size() < 70; words.push_back(random())) {
    const std::array<uint64_t, 2> secret = {random(), random()};
    SipHash<2, 4> hash(secret);
    for (uint64_t word : words) hash.Add(word);
    std::array<uint64_t, 2> expected = {};
    crypto_shorthash_siphashx24(reinterpret_cast<unsigned char*>(expected.data()),
                                reinterpret_cast<const unsigned char*>(words.data()),
                                words.size() * sizeof(uint64_t),
                                reinterpret_cast<const unsigned char*>(secret.data()));
    EXPECT_EQ(std::move(hash).Finish(), expected) << words.size() << " words";
  }
}

}  // namespace
}  // namespace weir
