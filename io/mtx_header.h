// The header of a Matrix Market file: a banner, comments and a line of sizes.

#ifndef WEIR_IO_MTX_HEADER_H_
#define WEIR_IO_MTX_HEADER_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "io/mtx_text.h"

namespace weir::mtx {

enum class Format : uint8_t { kCoordinate, kArray };
enum class Field : uint8_t { kReal, kInteger, kPattern };
enum class Symmetry : uint8_t { kGeneral, kSymmetric, kSkewSymmetric };

struct Header {
  Format format = Format::kCoordinate;
  Field field = Field::kReal;
  Symmetry symmetry = Symmetry::kGeneral;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t entries = 0;  // How many the file lists, one on each line.
};

// Reads up to and including the line of sizes. Succeeds only if the shape passes CheckShape and the
// rest of the file has room for the entries.
absl::StatusOr<Header> ReadHeader(LineReader& lines);

}  // namespace weir::mtx

#endif  // WEIR_IO_MTX_HEADER_H_
