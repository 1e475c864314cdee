// Nodes without inputs, which a fused kernel computes instead of reading.

#ifndef WEIR_OPS_CONSTANTS_H_
#define WEIR_OPS_CONSTANTS_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include "weir/matrix.h"

namespace weir {

struct FillAttrs {
  int64_t bits = 0;  // See FillValue().
};

// Along the one side that is not 1.
struct IndexAttrs {
  int64_t first = 0;
  int64_t step = 1;
};

// `number` in every cell. An integer type must hold it; `name` is the operator to blame.
Matrix Constant(std::string_view name, const Shape& shape, Number number);

// An integer type must hold it exactly. For a 16-bit type it must be in the normal range, and exact
// if it is whole. Float and double take any number.
bool Fits(Number number, DType dtype);

// Nothing unless an int64 holds `number` exactly.
std::optional<int64_t> ExactInt64(Number number);

// A row or column of int64.
Matrix Indices(std::string_view name, int64_t rows, int64_t cols, IndexAttrs attrs = {});

// Whether it is what Eye() casts.
bool IsEyeOfIntegers(const Node& node);

}  // namespace weir

#endif  // WEIR_OPS_CONSTANTS_H_
