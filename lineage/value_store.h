// The reuse cache: one device's values, by key.

#ifndef WEIR_LINEAGE_VALUE_STORE_H_
#define WEIR_LINEAGE_VALUE_STORE_H_

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "lineage/key.h"
#include "lineage/value.h"

namespace weir {

// Thread-safe; own it by shared_ptr. It lists values from the moment they are planned, so work in
// flight is shared like finished work. A value's claims rise from zero only under the lock that
// forgetting it takes, so a probe never returns memory that is being recycled.
class ValueStore : public std::enable_shared_from_this<ValueStore> {
 public:
  // `on_unclaimed` is called, on any thread, each time a value loses its last claim.
  explicit ValueStore(std::function<void(std::shared_ptr<Value>)> on_unclaimed)
      : on_unclaimed_(std::move(on_unclaimed)) {}

  // Claims the value listed under `key`, if there is one.
  Claim Find(const Key& key);

  // Claims nothing, so the value may be dropped at any time.
  std::shared_ptr<Value> Peek(const Key& key);

  std::vector<std::shared_ptr<Value>> PeekAll();

  // A planned value. With `listed`, probes find it from now on, unless its key is taken.
  Claim Create(const Key& key, Provenance provenance, bool listed,
               std::shared_ptr<Share> share = nullptr, bool awaits_user = false);

  // A settled value whose cells are in host memory. Its node finds it, so it needs to be `listed`
  // only if other nodes may have its key.
  Claim CreateInput(const Key& key, const Shape& shape, std::shared_ptr<const void> cells,
                    bool listed, std::shared_ptr<Share> share = nullptr);

  // A settled value for an actor to add to a History, before any step reads it.
  Claim CreateVersion(const Key& key, const Shape& shape);

  // A settled value that stands for one which cannot be had.
  Claim CreateFailed(absl::Status failure);

  static bool IsListed(const Value& value) { return value.is_listed_; }

  // Later probes miss it. Those who have claimed it keep it.
  void Unlist(Value& value);

  // The same, unless it is claimed. Says whether it was not.
  bool UnlistIfUnclaimed(Value& value);
  // The same, unless it has a claim besides this one.
  void UnlistIfUnshared(const Claim& claim);
  // Nobody can ask for it again, so it goes once it is unclaimed.
  static void Abandon(const std::shared_ptr<Value>& value);

  // Forgets every value. The device is going away.
  void Close();
  bool is_closed() const { return closed_; }

 private:
  friend class Claim;
  friend class Value;

  void List(const std::shared_ptr<Value>& value);
  void Erase(Value& value);  // Requires `mutex_`.

  const std::function<void(std::shared_ptr<Value>)> on_unclaimed_;
  std::mutex mutex_;
  absl::flat_hash_map<Key, std::shared_ptr<Value>> values_;
  std::atomic<bool> closed_ = false;
};

}  // namespace weir

#endif  // WEIR_LINEAGE_VALUE_STORE_H_
