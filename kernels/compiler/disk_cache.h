// Compiled kernels, kept between processes.

#ifndef WEIR_KERNELS_COMPILER_DISK_CACHE_H_
#define WEIR_KERNELS_COMPILER_DISK_CACHE_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "lineage/key.h"

namespace weir {

// weir/kernels under $XDG_CACHE_HOME or ~/.cache. Empty if neither is known.
std::filesystem::path DefaultKernelFolder();

// Safe for any number of threads and processes. Every failure is a miss: a damaged entry, a folder
// that cannot be written, or one that other users could have put code in. An empty path keeps
// nothing.
class DiskCache {
 public:
  explicit DiskCache(std::filesystem::path folder, size_t most_entries = 4096)
      : folder_(std::move(folder)), most_entries_(most_entries) {}

  std::optional<std::string> Find(const Key& key) const;

  // Past the limit, removes the entries that were written longest ago.
  void Store(const Key& key, std::string_view cubin) const;

 private:
  bool IsPrivate() const;
  std::filesystem::path PathOf(const Key& key) const;
  void Prune() const;

  const std::filesystem::path folder_;
  const size_t most_entries_;
};

}  // namespace weir

#endif  // WEIR_KERNELS_COMPILER_DISK_CACHE_H_
