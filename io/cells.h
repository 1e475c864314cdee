// Reading a binary file's cells as one of Weir's cell types.

#ifndef WEIR_IO_CELLS_H_
#define WEIR_IO_CELLS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "io/file.h"
#include "weir/types.h"

namespace weir {

// The values are NumPy's letters, and one more for bfloat16.
enum class StoredKind : char {
  kFloat = 'f',
  kSigned = 'i',
  kUnsigned = 'u',
  kBool = 'b',
  kBrainFloat = 'B'
};

// How a file stores one cell.
struct CellFormat {
  StoredKind kind = StoredKind::kFloat;
  size_t width = 8;      // In bytes: 2, 4 or 8 for a float, 1 for a bool, any of those otherwise.
  bool swapped = false;  // Whether the byte order is the reverse of this machine's.
};

// The type that the cells get when the caller names none.
DType DefaultDType(const CellFormat& format);

// Whether the file's bytes are already cells of type `dtype`.
bool IsNative(const CellFormat& format, DType dtype);

// Where an array's cells are in a file.
struct StoredArray {
  CellFormat format;
  bool fortran_order = false;
  int64_t rows = 1;
  int64_t cols = 1;
  uint64_t data_offset = 0;
};

// Reads runs of cells, numbered in the file's order, and converts them to one type. One floating
// type rounds to another, but not to a 16-bit infinity. Otherwise a cell whose value would change
// is OutOfRange.
class CellReader {
 public:
  // Its buffer holds at most this many cells, and so stays in the cache.
  static constexpr int64_t kChunkCells = int64_t{1} << 16;

  CellReader(const InputFile& file, const StoredArray& array, DType dtype)
      : file_(file), array_(array), dtype_(dtype) {}

  absl::Status Read(int64_t first, int64_t count, void* out);

 private:
  absl::Status ReadBytes(int64_t first, int64_t count, void* out) const;

  const InputFile& file_;
  const StoredArray array_;
  const DType dtype_;
  std::vector<std::byte> buffer_;
};

}  // namespace weir

#endif  // WEIR_IO_CELLS_H_
