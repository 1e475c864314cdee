// The methods of Tiers for values that belong to a tenant.

#include <algorithm>

#include "memory/tiers.h"

namespace weir {

void Tiers::AddToShare(Resident& resident, Shelf& shelf) {
  resident.share_shelf_ = &shelf;
  shelf.Add(resident.slot_, &resident);
}

// A tenant's own values go as soon as it is over, so that they never take the place of another's.
void Tiers::HoldToQuotas(Share& share) {
  // The cache has only so many places, and a tenant gets the same part of those as of its bytes.
  constexpr double kLeastValues = 256;
  const double part = static_cast<double>(share.most_cached_bytes) /
                      static_cast<double>(std::max<size_t>(limits_.cached_bytes, 1));
  const double most_values =
      std::max(kLeastValues, part * static_cast<double>(limits_.cached_values));
  while (share.cached.bytes() > share.most_cached_bytes ||
         static_cast<double>(share.cached.size()) > most_values) {
    DropCached(*share.cached.Lowest());
  }
  while (share.inputs.size() > 0 &&
         share.inputs.bytes() + share.held_bytes > share.most_held_bytes) {
    Resident& oldest = *share.inputs.Lowest();
    CountEviction(oldest);
    DropBlock(oldest);
  }
}

std::optional<std::vector<std::shared_ptr<Resident>>> Tiers::Dissolve(Share& share) {
  const auto is_moving = [](Resident* member) {
    return member->is_loading_ || member->is_spilling_;
  };
  if (std::ranges::any_of(share.members, is_moving)) return std::nullopt;
  std::vector<std::shared_ptr<Resident>> results;
  for (Resident* member : std::exchange(share.members, {})) {
    if (!member->has_source()) {
      results.push_back(member->shared_from_this());
      continue;
    }
    if (!member->is_pinned()) DropBlock(*member);
    DropCopy(*member);
    member->share_ = nullptr;
  }
  return results;
}

}  // namespace weir
