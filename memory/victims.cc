#include "memory/victims.h"

#include <iterator>

namespace weir {

Rank Victims::RankOf(const Usage& usage) const {
  switch (policy_) {
    case EvictionPolicy::kLeastRecentlyUsed:
      return {Rank::kPlain, 0, usage.last_use};
    case EvictionPolicy::kLeastFrequentlyUsed:
      return {Rank::kPlain, usage.uses, usage.last_use};
    case EvictionPolicy::kFewestBlocks:
      return {Rank::kPlain, usage.bytes, usage.last_use};
    case EvictionPolicy::kNextUse:
      break;
  }
  // A complement puts the latest first. What only one request has read goes before what recurs, so
  // a scan of new values pushes out only its own kind.
  if (usage.next_step.has_value()) return {Rank::kQueued, ~*usage.next_step, usage.last_use};
  if (usage.period == 0) return {Rank::kPlain, 0, usage.last_use};
  return {Rank::kForeseen, ~(usage.last_request + usage.period), usage.last_use};
}

Rank Victims::Add(Resident* resident, const Usage& usage) {
  const Rank rank = RankOf(usage);
  ranked_.emplace(rank, Entry{resident, usage.last_request + 3 * usage.period});
  return rank;
}

Resident* Victims::Choose(size_t bytes, uint64_t request) const {
  if (ranked_.empty()) return nullptr;
  auto chosen = ranked_.begin();

  if (policy_ == EvictionPolicy::kFewestBlocks) {
    chosen = ranked_.lower_bound({Rank::kPlain, bytes});
    if (chosen == ranked_.end()) --chosen;
  } else if (const auto queued = ranked_.lower_bound({Rank::kQueued}); queued != ranked_.begin()) {
    // The value foreseen soonest may have been expected long ago, and never come.
    const auto soonest = std::prev(queued);
    if (soonest->first.tier == Rank::kForeseen && request > soonest->second.stale_after) {
      chosen = soonest;
    }
  }
  return chosen->second.resident;
}

Resident* Victims::First(absl::FunctionRef<bool(const Resident&)> accepts) const {
  for (const auto& [rank, entry] : ranked_) {
    if (accepts(*entry.resident)) return entry.resident;
  }
  return nullptr;
}

}  // namespace weir
