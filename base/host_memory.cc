#include "base/host_memory.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/shape.h"

namespace weir {
namespace {

// A file that is absent, or that says "max", sets no limit.
size_t LowerToLimitIn(const std::filesystem::path& file, size_t bytes) {
  size_t limit = 0;
  return std::ifstream(file) >> limit ? std::min(bytes, limit) : bytes;
}

}  // namespace

absl::StatusOr<std::shared_ptr<void>> AllocateHostMemory(size_t bytes) {
  void* data =
      std::aligned_alloc(kBlockAlignment, RoundUp(std::max<size_t>(bytes, 1), kBlockAlignment));
  if (data == nullptr) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot allocate ", bytes, " bytes of host memory"));
  }
  return std::shared_ptr<void>(data, std::free);
}

size_t UsableHostBytes() {
  const std::filesystem::path root = "/sys/fs/cgroup";
  size_t bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  bytes = LowerToLimitIn(root / "memory/memory.limit_in_bytes", bytes);  // cgroup v1
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    std::filesystem::path folder = root;
    bytes = LowerToLimitIn(folder / "memory.max", bytes);
    for (const std::filesystem::path& part : std::filesystem::path(line.substr(4))) {
      folder /= part;
      bytes = LowerToLimitIn(folder / "memory.max", bytes);
    }
  }
  return bytes;
}

}  // namespace weir
