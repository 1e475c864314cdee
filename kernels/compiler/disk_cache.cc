#include "kernels/compiler/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace weir {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".weir-cubin";

std::string_view BytesOf(const Key& key) {
  return {reinterpret_cast<const char*>(key.words.data()), sizeof key.words};
}

// An entry is this, and then the cubin.
std::string Seal(const Key& key, std::string_view cubin) {
  return std::string(BytesOf(Key::Digest(absl::StrCat(BytesOf(key), cubin))));
}

}  // namespace

fs::path DefaultKernelFolder() {
  for (const auto& [variable, below] :
       {std::pair{"XDG_CACHE_HOME", "weir/kernels"}, std::pair{"HOME", ".cache/weir/kernels"}}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && root[0] == '/') return fs::path(root) / below;
  }
  return {};
}

bool DiskCache::IsPrivate() const {
  struct stat status = {};
  return stat(folder_.c_str(), &status) == 0 && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
         (status.st_uid == geteuid() || status.st_uid == 0);
}

fs::path DiskCache::PathOf(const Key& key) const {
  return folder_ / absl::StrCat(absl::BytesToHexString(BytesOf(key)), kExtension);
}

std::optional<std::string> DiskCache::Find(const Key& key) const {
  if (!IsPrivate()) return std::nullopt;
  std::ostringstream contents;
  contents << std::ifstream(PathOf(key), std::ios::binary).rdbuf();
  const std::string_view entry = contents.view();
  if (entry.size() <= sizeof(Key)) return std::nullopt;
  const std::string_view cubin = entry.substr(sizeof(Key));
  if (!entry.starts_with(Seal(key, cubin))) return std::nullopt;
  return std::string(cubin);
}

void DiskCache::Store(const Key& key, std::string_view cubin) const {
  std::error_code ignored;
  fs::create_directories(folder_.parent_path(), ignored);
  mkdir(folder_.c_str(), S_IRWXU);
  if (!IsPrivate()) return;
  // Written under another name first, so that a reader sees all of it or none.
  std::string draft = folder_ / absl::StrCat("XXXXXX", kExtension);
  const int file = mkstemps(draft.data(), static_cast<int>(kExtension.size()));
  if (file < 0) return;
  const std::string entry = absl::StrCat(Seal(key, cubin), cubin);
  const bool written = write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (close(file) != 0 || !written || rename(draft.c_str(), PathOf(key).c_str()) != 0) {
    unlink(draft.c_str());
  }
  Prune();
}

void DiskCache::Prune() const {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (fs::directory_iterator next(folder_, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    if (next->path().extension() == kExtension) entries.emplace_back(fs::file_time_type(), *next);
  }
  if (entries.size() <= most_entries_) return;
  for (auto& [written, path] : entries) written = fs::last_write_time(path, error);
  std::ranges::sort(entries);
  entries.resize(entries.size() - most_entries_ * 3 / 4);
  for (const auto& [written, path] : entries) fs::remove(path, error);
}

}  // namespace weir
