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
  ranked_.Add(rank, Entry{resident, usage.last_request + 3 * usage.period});
  return rank;
}

Resident* Victims::Choose(size_t bytes, uint64_t request) {
  const auto& ranked = ranked_.Sorted();
  if (ranked.empty()) return nullptr;
  auto chosen = ranked.begin();

  if (policy_ == EvictionPolicy::kFewestBlocks) {
    chosen = ranked.lower_bound({Rank::kPlain, bytes});
    if (chosen == ranked.end()) --chosen;
  } else if (const auto queued = ranked.lower_bound({Rank::kQueued}); queued != ranked.begin()) {
    // The value foreseen soonest may have been expected long ago, and never come.
    const auto soonest = std::prev(queued);
    if (soonest->first.tier == Rank::kForeseen && request > soonest->second.stale_after) {
      chosen = soonest;
    }
  }
  return chosen->second.resident;
}

Resident* Victims::First(absl::FunctionRef<bool(const Resident&)> accepts) {
  for (const auto& [rank, entry] : ranked_.Sorted()) {
    if (accepts(*entry.resident)) return entry.resident;
  }
  return nullptr;
}

}  // namespace weir
