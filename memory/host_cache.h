// Pinned host memory for evicted blocks.

#ifndef WEIR_MEMORY_HOST_CACHE_H_
#define WEIR_MEMORY_HOST_CACHE_H_

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "device/device.h"

namespace weir {

struct HostPiece {
  char* data = nullptr;
  size_t bytes = 0;
  size_t slab = 0;
};

// A value's bytes, in order. Any free pieces will do, so fragmentation never refuses a copy.
using HostCopy = std::vector<HostPiece>;

// Used by one thread. Slabs are kept until destruction, because pinning is slow and unpinning
// waits for the whole device.
class HostCache {
 public:
  HostCache(Device& device, size_t budget) : device_(device), budget_(budget) {}

  // Pins more memory if it must. The caller keeps the total taken within the budget.
  absl::StatusOr<HostCopy> Take(size_t bytes);
  void Give(const HostCopy& copy);

 private:
  absl::Status Grow(size_t missing);
  void AddFree(HostPiece piece);

  Device& device_;
  const size_t budget_;
  std::vector<std::shared_ptr<void>> slabs_;
  size_t pinned_ = 0;
  std::map<char*, HostPiece> free_;
  size_t free_bytes_ = 0;
};

}  // namespace weir

#endif  // WEIR_MEMORY_HOST_CACHE_H_
