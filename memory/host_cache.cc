#include "memory/host_cache.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/trace.h"
#include "memory/tuning.h"

namespace weir {

// Slabs double, so a small workload pins little.
size_t HostCache::SlabBytes(size_t wanted) const {
  return std::min({std::max(wanted, pinned_), kLargestPinnedSlab, budget_ - pinned_});
}

void HostCache::OrderSlab(size_t wanted) {
  const size_t bytes = SlabBytes(wanted);
  if (order_.has_value() || bytes == 0) return;
  auto [promise, slab] = Promise<std::shared_ptr<void>>::Create();
  order_ = {bytes, std::move(slab)};
  pinner_.Post([this, bytes, promise = std::move(promise)]() mutable {
    const TraceRange range("Pin");
    promise.Set(device_.AllocateHost(bytes));
  });
}

absl::Status HostCache::ReceiveSlab() {
  if (!order_.has_value()) return absl::ResourceExhaustedError("the host cache is full");
  Order order = *std::exchange(order_, std::nullopt);
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<void> slab, std::move(order.slab).Get());
  free_.Give({reinterpret_cast<uintptr_t>(slab.get()), order.bytes, slabs_->size()});
  slabs_->push_back(std::move(slab));
  pinned_ += order.bytes;
  return absl::OkStatus();
}

absl::StatusOr<Pieces> HostCache::Take(size_t bytes) {
  while (free_.bytes() < bytes) {
    OrderSlab(bytes - free_.bytes());
    WEIR_RETURN_IF_ERROR(ReceiveSlab());
  }
  Pieces pieces = free_.Take(bytes);
  if (free_.bytes() < std::max(bytes, SlabBytes(0) / 2)) OrderSlab(bytes);
  return pieces;
}

void HostCache::Give(const Pieces& pieces) {
  for (const Piece& piece : pieces) free_.Give(piece);
}

}  // namespace weir
