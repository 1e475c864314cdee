// The reuse cache's policies, and what it reports. See docs/reuse.md.

#ifndef WEIR_CACHE_H_
#define WEIR_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>

#include "weir/types.h"

#pragma GCC visibility push(default)
namespace weir {

// Which cached result leaves first. All but the first are SystemDS's, for comparison.
enum class CachePolicy : uint8_t {
  // The one that saves least time for its size, given its hits, its depth and when it was last
  // used.
  kBenefit,
  kLeastRecentlyUsed,
  kCostAndSize,  // The lowest of uses x seconds to compute / bytes.
  kDagHeight,    // The one furthest from its inputs.
};

enum class CacheTier : uint8_t { kInFlight, kDevice, kHost, kDisk };

// A result that a request could find by its key.
struct CacheEntry {
  std::string name;  // Of its operator, task or function.
  Shape shape;
  size_t bytes = 0;
  int device = 0;  // A position in Runtime::devices().
  CacheTier tier = CacheTier::kInFlight;
  int64_t hits = 0;
  double seconds = 0;   // An estimate of what computing it took.
  bool in_use = false;  // A request or a held Matrix needs it, so it cannot be dropped.
};

// One line, without its end.
std::ostream& operator<<(std::ostream& out, const CacheEntry& entry);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_CACHE_H_
