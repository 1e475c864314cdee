// Plain host memory.

#ifndef WEIR_BASE_HOST_MEMORY_H_
#define WEIR_BASE_HOST_MEMORY_H_

#include <cstddef>
#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"

namespace weir {

// Every block starts at a multiple of this, and counts against a budget as a multiple of it.
inline constexpr size_t kBlockAlignment = 256;

// Uninitialised memory, aligned to kBlockAlignment.
absl::StatusOr<std::shared_ptr<void>> AllocateHostMemory(size_t bytes);
// The same for std::free(), or null.
void* AllocateAligned(size_t bytes);

// The machine's memory, or the limit of the process's control group if that is lower.
size_t UsableHostBytes();

// The least memory limit of the cgroups that a file such as /proc/self/cgroup lists, and of their
// ancestors, in either version. Without one, the largest size_t.
size_t CgroupMemoryLimit(const std::filesystem::path& memberships,
                         const std::filesystem::path& mount);

}  // namespace weir

#endif  // WEIR_BASE_HOST_MEMORY_H_
