// The header of a safetensors file: its length in 8 bytes, and then JSON that places each tensor.

#ifndef WEIR_IO_SAFETENSORS_HEADER_H_
#define WEIR_IO_SAFETENSORS_HEADER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "io/cells.h"
#include "io/file.h"
#include "weir/safetensors.h"

namespace weir {

// The format's own limit. An index has the same.
inline constexpr uint64_t kMostHeaderBytes = 100'000'000;

// Of tensors, and of items of metadata. Each takes far more memory than its text need.
inline constexpr size_t kMostHeaderEntries = 1 << 18;

absl::Status CheckEntryCount(size_t count);

struct TensorEntry {
  TensorInfo info;
  uint64_t begin = 0;  // Its bytes' place in the file.
  uint64_t end = 0;
};

struct TensorHeader {
  std::vector<TensorEntry> tensors;  // In the order of their names.
  TensorMetadata metadata;
};

// Nothing for a type that Weir does not read.
std::optional<CellFormat> FormatOfStoredType(std::string_view stored_type);

// Succeeds only if the tensors fill the rest of the file exactly, and each has the size of its
// shape.
absl::StatusOr<TensorHeader> ReadTensorHeader(const InputFile& file);

// The bytes that go before the tensors' cells, which follow in this order.
absl::StatusOr<std::string> FormatTensorHeader(absl::Span<const NamedTensor* const> tensors,
                                               const TensorMetadata& metadata);

}  // namespace weir

#endif  // WEIR_IO_SAFETENSORS_HEADER_H_
