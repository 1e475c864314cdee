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

Claim ValueStore::Create(const Key& key, size_t bytes, bool listed, bool awaits_user) {
  Claim claim(std::make_shared<Value>(shared_from_this(), key, bytes));
  claim->set_awaits_user(awaits_user);
  if (listed) {
    const std::scoped_lock lock(mutex_);
    claim->is_listed_ = values_.emplace(key, claim.value()).second;
  }
  return claim;
}

Claim ValueStore::CreateInput(const Key& key, size_t bytes, std::shared_ptr<const void> cells) {
  Claim claim(std::make_shared<Value>(shared_from_this(), key, bytes, std::move(cells)));
  claim->progress().stage = Value::Stage::kSettled;
  return claim;
}

Claim ValueStore::CreateFailed(absl::Status failure) {
  Claim claim = CreateInput(Key::Unique(), 0, nullptr);
  claim->progress().status = std::move(failure);
  claim->PublishFailure(/*was_attempted=*/false);
  return claim;
}

void ValueStore::Unlist(Value& value) {
  const std::scoped_lock lock(mutex_);
  Erase(value);
}

bool ValueStore::UnlistIfUnclaimed(Value& value) {
  const std::scoped_lock lock(mutex_);
  if (value.is_claimed()) return false;
  Erase(value);
  return true;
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
