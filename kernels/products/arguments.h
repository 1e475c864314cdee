// The one argument of a generated product. Compiled for the host and, as text, by NVRTC.

#ifndef WEIR_KERNELS_PRODUCTS_ARGUMENTS_H_
#define WEIR_KERNELS_PRODUCTS_ARGUMENTS_H_

#include "base/cell_ops.h"

namespace weir {

inline constexpr int kMostEpilogueInputs = 4;  // Besides the product.
inline constexpr int kMostEpilogueScalars = 16;

// A CUtensorMap.
struct alignas(64) TensorMap {
  int64_t words[16];
};

struct ProductArguments {
  // A *line* is a row of the first operand or a column of the second.
  struct Factor {
    const void* cells;
    int64_t stride;  // Between the rows as they are stored.
    int64_t batch_stride;
    int64_t lines;
  };

  TensorMap maps[2];
  Factor factors[2];
  int64_t terms;
  // A *layer* is one product of a batch or, if the terms are split, one part of the sum.
  int64_t layers, layer_terms;
  bool is_short;  // So the next kernel may start at once.
  float* parts;
  const uint32_t* groups;  // For each row, `chosen` of them. Then a layer is one of these.
  uint32_t chosen;
  void* result;
  const void* sides[kMostEpilogueInputs];
  const int64_t* device_scalars;  // If not null, in place of the next.
  int64_t scalars[kMostEpilogueScalars];
};

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_ARGUMENTS_H_
