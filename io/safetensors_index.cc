#include "io/safetensors_index.h"

#include <algorithm>
#include <system_error>
#include <vector>
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "io/errors.h"
#include "io/file.h"
#include "io/json_walk.h"
#include "io/safetensors_header.h"

namespace weir {
namespace {

namespace fs = std::filesystem;

bool StaysInside(const std::string& shard) {
  const fs::path path(shard);
  return !shard.empty() && shard.size() < 256 && std::ranges::none_of(shard, absl::ascii_iscntrl) &&
         path.is_relative() && std::ranges::count(path, fs::path("..")) == 0;
}

}  // namespace

absl::StatusOr<fs::path> FindCheckpoint(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return path;
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error))
    names.insert(entry.path().filename());
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list");
  // A model's folder may have adapters or other precisions beside it.
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"}) {
    if (names.contains(usual)) return path / usual;
  }
  for (const std::string_view ending : {".safetensors.index.json", ".safetensors"}) {
    std::vector<std::string> found;
    std::ranges::copy_if(names, std::back_inserter(found), [&](const std::string& name) {
      return name.ends_with(ending) && !name.starts_with('.');
    });
    if (found.size() == 1) return path / found[0];
    if (found.empty()) continue;
    return absl::InvalidArgumentError(absl::StrCat("has ", found.size(), " checkpoints, such as ",
                                                   QuoteName(found[0]),
                                                   "; name one, or add an index"));
  }
  return absl::InvalidArgumentError("is a folder with no .safetensors file");
}

absl::StatusOr<ShardIndex> ReadShardIndex(const fs::path& path) {
  WEIR_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  if (file.size() > kMostHeaderBytes)
    return absl::InvalidArgumentError(
        absl::StrCat("is past the limit of ", kMostHeaderBytes, " bytes"));
  WEIR_ASSIGN_OR_RETURN(const std::string text, file.ReadAtMost(0, file.size()));
  ShardIndex index;
  absl::flat_hash_set<std::string> names;
  bool has_map = false;
  WEIR_RETURN_IF_ERROR(WalkJson(text, [&](JsonPath keys, const nlohmann::json& value) {
    if (keys.empty() || keys[0] != "weight_map") return absl::OkStatus();
    if (keys.size() == 1) has_map = value.is_object();
    if (keys.size() == 1 || !has_map) return absl::OkStatus();
    const auto* const shard = value.get_ptr<const std::string*>();
    const char* const fault = shard == nullptr || !StaysInside(*shard)
                                  ? " is not put in a file inside the index's folder"
                              : !names.insert(keys[1]).second ? " is listed twice"
                                                              : nullptr;
    if (fault != nullptr)
      return absl::InvalidArgumentError(absl::StrCat("tensor ", QuoteName(keys[1]), fault));
    index[fs::path(*shard).lexically_normal()].insert(keys[1]);
    return CheckEntryCount(names.size());
  }));
  if (!has_map)
    return absl::InvalidArgumentError("is not a checkpoint's index: it has no weight_map");
  return index;
}

}  // namespace weir
