#include "lineage/value_store.h"

#include <utility>

namespace weir {

bool Value::TryForget() { return store_->UnlistIfUnclaimed(*this); }

Claim::~Claim() {
  if (value_ != nullptr && --value_->claims_ == 0) value_->store_->on_unclaimed_(value_);
}

Claim ValueStore::Find(const Key& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = values_.find(key);
  return found == values_.end() ? Claim() : Claim(found->second);
}

std::shared_ptr<Value> ValueStore::Peek(const Key& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<Value>> ValueStore::PeekAll() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Value>> all;
  all.reserve(values_.size());
  for (const auto& [key, value] : values_) all.push_back(value);
  return all;
}

Claim ValueStore::Create(const Key& key, Provenance provenance, bool listed, bool awaits_user) {
  // Not in one piece with its counts, which its anchors may keep long after it is gone.
  Claim claim(std::make_unique<Value>(shared_from_this(), key, std::move(provenance)));
  claim->set_awaits_user(awaits_user);
  if (listed) List(claim.value());
  return claim;
}

Claim ValueStore::CreateInput(const Key& key, const Shape& shape, std::shared_ptr<const void> cells,
                              bool listed) {
  Claim claim(std::make_shared<Value>(shared_from_this(), key, Provenance{"Input", shape},
                                      std::move(cells)));
  claim->progress().stage = Value::Stage::kSettled;
  if (listed) List(claim.value());
  return claim;
}

void ValueStore::List(const std::shared_ptr<Value>& value) {
  const std::scoped_lock lock(mutex_);
  value->is_listed_ = !closed_ && values_.emplace(value->key_, value).second;
}

Claim ValueStore::CreateFailed(absl::Status failure) {
  Claim claim = CreateInput(Key::Unique(), {}, nullptr, /*listed=*/false);
  claim->progress().status = std::move(failure);
  claim->PublishFailure(/*was_attempted=*/false);
  return claim;
}

void ValueStore::Unlist(Value& value) {
  const std::scoped_lock lock(mutex_);
  Erase(value);
}

bool ValueStore::UnlistIfUnclaimed(Value& value) {
  if (!value.is_listed_) return !value.is_claimed();
  const std::scoped_lock lock(mutex_);
  if (value.is_claimed()) return false;
  Erase(value);
  return true;
}

void ValueStore::Abandon(const std::shared_ptr<Value>& value) {
  value->store_->Unlist(*value);
  value->store_->on_unclaimed_(value);
}

void ValueStore::Erase(Value& value) {
  if (value.is_listed_.exchange(false)) values_.erase(value.key_);
}

void ValueStore::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  values_.clear();
}

}  // namespace weir
