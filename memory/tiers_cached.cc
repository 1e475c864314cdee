// The methods of Tiers for cached values, which may be dropped.

#include <algorithm>

#include "memory/tiers.h"

namespace weir {

void Tiers::MarkCached(Resident& resident, const Worth& worth) {
  resident.worth_ = worth;
  if (!resident.is_pinned()) Shelve(resident);
}

void Tiers::MarkNeeded(Resident& resident) {
  if (!resident.is_cached()) return;
  resident.worth_.reset();
  List(resident);
}

// Puts it on the shelf of its highest tier, and then holds both shelves to their limits.
void Tiers::Shelve(Resident& resident) {
  Unlist(resident);
  const bool on_device = resident.on_device();
  if (!on_device && !(resident.host_copy_.has_value() && resident.worth_->deserves_copy)) {
    return DropCached(resident);
  }
  DropSecondCopy(resident);
  resident.shelf_ = on_device ? &device_shelf_ : &host_shelf_;
  resident.usage_.last_use = ++uses_;
  resident.slot_ = {resident.worth_->score, uses_,
                    on_device ? resident.block_->bytes : resident.bytes()};
  resident.shelf_->Add(resident.slot_, &resident);

  const std::shared_ptr<Share> share = resident.share_;
  if (share != nullptr) AddToShare(resident, share->cached);

  // One that can never fit must not push out the others first.
  if (share != nullptr && resident.slot_.bytes > share->most_cached_bytes) {
    DropCached(resident);
  } else if (resident.slot_.bytes >
             (on_device ? limits_.cached_bytes : limits_.host_cached_bytes)) {
    Retire(resident);
  }
  if (share != nullptr) HoldToQuotas(*share);
  while (cached_bytes() > limits_.cached_bytes) Retire(*device_shelf_.Lowest());
  while (host_cached_bytes() > limits_.host_cached_bytes) DropCached(*host_shelf_.Lowest());
  while (device_shelf_.size() + host_shelf_.size() > limits_.cached_values) {
    DropCached(*(device_shelf_.size() > host_shelf_.size() ? device_shelf_ : host_shelf_).Lowest());
  }
}

// Takes it off its shelf: to the host if it can go there, or else for good.
void Tiers::Retire(Resident& resident) {
  if (!MayDemote(resident)) return DropCached(resident);
  const Worth worth = *resident.worth_;
  demoting_.insert(&resident);
  demoting_bytes_ += resident.bytes();
  Spill(resident, Target::kHost);
  resident.worth_ = worth;
}

bool Tiers::MayDemote(const Resident& resident) {
  const size_t bytes = resident.bytes();
  if (!resident.on_device() || !resident.worth_->deserves_copy || bytes == 0 ||
      bytes > limits_.host_cached_bytes || TargetFor(resident.bytes()) != Target::kHost) {
    return false;
  }
  // A copy keeps its block until it ends, so few may wait their turn.
  if (demoting_bytes_ > pool_.budget() / 4) return false;
  return host_cached_bytes() + bytes <= limits_.host_cached_bytes ||
         host_shelf_.Lowest()->slot_.score <= resident.worth_->score;
}

void Tiers::EndDemotion(Resident& resident, bool has_copy) {
  demoting_bytes_ -= resident.bytes();
  if (!resident.is_cached() || resident.pins_ > 1) return;
  if (!has_copy) return DropCached(resident);
  CountEviction(resident);
  DropBlock(resident);
}

void Tiers::DropCached(Resident& resident) {
  if (!resident.TryForget()) return MarkNeeded(resident);
  if (resident.on_device()) CountEviction(resident);
  Discard(resident);
}

void Tiers::DropDemoting() {
  for (Resident* resident : demoting_) {
    if (resident->is_cached()) DropCached(*resident);
  }
}

void Tiers::Recycle(size_t bytes) {
  Resident* const cached = device_shelf_.LowestFor(bytes);
  if (cached != nullptr && !MayDemote(*cached)) DropCached(*cached);
}

void Tiers::Trim(Shelf& shelf, double fraction) {
  const auto kept = static_cast<size_t>(static_cast<double>(shelf.bytes()) * (1 - fraction));
  while (shelf.bytes() > kept || (fraction == 1 && shelf.size() > 0)) DropCached(*shelf.Lowest());
}

}  // namespace weir
