// Checkpoints in the safetensors format. Link //io:safetensors.

#ifndef WEIR_SAFETENSORS_H_
#define WEIR_SAFETENSORS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weir/host_matrix.h"
#include "weir/types.h"

#pragma GCC visibility push(default)
namespace weir {

struct TensorInfo {
  std::string name;
  std::string stored_type;  // As the file has it, such as "F32" or "BF16".
  std::vector<int64_t> dims;
};

using TensorMetadata = std::map<std::string, std::string>;

// An open checkpoint. Thread-safe, and never throws. Copies share its open files.
//
// A tensor's first dimension gives a matrix's rows, and the rest its columns. So a 1-D tensor is a
// column, and a 0-D one is 1 x 1. An error's message starts with a file's path.
class Safetensors {
 public:
  // Takes a .safetensors file, the .json index of a sharded checkpoint, or a folder that has one
  // such checkpoint. Reads and checks every header, and no cell. Besides the system's errors:
  //   InvalidArgument  another format, a malformed header, or a folder with none or several
  //   DataLoss         a file is truncated, or a shard lacks a tensor that the index puts there
  static absl::StatusOr<Safetensors> Open(const std::filesystem::path& path);

  // In the order of their names.
  const std::vector<TensorInfo>& tensors() const;
  // That of all the shards together. Where they differ, the first by file name counts.
  const TensorMetadata& metadata() const;

  // Copies a tensor into memory. It converts as ReadNpy does, and takes BF16 as it takes F16. Fails
  // with NotFound for an unknown name, and with InvalidArgument for 8-bit floats and complex cells.
  // To get F16, BF16, I32 or U8 cells as they are stored, ask for that type.
  absl::StatusOr<HostMatrix> Read(std::string_view name,
                                  std::optional<DType> dtype = std::nullopt) const;

  // The same, but cells that need no conversion stay in the file, and take no memory but the page
  // cache. You promise that the file is not written or truncated while the matrix lives. It may be
  // deleted, or replaced as WriteSafetensors does.
  absl::StatusOr<HostMatrix> Map(std::string_view name,
                                 std::optional<DType> dtype = std::nullopt) const;

 private:
  struct [[gnu::visibility("hidden")]] Contents;

  explicit Safetensors(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const Contents> contents_;
};

struct NamedTensor {
  std::string name;
  HostMatrix cells;
  // Any with as many cells. By default, its rows and its columns.
  std::optional<std::vector<int64_t>> dims;
};

// Writes one file, and replaces an old one as WriteNpy does. Thread-safe, and never throws. Fails
// with InvalidArgument for a sparse matrix, a name that is given twice, or text that is not UTF-8.
absl::Status WriteSafetensors(const std::filesystem::path& path,
                              absl::Span<const NamedTensor> tensors,
                              const TensorMetadata& metadata = {});

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_SAFETENSORS_H_
