// Nodes without inputs, which a fused kernel computes instead of reading.

#ifndef WEIR_LINEAGE_CONSTANTS_H_
#define WEIR_LINEAGE_CONSTANTS_H_

#include <cstdint>
#include <string_view>

#include "weir/matrix.h"

namespace weir {

// `number` in every cell. For int64 it must be whole; `name` is the operator to blame.
Matrix Constant(std::string_view name, const Shape& shape, double number);
Matrix Constant(std::string_view name, const Shape& shape, int64_t number);

// A row or column of int64: first, first + step...
Matrix Indices(std::string_view name, int64_t rows, int64_t cols, int64_t first = 0,
               int64_t step = 1);

// Whether an int64 holds `number` exactly.
bool IsInt64(double number);

}  // namespace weir

#endif  // WEIR_LINEAGE_CONSTANTS_H_
