// Random matrices. Floating types only, and not for cryptography.
//
// A cell depends only on the options and its row-major position, and has the same bits on every
// device. Without a seed, one is drawn when the Matrix is built: each call gives other cells, and
// each Matrix keeps its own however often it is computed. The generator is Philox4x32-10.

#ifndef WEIR_RANDOM_H_
#define WEIR_RANDOM_H_

#include <cstdint>
#include <optional>

#include "weir/matrix.h"
#include "weir/types.h"

#pragma GCC visibility push(default)
namespace weir {

struct UniformOptions {
  std::optional<uint64_t> seed;
  DType dtype = DType::kDouble;
  double low = 0;
  double high = 1;
};

// Every cell is in [low, high), even after rounding. The cell type must have a value in that
// interval, and must hold both ends and their difference.
Matrix RandomUniform(int64_t rows, int64_t cols, const UniformOptions& options = {});

struct NormalOptions {
  std::optional<uint64_t> seed;
  DType dtype = DType::kDouble;
  double mean = 0;
  double standard_deviation = 1;
};

// The parameters must be finite in the cell type, and the deviation not negative.
Matrix RandomNormal(int64_t rows, int64_t cols, const NormalOptions& options = {});

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_RANDOM_H_
