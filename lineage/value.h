// A key's value on one device, and the claims that keep it.

#ifndef WEIR_LINEAGE_VALUE_H_
#define WEIR_LINEAGE_VALUE_H_

#include <atomic>
#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "lineage/anchors.h"
#include "lineage/key.h"
#include "lineage/owners.h"
#include "memory/resident.h"
#include "weir/types.h"

namespace weir {

class ValueStore;

class Node;

// The recent checkpoints of the loop that a value is part of.
struct Trail {
  struct Mark {
    std::weak_ptr<Node> node;
    int64_t generation;
  };

  std::vector<Mark> marks;
  int64_t generation = 0;  // Of the next.
};

// What the cache goes by, and reports.
struct Provenance {
  std::string name;
  Shape shape;
  int height = 0;
  int distance = 0;  // From values that were kept. See planner/keeping.h.
  bool is_expensive = false;
  Anchors anchors;
  std::shared_ptr<const Trail> trail;
  // Of a function's result: how many the function gave, and this one's share of its time.
  int64_t results = 0;
  double host_seconds = 0;
  // Of a function's result: the key of the formula that the body gave. Two runs may give two.
  std::shared_ptr<const Key> formula;
  double effort = 0;  // Of its step. See planner/passes/passes.h.
  double due = 0;     // Its request's place in the device's backlog.
};

// What a held value's copies on other devices are cached by. They go when it does.
struct Original {
  Key key = Key::Unique();
  AnchorOwner anchor_owner;
};

// A value is planned, then launched (its step is enqueued, or has failed), then settled (the
// verdicts of its step and of all that it came from are in).
class Value final : public Resident {
 public:
  enum class Stage : uint8_t { kPlanned, kLaunched, kSettled };

  using Callbacks = std::list<absl::AnyInvocable<void()>>;

  // Only the device's actor touches this.
  struct Progress {
    Stage stage = Stage::kPlanned;
    absl::Status status;
    bool is_doubtful = false;  // Launched, with a verdict still out that may fail it.
    bool is_admitted = false;  // To the cache.
    bool was_seen = false;     // Its key had been computed before.
    uint64_t request = 0;      // That launched it.
    double seconds = 0;        // To compute it, from what that request started with.
    int64_t hits = 0;
    int urgency = 0;               // Of the step that launched it.
    int readers = 0;               // Unlaunched steps and unfinished calls that want it.
    std::weak_ptr<void> producer;  // Its step, from admission until launch.
    int hits_in_flight = 0;
    bool is_short = false;  // Its step was launched behind nothing long.
    bool is_held = false;   // A call holds it, and so fails if it passes a quota.
    WorkingBytes working;
    Callbacks on_launched;
    Callbacks on_settled;
  };

  // With a `source`, it is an input and is settled from the start.
  Value(std::shared_ptr<ValueStore> store, const Key& key, Provenance provenance,
        std::shared_ptr<const void> source = nullptr)
      : Resident(provenance.shape.bytes(), std::move(source)),
        store_(std::move(store)),
        key_(key),
        provenance_(std::move(provenance)) {}

  ~Value() override { delete original_.load(); }

  Progress& progress() { return progress_; }
  // For the actor: the shape, with the entries that a sparse value has turned out to have.
  Shape shape() const {
    Shape shape = provenance_.shape;
    shape.entries = entries_;
    return shape;
  }
  void SetEntries(int64_t entries) {
    entries_ = entries;
    Resize(shape().bytes());
    owners_.Resize(BlockBytes(bytes()));
  }
  const Key& key() const { return key_; }
  const Provenance& provenance() const { return provenance_; }
  const ValueStore& store() const { return *store_; }
  // Whether its one claim is the only way to it, and its memory is Weir's to write.
  bool is_private() const {
    return !is_listed_ && claims_ == 1 && !has_source() && !is_adopted() && !is_in_history();
  }
  bool is_claimed() const { return claims_.load() > 0; }

  // For any thread.
  const Original& original();
  // Progress::seconds, for any thread. 0 until it is launched.
  std::atomic<double>& priced_seconds() { return priced_seconds_; }
  // How long requests have queued here for its sake, since it was last copied to another device.
  std::atomic<double>& delay_caused() { return delay_caused_; }

  // Whether it may have to wait for a blocking task, which may wait for anything.
  bool awaits_user() const { return awaits_user_; }
  void set_awaits_user(bool awaits) { awaits_user_ = awaits; }
  // Whether its request has to wait for a future that was given to Defer().
  bool awaits_defer() const { return awaits_defer_ && awaits_user_; }
  void MarkAwaitingDefer() { awaits_defer_ = true; }

