// Which value leaves a full device.

#ifndef WEIR_EVICTION_H_
#define WEIR_EVICTION_H_

#include <cstdint>

#pragma GCC visibility push(default)
namespace weir {

// Under every policy, cached results that nothing needs go first, in the order of CachePolicy.
enum class EvictionPolicy : uint8_t {
  // The value that will be needed last: known for queued steps, and otherwise foreseen from the
  // requests between its last two uses. A scan larger than the budget keeps what fits.
  kNextUse,
  kLeastRecentlyUsed,
  kLeastFrequentlyUsed,
  // The smallest value that frees enough or, failing that, the largest. SystemDS's MIN_EVICT.
  kFewestBlocks,
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_EVICTION_H_
