// The header of an .npy file: a magic string, a version, a length and a Python dictionary.

#ifndef WEIR_IO_NPY_HEADER_H_
#define WEIR_IO_NPY_HEADER_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "io/cells.h"
#include "io/file.h"
#include "weir/types.h"

namespace weir::npy {

// Succeeds only if the shape is within kMaxCells and the rest of the file is exactly its cells.
absl::StatusOr<StoredArray> ReadHeader(const InputFile& file);

// The bytes that go before row-major cells in this machine's byte order.
std::string FormatHeader(const Shape& shape);

}  // namespace weir::npy

#endif  // WEIR_IO_NPY_HEADER_H_
