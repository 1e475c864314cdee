// Pinned host memory for evicted blocks.

#ifndef WEIR_MEMORY_HOST_CACHE_H_
#define WEIR_MEMORY_HOST_CACHE_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "async/worker.h"
#include "device/device.h"
#include "memory/free_list.h"
#include "weir/future.h"

namespace weir {

inline void* AddressOf(const Piece& piece) {
  return reinterpret_cast<void*>(piece.start);  // NOLINT(performance-no-int-to-ptr)
}

// Used by one thread. Pinning is slow, so once the cache is in use a thread of its own stays one
// slab ahead. Slabs are kept until destruction, because unpinning waits for the whole device.
class HostCache {
 public:
  HostCache(Device& device, size_t budget) : device_(device), budget_(budget) {}

  // Waits for more memory if it must. The caller keeps the total taken within the budget.
  absl::StatusOr<Pieces> Take(size_t bytes);
  void Give(const Pieces& pieces);

  // For any thread. While it lives, no slab is freed.
  std::shared_ptr<const void> memory() const { return slabs_; }

 private:
  struct Order {
    size_t bytes;
    Future<std::shared_ptr<void>> slab;
  };

  size_t SlabBytes(size_t wanted) const;
  void OrderSlab(size_t wanted);
  absl::Status ReceiveSlab();

  Device& device_;
  const size_t budget_;
  using Slabs = std::vector<std::shared_ptr<void>>;
  const std::shared_ptr<Slabs> slabs_ = std::make_shared<Slabs>();
  size_t pinned_ = 0;
  FreeList free_;
  std::optional<Order> order_;
  Worker pinner_{"weir-pin"};
};

}  // namespace weir

#endif  // WEIR_MEMORY_HOST_CACHE_H_