  // The actor calls each at most once. `was_attempted` says that the step's code ran.
  void PublishSuccess() { has_succeeded_.store(true, std::memory_order_release); }
  void PublishFailure(bool was_attempted) {
    was_attempted_ = was_attempted;
    has_failed_.store(true, std::memory_order_release);
  }
  bool has_succeeded() const {
    return has_succeeded_.load(std::memory_order_acquire) && !has_failed();
  }

  // For the actor, before it skips the value's step. Fails if there is a Demand, and otherwise no
  // more can be made.
  bool TryWithdraw() {
    int none = 0;
    return demands_.compare_exchange_strong(none, kWithdrawn);
  }
  void UndoWithdrawal() { demands_ = 0; }

  Owners& owners() { return owners_; }
  // For the actor, once its last owner has closed. Steps that are admitted already still read it.
  void Revoke(const absl::Status& reason) {
    revocation_ = reason;
    is_revoked_.store(true, std::memory_order_release);
  }
  // For any thread.
  absl::Status CheckNotRevoked() const {
    return is_revoked_.load(std::memory_order_acquire) ? revocation_ : absl::OkStatus();
  }

  // Until it has succeeded, it waits for a caller's stream or for what some tenant holds. A request
  // that has only its key must not come to depend on it.
  bool is_private_work() const { return is_private_work_ && !has_succeeded(); }
  void MarkPrivateWork() { is_private_work_ = true; }

  // An actor has been told of it, and so must be told when it loses its last claim.
  void MarkKnown() {
    if (!is_known_) is_known_ = true;
  }

  // For any thread. The other two may be asked only once this is true.
  bool has_failed() const { return has_failed_.load(std::memory_order_acquire); }
  const absl::Status& failure() const { return progress_.status; }
  bool was_attempted() const { return was_attempted_; }

 private:
  friend class Claim;
  friend class Demand;
  friend class ValueStore;

  static constexpr int kWithdrawn = -1;

  bool TryForget() override;

  const std::shared_ptr<ValueStore> store_;
  const Key key_;
  const Provenance provenance_;
  int64_t entries_ = provenance_.shape.entries;
  std::atomic<int> claims_ = 0;
  std::atomic<bool> is_listed_ = false;  // In the store, under its key.
  std::atomic<int> demands_ = 0;
  std::atomic<bool> is_known_ = true;
  std::atomic<bool> has_succeeded_ = false;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> awaits_user_ = false;
  std::atomic<bool> awaits_defer_ = false;
  std::atomic<const Original*> original_ = nullptr;  // Owned.
  std::atomic<double> priced_seconds_ = 0;
  std::atomic<double> delay_caused_ = 0;
  bool was_attempted_ = false;
  bool is_private_work_ = false;
  std::atomic<bool> is_revoked_ = false;
  absl::Status revocation_;
  // Only the device knows the size of a sparse result.
  Owners owners_{provenance_.shape.is_sparse() && !has_source() ? 0 : BlockBytes(bytes())};
  Progress progress_;
};

// While one lives its value may be spilled, but is not dropped. Any thread may copy or destroy one,
// even after the runtime is gone.
class Claim {
 public:
  Claim() = default;
  explicit Claim(std::shared_ptr<Value> value) : value_(std::move(value)) {
    if (value_ != nullptr) ++value_->claims_;
  }
  Claim(const Claim& other) : Claim(other.value_) {}
  Claim(Claim&&) noexcept = default;
  Claim& operator=(Claim other) noexcept {
    value_.swap(other.value_);
    return *this;
  }
  ~Claim() {
    if (value_ != nullptr) Release();
  }

  explicit operator bool() const { return value_ != nullptr; }
  Value* operator->() const { return value_.get(); }
  const std::shared_ptr<Value>& value() const { return value_; }

 private:
  void Release();

  std::shared_ptr<Value> value_;
};

// A request that is being planned counts on a value which another has started. While one lives, the
// value's step is not skipped, even if that other request is cancelled.
class Demand {
 public:
  // False if the step has been skipped already.
  explicit Demand(const std::shared_ptr<Value>& value);
  Demand(Demand&&) noexcept = default;
  ~Demand() {
    if (value_ != nullptr) --value_->demands_;
  }

  explicit operator bool() const { return value_ != nullptr; }

 private:
  std::shared_ptr<Value> value_;
};

}  // namespace weir

#endif  // WEIR_LINEAGE_VALUE_H_
