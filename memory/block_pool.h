// Device memory under a budget, recycled without calling the driver.

#ifndef WEIR_MEMORY_BLOCK_POOL_H_
#define WEIR_MEMORY_BLOCK_POOL_H_

#include <deque>
#include <list>
#include <memory>
#include <optional>

#include "absl/container/btree_map.h"
#include "absl/status/statusor.h"
#include "device/device.h"
#include "memory/block.h"

namespace weir {

// Owned by a device's actor. Invariant: used_bytes() + spare_bytes() <= budget(), and that sum is
// exactly what the device has been asked for.
class BlockPool {
 public:
  // All allocation and freeing is ordered on `stream`, which does nothing else.
  BlockPool(std::unique_ptr<Stream> stream, Timelines& timelines, size_t budget);
  // Every block must be back, and every ticket passed.
  ~BlockPool();

  // A block of BlockBytes(bytes), which must fit beside used_bytes(). Prefers a spare that work on
  // `stream` need not wait for. Gives nothing if spares are in the way that streams still use, and
  // an error if the device refuses. Rather than free spares to make room, it gives one that
  // IsNearSize() and has at most `most_padding` bytes more.
  absl::StatusOr<std::optional<Block>> Take(size_t bytes, int stream, size_t most_padding);

  // Whether Take() would neither make `stream` wait nor have to free spares.
  bool CanTakeAtOnce(size_t bytes, int stream) const {
    return used_ + spare_ + bytes <= budget_ ||
           FindSpare(bytes, stream, /*may_wait=*/false).has_value();
  }

  // Makes the block a spare at once, even if streams still use it.
  void Give(Block block);

  // The block leaves the budget, as Stream::GiveAway says. No stream may still be using it.
  std::shared_ptr<void> GiveAway(const Block& block, CUstream_st* last_user) {
    used_ -= block.bytes;
    return stream_->GiveAway(block.data, last_user);
  }

  // Frees idle spares, oldest first, until at most `keep_bytes` are left. Returns the bytes freed.
  size_t FreeSpares(size_t keep_bytes);

  // Whether the device has carried out the frees that came before the first call with this `mark`,
  // which starts out empty.
  bool HaveFreesEnded(std::optional<Ticket>& mark);

  // It is almost always idle.
  Stream& stream() const { return *stream_; }
  size_t budget() const { return budget_; }
  size_t used_bytes() const { return used_; }
  size_t spare_bytes() const { return spare_; }
  size_t peak_bytes() const { return peak_; }
  int64_t allocations() const { return allocations_; }

 private:
  using Spares = std::list<Block>;

  Block Remove(Spares::iterator spare);
  std::optional<Spares::iterator> FindSpare(size_t bytes, int stream, bool may_wait) const;

  const std::unique_ptr<Stream> stream_;
  Timelines& timelines_;
  const int line_;
  const size_t budget_;
  Spares spares_;  // Oldest first, here and by size.
  absl::btree_map<size_t, std::deque<Spares::iterator>> by_size_;
  size_t used_ = 0;
  size_t spare_ = 0;
  size_t most_used_ = 0;
  size_t peak_ = 0;
  int64_t allocations_ = 0;
};

}  // namespace weir

#endif  // WEIR_MEMORY_BLOCK_POOL_H_
