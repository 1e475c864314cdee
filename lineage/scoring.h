// Which results the cache keeps, and in what order it gives them up.

#ifndef WEIR_LINEAGE_SCORING_H_
#define WEIR_LINEAGE_SCORING_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/sightings.h"
#include "lineage/value.h"
#include "memory/cache_queue.h"
#include "weir/cache.h"

namespace weir {

struct Merits {
  double seconds = 0;  // To compute it again.
  double bytes = 1;
  int64_t hits = 0;
  int height = 0;
  double turnovers = 0;  // How many times the cache's size had been admitted, at its last use.
};

// The lowest leaves first and, of equals, the least recently used.
double Score(CachePolicy policy, const Merits& merits);

// Whether copying it to the host and back is likely to beat computing it again.
bool DeservesCopy(const Merits& merits);

// Owned by a device's actor.
class Appraiser {
 public:
  // The cache holds up to `bytes`, in up to `values`.
  Appraiser(CachePolicy policy, size_t bytes, size_t values);

  // For a listed value that has lost its last claim. Nothing, if it is not to be cached.
  std::optional<Worth> Appraise(const std::shared_ptr<Value>& value);

  // From now on, every key is seen for the first time.
  void Forget() { sighted_.Forget(); }

 private:
  const CachePolicy policy_;
  const double cache_bytes_;
  const double least_bytes_;  // What a value takes of the cache, by taking one of its places.
  double turnovers_ = 0;
  Sightings sighted_;
};

}  // namespace weir

#endif  // WEIR_LINEAGE_SCORING_H_
