#include "weir/safetensors.h"

#include <algorithm>
#include <deque>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"
#include "io/errors.h"
#include "io/safetensors_header.h"
#include "io/safetensors_index.h"

namespace weir {
namespace {

// Calls `body`, and names the file in its error.
template <typename Body>
auto InFile(const std::filesystem::path& path, const Body& body) -> decltype(body()) {
  auto result = CatchExceptions(body);
  if (result.ok()) return result;
  return NameFile(result.status(), path);
}

absl::StatusOr<StoredArray> ArrayOf(const TensorInfo& info, uint64_t offset) {
  const std::optional<CellFormat> format = FormatOfStoredType(info.stored_type);
  if (!format.has_value()) {
    return absl::InvalidArgumentError(absl::StrCat("its cells are ", Quote(info.stored_type),
                                                   "; save it as BF16, F16, F32 or integers"));
  }
  StoredArray array = {.format = *format, .data_offset = offset};
  if (!info.dims.empty()) array.rows = info.dims[0];
  for (size_t i = 1; i < info.dims.size(); ++i) {
    if (__builtin_mul_overflow(array.cols, info.dims[i], &array.cols))
      return absl::InvalidArgumentError("it has too many columns");
  }
  return array;
}

absl::StatusOr<HostMatrix> LoadArray(const InputFile& file, const StoredArray& array,
                                     std::optional<DType> dtype, bool may_map) {
  const Shape shape = {array.rows, array.cols, dtype.value_or(DefaultDType(array.format))};
  WEIR_RETURN_IF_ERROR(CheckShape(shape));
  // The format does not require cells to be aligned.
  if (may_map && shape.cells() > 0 && IsNative(array.format, shape.dtype) &&
      array.data_offset % array.format.width == 0) {
    WEIR_ASSIGN_OR_RETURN(std::shared_ptr<const void> cells,
                          file.Map(array.data_offset, shape.bytes()));
    return HostMatrix::Shared(shape, std::move(cells));
  }
  WEIR_RETURN_IF_ERROR(CheckFitsInMemory(shape, shape.bytes()));
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<void> cells, AllocateHostMemory(shape.bytes()));
  WEIR_RETURN_IF_ERROR(CellReader(file, array, shape.dtype).Read(0, shape.cells(), cells.get()));
  return HostMatrix::Shared(shape, std::move(cells));
}

}  // namespace

struct Safetensors::Contents {
  struct Shard {
    std::filesystem::path path;
    InputFile file;
  };
  struct Place {
    const Shard* shard;
    uint64_t offset;
  };

  // Takes those of the file's tensors that are `wanted`, or all if that is null.
  absl::Status Add(const std::filesystem::path& file_path, const std::set<std::string>* wanted) {
    WEIR_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(file_path));
    WEIR_ASSIGN_OR_RETURN(TensorHeader header, ReadTensorHeader(file));
    const Shard& shard = shards.emplace_back(file_path, std::move(file));
    metadata.merge(header.metadata);
    for (TensorEntry& entry : header.tensors) {
      if (wanted != nullptr && !wanted->contains(entry.info.name)) continue;
      places.emplace(entry.info.name, Place{&shard, entry.begin});
      tensors.push_back(std::move(entry.info));
    }
    if (wanted == nullptr) return absl::OkStatus();
    for (const std::string& name : *wanted) {
      if (!places.contains(name))
        return absl::DataLossError(
            absl::StrCat("lacks ", QuoteName(name), ", which the index puts there"));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<HostMatrix> Load(std::string_view name, std::optional<DType> dtype,
                                  bool may_map) const {
    const auto place = places.find(name);
    return InFile(
        place != places.end() ? place->second.shard->path : path,
        [&]() -> absl::StatusOr<HostMatrix> {
          if (place == places.end())
            return absl::NotFoundError(absl::StrCat("has no tensor ", QuoteName(name)));
          const auto [shard, offset] = place->second;
          const absl::StatusOr<StoredArray> array =
              ArrayOf(*std::ranges::lower_bound(tensors, name, {}, &TensorInfo::name), offset);
          absl::StatusOr<HostMatrix> matrix =
              array.ok() ? LoadArray(shard->file, *array, dtype, may_map) : array.status();
          if (matrix.ok()) return matrix;
          return Annotate(matrix.status(), "tensor " + QuoteName(name));
        });
  }

  std::filesystem::path path;  // Of the one file, or of the index.
  std::deque<Shard> shards;
  std::vector<TensorInfo> tensors;
  std::map<std::string, Place, std::less<>> places;
  TensorMetadata metadata;
};

absl::StatusOr<Safetensors> Safetensors::Open(const std::filesystem::path& path) {
  return CatchExceptions([&]() -> absl::StatusOr<Safetensors> {
    const auto contents = std::make_shared<Contents>();
    WEIR_ASSIGN_OR_RETURN(contents->path, InFile(path, [&] { return FindCheckpoint(path); }));
    const auto add = [&](const std::filesystem::path& file, const std::set<std::string>* wanted) {
      return NameFile(CatchExceptions([&] { return contents->Add(file, wanted); }), file);
    };
    if (contents->path.extension() != ".json") {
      WEIR_RETURN_IF_ERROR(add(contents->path, nullptr));
      return Safetensors(contents);
    }
    WEIR_ASSIGN_OR_RETURN(const ShardIndex index,
                          InFile(contents->path, [&] { return ReadShardIndex(contents->path); }));
    for (const auto& [shard, names] : index)
      WEIR_RETURN_IF_ERROR(add(contents->path.parent_path() / shard, &names));
    std::ranges::sort(contents->tensors, {}, &TensorInfo::name);
    return Safetensors(contents);
  });
}

const std::vector<TensorInfo>& Safetensors::tensors() const { return contents_->tensors; }

const TensorMetadata& Safetensors::metadata() const { return contents_->metadata; }

absl::StatusOr<HostMatrix> Safetensors::Read(std::string_view name,
                                             std::optional<DType> dtype) const {
  return contents_->Load(name, dtype, /*may_map=*/false);
}

absl::StatusOr<HostMatrix> Safetensors::Map(std::string_view name,
                                            std::optional<DType> dtype) const {
  return contents_->Load(name, dtype, /*may_map=*/true);
}

absl::Status WriteSafetensors(const std::filesystem::path& path,
                              absl::Span<const NamedTensor> tensors,
                              const TensorMetadata& metadata) {
  const auto write = [&] {
    // With the widest cells first, every tensor is aligned.
    std::vector<const NamedTensor*> order;
    order.reserve(tensors.size());
    for (const NamedTensor& tensor : tensors) order.push_back(&tensor);
    std::ranges::stable_sort(order, std::greater(), [](const NamedTensor* tensor) {
      return SizeOf(tensor->cells.dtype());
    });
    const absl::StatusOr<std::string> header = FormatTensorHeader(order, metadata);
    WEIR_RETURN_IF_ERROR(header.status());
    return ReplaceFileInPieces(path, [&](AppendBytes append) {
      WEIR_RETURN_IF_ERROR(append(*header));
      for (const NamedTensor* tensor : order) {
        WEIR_RETURN_IF_ERROR(append({static_cast<const char*>(tensor->cells.cells().get()),
                                     tensor->cells.shape().bytes()}));
      }
      return absl::OkStatus();
    });
  };
  return NameFile(CatchExceptions(write), path);
}

}  // namespace weir
