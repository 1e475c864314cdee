// Matrix Market (.mtx) files. Link //io:matrix_market.

#ifndef WEIR_MATRIX_MARKET_H_
#define WEIR_MATRIX_MARKET_H_

#include <filesystem>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weir/host_matrix.h"
#include "weir/types.h"

#pragma GCC visibility push(default)
namespace weir {

struct MatrixMarketOptions {
  // The cell type of the result: float or double. A real value rounds to the nearest, which is
  // infinity past the type's range. An integer value is exact or fails.
  DType dtype = DType::kDouble;
};

// Reads a real, integer or pattern matrix from a regular file. A coordinate file gives a sparse
// matrix, in which repeated entries are added up and listed zeros are stored. An array file gives
// a dense one. The triangle that a symmetric or skew-symmetric file leaves out is filled in.
// Independent of the locale, thread-safe, and never throws.
//
// An error's message starts with the path, and then the line if one is at fault. Besides the
// system's errors, such as NotFound:
//   InvalidArgument    a malformed, ambiguous, compressed, complex or hermitian file
//   DataLoss           the file has fewer entries than it declares
//   ResourceExhausted  reading the declared shape would not fit in memory
//   OutOfRange         the result's type cannot hold an integer value exactly
// Nothing is allocated for a shape that the file's size or the host's memory rules out.
absl::StatusOr<HostMatrix> ReadMatrixMarket(const std::filesystem::path& path,
                                            const MatrixMarketOptions& options = {});

// Writes a general matrix: coordinate if it is sparse and array if not, integer for an integer type
// and real if not. A value has the fewest digits that give the same bits when read as its own type,
// except that a NaN keeps only its sign. `path` holds its old contents or the whole new file at
// every moment, so its directory must be writable. Follows symbolic links, and keeps an existing
// file's permissions. Independent of the locale, thread-safe, and never throws.
//
// Fails with the error that `matrix` carries, with InvalidArgument if `path` is something other
// than a regular file, or with the system's error: ResourceExhausted for a full disk.
absl::Status WriteMatrixMarket(const std::filesystem::path& path, const HostMatrix& matrix);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_MATRIX_MARKET_H_
