#include "lineage/value_store.h"

#include <utility>

#include "async/spin.h"

namespace weir {

bool Value::TryForget() { return store_->UnlistIfUnclaimed(*this); }

const Original& Value::original() {
  const Original* standing = original_;
  if (standing != nullptr) return *standing;
  auto made = std::make_unique<const Original>();
  return original_.compare_exchange_strong(standing, made.get()) ? *made.release() : *standing;
}

void Claim::Release() {
  if (--value_->claims_ > 0 || !value_->is_known_) return;
  value_->store_->on_unclaimed_(value_);
}

Demand::Demand(const std::shared_ptr<Value>& value) {
  for (int count = value->demands_; count != Value::kWithdrawn && value_ == nullptr;) {
    if (value->demands_.compare_exchange_weak(count, count + 1)) value_ = value;
  }
}

Claim ValueStore::Find(const Key& key) {
  const auto lock = LockSoon(mutex_);
  const auto found = values_.find(key);
  return found == values_.end() ? Claim() : Claim(found->second);
}

std::shared_ptr<Value> ValueStore::Peek(const Key& key) {
  const auto lock = LockSoon(mutex_);
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<Value>> ValueStore::PeekAll() {
  const auto lock = LockSoon(mutex_);
  std::vector<std::shared_ptr<Value>> all;
  all.reserve(values_.size());
  for (const auto& [key, value] : values_) all.push_back(value);
  return all;
}

Claim ValueStore::Create(const Key& key, Provenance provenance, bool listed,
                         std::shared_ptr<Share> share, bool awaits_user) {
  // Not in one piece with its counts, which its anchors may keep long after it is gone.
  Claim claim(std::make_unique<Value>(shared_from_this(), key, std::move(provenance)));
  claim->set_awaits_user(awaits_user);
  claim->Join(std::move(share));
  if (listed) List(claim.value());
  return claim;
}

Claim ValueStore::CreateInput(const Key& key, const Shape& shape, std::shared_ptr<const void> cells,
                              bool listed, std::shared_ptr<Share> share) {
  Claim claim(std::make_shared<Value>(shared_from_this(), key, Provenance{"Input", shape},
                                      std::move(cells)));
  claim->progress().stage = Value::Stage::kSettled;
  claim->Join(std::move(share));
  claim->is_known_ = listed;
  claim->PublishSuccess();
  if (listed) List(claim.value());
  return claim;
}

Claim ValueStore::CreateVersion(const Key& key, const Shape& shape) {
  Claim claim = CreateInput(key, shape, nullptr, /*listed=*/false);
  claim->MarkKnown();
  claim->MarkInHistory();
  return claim;
}

void ValueStore::List(const std::shared_ptr<Value>& value) {
  const auto lock = LockSoon(mutex_);
  value->is_listed_ = !closed_ && values_.emplace(value->key_, value).second;
}

Claim ValueStore::CreateFailed(absl::Status failure) {
  Claim claim = CreateInput(Key::Unique(), {}, nullptr, /*listed=*/false);
  claim->progress().status = std::move(failure);
  claim->PublishFailure(/*was_attempted=*/false);
  return claim;
}

void ValueStore::Unlist(Value& value) {
  const auto lock = LockSoon(mutex_);
  Erase(value);
}

bool ValueStore::UnlistIfUnclaimed(Value& value) {
  if (!value.is_listed_) return !value.is_claimed();
  const auto lock = LockSoon(mutex_);
  if (value.is_claimed()) return false;
  Erase(value);
  return true;
}

void ValueStore::UnlistIfUnshared(const Claim& claim) {
  const auto lock = LockSoon(mutex_);
  if (claim->is_listed_ && claim->claims_ == 1) Erase(*claim.value());
}

void ValueStore::Abandon(const std::shared_ptr<Value>& value) {
  value->store_->Unlist(*value);
  value->store_->on_unclaimed_(value);
}

void ValueStore::Erase(Value& value) {
  if (value.is_listed_.exchange(false)) values_.erase(value.key_);
}

void ValueStore::Close() {
  const auto lock = LockSoon(mutex_);
  closed_ = true;
  values_.clear();
}

}  // namespace weir
