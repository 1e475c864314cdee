// NumPy's .npy files. Link //io:npy.

#ifndef WEIR_NPY_H_
#define WEIR_NPY_H_

#include <cstdint>
#include <filesystem>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weir/host_matrix.h"
#include "weir/types.h"

#pragma GCC visibility push(default)
namespace weir {

struct NpyOptions {
  // The cell type of the result. Without it, float16 and float32 give float, float64 gives double,
  // and integers and bools give int64. One floating type rounds to another, but fails
  // where a finite cell would become a 16-bit infinity. Every other conversion is exact or fails.
  std::optional<DType> dtype;
  // Reads only `rows` rows from `first_row` on, which must lie inside the array. By default, the
  // rest.
  int64_t first_row = 0;
  std::optional<int64_t> rows;
};

// Reads the array that numpy.save wrote to a regular file: floats, integers or bools, in either
// layout and byte order. A 1-D array gives a column, and a 0-D array 1 x 1. Takes the memory of
// the result and 1 MiB more. Thread-safe, and never throws.
//
// An error's message starts with the path. Besides the system's errors, such as NotFound:
//   InvalidArgument    not an .npy file, another cell type, over two dimensions, or extra bytes
//   DataLoss           the file is truncated
//   ResourceExhausted  the result would not fit in memory
//   OutOfRange         the result's type cannot hold a cell, which the message names
// Only the last comes after the result is allocated, unless the file shrinks during the call.
absl::StatusOr<HostMatrix> ReadNpy(const std::filesystem::path& path,
                                   const NpyOptions& options = {});

// What ReadNpy would give by default, from the header alone.
absl::StatusOr<Shape> ReadNpyShape(const std::filesystem::path& path);

// Writes a 2-D array of the same cell type, which numpy.load reads. `path` holds its old contents
// or the whole new file at every moment, so its directory must be writable. Follows symbolic
// links, and keeps an existing file's permissions. Thread-safe, and never throws.
//
// Fails with the error that `matrix` carries, with InvalidArgument if it is sparse or bfloat16 or
// `path` is something other than a regular file, or with the system's error: ResourceExhausted for
// a full disk.
absl::Status WriteNpy(const std::filesystem::path& path, const HostMatrix& matrix);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_NPY_H_
