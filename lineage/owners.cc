#include "lineage/owners.h"

#include <algorithm>
#include <utility>

namespace weir {

void Charge::Resize(size_t bytes) {
  const size_t before = std::exchange(bytes_, bytes);
  if (share_ != nullptr) share_->held_bytes += bytes - before;
}

std::shared_ptr<Charge> Owners::Find(const Share* share) const {
  for (const std::weak_ptr<Charge>& charge : charges_) {
    if (auto live = charge.lock(); live != nullptr && live->share().get() == share) return live;
  }
  return nullptr;
}

ChargePtr Owners::Add(const std::shared_ptr<Share>& share) {
  const std::scoped_lock lock(mutex_);
  if (ChargePtr standing = Find(share.get())) return standing;
  std::erase_if(charges_, [](const std::weak_ptr<Charge>& old) { return old.expired(); });
  const auto charge = std::make_shared<Charge>(share);
  charge->Resize(bytes_);
  charges_.push_back(charge);
  return charge;
}

void Owners::AddRuntimeForGood() {
  const std::scoped_lock lock(mutex_);
  is_runtimes_ = true;
}

size_t Owners::BytesToAdd(const Share& share) const {
  const std::scoped_lock lock(mutex_);
  return Find(&share) != nullptr ? 0 : bytes_;
}

bool Owners::any() const {
  const std::scoped_lock lock(mutex_);
  return !std::ranges::all_of(charges_, &std::weak_ptr<Charge>::expired);
}

void Owners::Resize(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  bytes_ = bytes;
  for (const std::weak_ptr<Charge>& charge : charges_) {
    if (const std::shared_ptr<Charge> live = charge.lock()) live->Resize(bytes);
  }
}

std::optional<std::shared_ptr<Share>> Owners::Heir() const {
  const std::scoped_lock lock(mutex_);
  if (is_runtimes_ || Find(nullptr) != nullptr) return nullptr;
  for (const std::weak_ptr<Charge>& charge : charges_) {
    const std::shared_ptr<Charge> live = charge.lock();
    if (live != nullptr && live->share() != nullptr && !live->share()->is_closed)
      return live->share();
  }
  return std::nullopt;
}

}  // namespace weir
