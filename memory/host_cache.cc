#include "memory/host_cache.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/status.h"

namespace weir {

absl::Status HostCache::Grow(size_t missing) {
  constexpr size_t kLargestSlab = size_t{256} << 20;
  const size_t bytes = std::min({std::max(missing, pinned_), kLargestSlab, budget_ - pinned_});
  if (bytes == 0) return absl::ResourceExhaustedError("the host cache is full");
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<void> slab, device_.AllocateHost(bytes));
  AddFree({static_cast<char*>(slab.get()), bytes, slabs_.size()});
  slabs_.push_back(std::move(slab));
  pinned_ += bytes;
  return absl::OkStatus();
}

absl::StatusOr<HostCopy> HostCache::Take(size_t bytes) {
  while (free_bytes_ < bytes) WEIR_RETURN_IF_ERROR(Grow(bytes - free_bytes_));
  HostCopy copy;
  while (bytes > 0) {
    const HostPiece found = free_.extract(free_.begin()).mapped();
    const size_t taken = std::min(bytes, found.bytes);
    copy.push_back({found.data, taken, found.slab});
    free_bytes_ -= found.bytes;
    if (taken < found.bytes) AddFree({found.data + taken, found.bytes - taken, found.slab});
    bytes -= taken;
  }
  return copy;
}

void HostCache::Give(const HostCopy& copy) {
  for (const HostPiece& piece : copy) AddFree(piece);
}

void HostCache::AddFree(HostPiece piece) {
  free_bytes_ += piece.bytes;
  const auto touch = [](const HostPiece& low, const HostPiece& high) {
    return low.slab == high.slab && low.data + low.bytes == high.data;
  };
  auto next = free_.lower_bound(piece.data);
  if (next != free_.end() && touch(piece, next->second)) {
    piece.bytes += next->second.bytes;
    next = free_.erase(next);
  }
  if (next != free_.begin() && touch(std::prev(next)->second, piece)) {
    std::prev(next)->second.bytes += piece.bytes;
  } else {
    free_.emplace_hint(next, piece.data, piece);
  }
}

}  // namespace weir
