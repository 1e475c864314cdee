#include "lineage/hasher.h"

#include <sodium.h>

namespace weir {

const std::array<uint64_t, 2>& Hasher::Secret() {
  static const auto secret = [] {
    std::array<uint64_t, 2> drawn = {};
    randombytes_buf(drawn.data(), sizeof drawn);
    return drawn;
  }();
  return secret;
}

}  // namespace weir
