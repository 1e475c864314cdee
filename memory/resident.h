// Where one value's bytes are.

#ifndef WEIR_MEMORY_RESIDENT_H_
#define WEIR_MEMORY_RESIDENT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "memory/block.h"
#include "memory/host_cache.h"

namespace weir {

// Any thread may create one, by shared_ptr. After that only its device's Residency touches it.
//
// Once written, it has a block or a clean copy or both, until it is discarded.
class Resident : public std::enable_shared_from_this<Resident> {
 public:
  // `source`, if given, is an unchanging copy in pageable host memory.
  explicit Resident(size_t bytes, std::shared_ptr<const void> source = nullptr)
      : bytes_(bytes), source_(std::move(source)) {}
  virtual ~Resident() = default;

  size_t bytes() const { return bytes_; }
  bool has_source() const { return source_ != nullptr; }
  bool on_device() const { return block_.has_value(); }
  // The work that put it in its block.
  Ticket written() const { return block_.has_value() ? block_->write : Ticket{}; }

 protected:
  // Asks the owner of a cached value to forget it. False if someone has claimed it meanwhile.
  virtual bool TryForget() { return false; }

 private:
  friend class Lease;
  friend class Residency;

  // Victims go in ascending order: cached values first, and the least recently used of each kind.
  struct Rank {
    bool is_wanted = false;
    uint64_t last_use = 0;
    auto operator<=>(const Rank&) const = default;
  };

  bool is_clean() const { return source_ != nullptr || spilled_.has_value(); }

  const size_t bytes_;
  std::shared_ptr<const void> source_;
  std::optional<Block> block_;
  std::optional<HostCopy> spilled_;
  Ticket spilled_read_;  // The last reload.
  int pins_ = 0;         // Leases and copies under way. A pinned block stays where it is.
  bool is_cached_ = false;
  bool is_discarded_ = false;  // Its memory goes when the last pin does.
  bool is_loading_ = false;    // The block's upload is not yet enqueued.
  std::vector<absl::AnyInvocable<void(const absl::Status&)>> on_loaded_;
  std::optional<Rank> rank_;  // Set while it is a candidate victim.
};

}  // namespace weir

#endif  // WEIR_MEMORY_RESIDENT_H_
