// Finding the files of a checkpoint.

#ifndef WEIR_IO_SAFETENSORS_INDEX_H_
#define WEIR_IO_SAFETENSORS_INDEX_H_

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include "absl/status/statusor.h"

namespace weir {

// `path` itself or, if that is a folder, the one index or safetensors file in it.
absl::StatusOr<std::filesystem::path> FindCheckpoint(const std::filesystem::path& path);

// For each shard, the names of its tensors. The shards' paths are relative, and do not lead out of
// the index's folder.
using ShardIndex = std::map<std::string, std::set<std::string>>;
absl::StatusOr<ShardIndex> ReadShardIndex(const std::filesystem::path& path);

}  // namespace weir

#endif  // WEIR_IO_SAFETENSORS_INDEX_H_
