// Converting the cells of an .npy file to Weir's cell types.

#ifndef WEIR_IO_NPY_CELLS_H_
#define WEIR_IO_NPY_CELLS_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "weir/types.h"

namespace weir::npy {

// The values are NumPy's letters.
enum class Kind : char { kFloat = 'f', kSigned = 'i', kUnsigned = 'u', kBool = 'b' };

// How a file stores one cell.
struct CellFormat {
  Kind kind = Kind::kFloat;
  size_t width = 8;      // In bytes: 2, 4 or 8 for a float, 1 for a bool, any of those otherwise.
  bool swapped = false;  // Whether the byte order is the reverse of this machine's.
};

// The type that the cells get when the caller names none.
DType DefaultDType(const CellFormat& format);

// Whether the file's bytes are already cells of type `dtype`.
bool IsNative(const CellFormat& format, DType dtype);

struct LostCell {
  size_t index;
  std::string value;
};

// Converts the cells in `bytes`, which it may overwrite, to cells of type `dtype` at `out`. Double
// to float rounds. Otherwise it stops at the first cell whose value would change, and returns it.
std::optional<LostCell> ConvertCells(const CellFormat& format, std::span<std::byte> bytes,
                                     DType dtype, void* out);

}  // namespace weir::npy

#endif  // WEIR_IO_NPY_CELLS_H_
