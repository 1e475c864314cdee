// Who holds a value, and what that counts against.

#ifndef WEIR_LINEAGE_OWNERS_H_
#define WEIR_LINEAGE_OWNERS_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>
#include "memory/share.h"

namespace weir {

// One account's hold on one value. While it lives, the value counts against that account's quota,
// and outlasts any other's closing.
class Charge {
 public:
  // The runtime's own account has no share.
  explicit Charge(std::shared_ptr<Share> share) : share_(std::move(share)) {}
  ~Charge() { Resize(0); }

  const std::shared_ptr<Share>& share() const { return share_; }
  size_t bytes() const { return bytes_; }
  void Resize(size_t bytes);

 private:
  const std::shared_ptr<Share> share_;
  size_t bytes_ = 0;
};

using ChargePtr = std::shared_ptr<const Charge>;

// The charges on one value, at most one for each account. Thread-safe. The runtime's own account
// needs one only for what a tenant computed.
class Owners {
 public:
  explicit Owners(size_t bytes) : bytes_(bytes) {}

  ChargePtr Add(const std::shared_ptr<Share>& share);
  // The runtime holds it from now on, for as long as it exists.
  void AddRuntimeForGood();
  // What Add() would add to that share.
  size_t BytesToAdd(const Share& share) const;
  bool any() const;

  // It turns out to take this much.
  void Resize(size_t bytes);
  // The share, which may be null, of some owner that is not closed.
  std::optional<std::shared_ptr<Share>> Heir() const;

 private:
  std::shared_ptr<Charge> Find(const Share* share) const;  // Requires the mutex.

  mutable std::mutex mutex_;  // For all the rest.
  std::vector<std::weak_ptr<Charge>> charges_;
  size_t bytes_;
  bool is_runtimes_ = false;
};

}  // namespace weir

#endif  // WEIR_LINEAGE_OWNERS_H_
