// The one argument of a generated product. Compiled for the host and, as text, by NVRTC.

#ifndef WEIR_KERNELS_PRODUCTS_ARGUMENTS_H_
#define WEIR_KERNELS_PRODUCTS_ARGUMENTS_H_

#include "base/cell_ops.h"

namespace weir {

inline constexpr int kMostEpilogueInputs = 16;  // Besides the product.
inline constexpr int kMostEpilogueScalars = 32;

// The columns that pass a filter. See filter.h. Arrays of bits have a word for each 32.
struct ColumnList {
  static constexpr int kBlock = 256;        // The threads of the kernels that make it.
  static constexpr int kColumnsAtOnce = 8;  // For each of those.
  static constexpr int kMostBlocks = 1024;

  uint32_t kept;      // So many of those that fail are listed too.
  uint32_t* count;    // Of the listed. If that is all the columns, the next is not written.
  uint32_t* columns;  // By place.
  uint32_t* wanted;   // Bits, by column.
  uint32_t* tallies;  // Of the wanted, by block and then by warp.
  // By word and gate: the bits of the columns, or places, at which a shared gate is shut.
  uint32_t* shut_columns;
  uint32_t* shut_places;
};

// What the kernels of a selection share. See selection.h.
struct SelectionArguments {
  ColumnList list;
  uint32_t* groups;  // For each row, `chosen` of them.
  uint32_t chosen;
  // By group and row: 1 more than its place among the chosen, or else 0. Null if all are chosen.
  uint32_t* marks;
  // By row, from zeros: its best score and the first column that has it, as one number that is the
  // larger for a better one; and whether a score is +0, which ties with -0 but is Max's result.
  uint64_t* leaders;
  uint8_t* has_plus_zero;
  int64_t* positions;  // Of the leaders. Either this or the result may be null.
};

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
  SelectionArguments selection;
  void* result;
  const void* sides[kMostEpilogueInputs];
  const int64_t* device_scalars;  // If not null, in place of the next.
  int64_t scalars[kMostEpilogueScalars];
};

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_ARGUMENTS_H_
