#include "base/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/shape.h"

namespace weir {
namespace {

// A file that is absent, or that says "max", sets no limit.
size_t LowerToLimitIn(const std::filesystem::path& file, size_t bytes) {
  size_t limit = 0;
  return std::ifstream(file) >> limit ? std::min(bytes, limit) : bytes;
}

}  // namespace

// Touching a large block for the first time takes several times as long in small pages.
void* AllocateAligned(size_t bytes) {
  constexpr size_t kPageBytes = 4 << 10;
  constexpr size_t kLeastForHugePages = 4 << 20;
  const size_t alignment = bytes < kLeastForHugePages ? kBlockAlignment : kPageBytes;
  bytes = RoundUp(std::max<size_t>(bytes, 1), alignment);
  void* const data = std::aligned_alloc(alignment, bytes);
  if (data != nullptr && alignment == kPageBytes) madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

absl::StatusOr<std::shared_ptr<void>> AllocateHostMemory(size_t bytes) {
  void* const data = AllocateAligned(bytes);
  if (data == nullptr) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot allocate ", bytes, " bytes of host memory"));
  }
  return std::shared_ptr<void>(data, std::free);
}

size_t CgroupMemoryLimit(const std::filesystem::path& memberships,
                         const std::filesystem::path& mount) {
  size_t bytes = std::numeric_limits<size_t>::max();
  std::ifstream groups(memberships);
  for (std::string line; std::getline(groups, line);) {
    // A number, the controllers, and the group's path. Version 2 lists no controllers.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    const bool is_unified = fields[1].empty();
    if (!is_unified && !absl::StrContains(absl::StrCat(",", fields[1], ","), ",memory,")) continue;
    const char* const file = is_unified ? "memory.max" : "memory.limit_in_bytes";
    std::filesystem::path folder = is_unified ? mount : mount / fields[1];
    bytes = LowerToLimitIn(folder / file, bytes);
    for (const std::filesystem::path& part : std::filesystem::path(fields[2]).relative_path()) {
      folder /= part;
      bytes = LowerToLimitIn(folder / file, bytes);
    }
  }
  return bytes;
}

size_t UsableHostBytes() {
  return std::min(static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE),
                  CgroupMemoryLimit("/proc/self/cgroup", "/sys/fs/cgroup"));
}

}  // namespace weir
