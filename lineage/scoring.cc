#include "lineage/scoring.h"

#include <algorithm>
#include <cmath>

namespace weir {

double Score(CachePolicy policy, const Merits& merits) {
  const double saving = static_cast<double>(merits.hits + 1) * merits.seconds / merits.bytes;
  switch (policy) {
    case CachePolicy::kBenefit:
      // A deep value is less likely to be asked for. Each turnover halves what an unused one is
      // worth, which is the same as doubling those that come after it.
      return std::log2(saving / std::sqrt(std::max(merits.height, 1))) + merits.turnovers;
    case CachePolicy::kCostAndSize:
      return saving;
    case CachePolicy::kDagHeight:
      return -merits.height;
    default:
      return 0;
  }
}

bool DeservesCopy(const Merits& merits) {
  constexpr double kLatency = 20e-6;
  constexpr double kBytesPerSecond = 25e9;  // PCIe 4.0 x16.
  constexpr double kOddsAgainstFirstHit = 16;
  const double reload = kLatency + merits.bytes / kBytesPerSecond;
  return merits.seconds > (merits.hits > 0 ? reload : reload * kOddsAgainstFirstHit);
}

Appraiser::Appraiser(CachePolicy policy, size_t bytes, size_t values)
    : policy_(policy),
      cache_bytes_(static_cast<double>(std::max<size_t>(bytes, 1))),
      least_bytes_(cache_bytes_ / static_cast<double>(values)),
      sighted_(values) {}

std::optional<Worth> Appraiser::Appraise(const std::shared_ptr<Value>& value) {
  if (value->has_source()) return std::nullopt;
  Value::Progress& progress = value->progress();
  const Provenance& provenance = value->provenance();
  const auto bytes = static_cast<double>(value->bytes());
  if (!progress.is_admitted) {
    progress.was_seen = sighted_.Sight(value->key().words[0]);
    const bool is_wanted = provenance.is_expensive || progress.was_seen || progress.hits > 0;
    if (!is_wanted || !Tie(value)) return std::nullopt;
    progress.is_admitted = true;
    turnovers_ += std::min(1.0, std::max(bytes, least_bytes_) / cache_bytes_);
  }
  Merits merits = {progress.seconds, bytes, progress.hits + (progress.was_seen ? 1 : 0),
                   provenance.height, turnovers_};
  const bool deserves_copy = DeservesCopy(merits);
  merits.bytes = std::max(bytes, least_bytes_);
  return Worth{Score(policy_, merits), deserves_copy};
}

}  // namespace weir
