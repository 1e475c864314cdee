// A fused operator over a sparse matrix's entries. Both devices run it.

#ifndef WEIR_KERNELS_SPARSE_ENTRY_PROGRAM_H_
#define WEIR_KERNELS_SPARSE_ENTRY_PROGRAM_H_

#include <cstdint>
#include <vector>

#include "kernels/fused/program.h"

namespace weir {

// One value at the entry in (row, col).
struct Fetch {
  enum class Kind : uint8_t {
    kConstant,  // `first`, as FillValue() reads it.
    kIndex,     // first + row * by_row + col * by_col.
    kDense,     // The input's cell at that offset.
    kOwn,       // The entry itself.
    kLookUp,    // That cell of any other sparse input.
    kDot,       // The input's row `row` times the next input's row `col`, both `by_row` long.
  };

  Kind kind = Kind::kConstant;
  DType dtype = DType::kDouble;
  int input = 0;
  int64_t first = 0, by_row = 0, by_col = 0;
};

// The first input is the sparse matrix whose entries are visited.
struct EntryProgram {
  enum class Sink : uint8_t {
    kMap,      // Gives a sparse matrix of that pattern.
    kReduce,   // Reduces each row, zeros and all.
    kProduct,  // Multiplies by the last input, which is dense.
  };

  std::vector<Fetch> fetches;
  Program cells;  // Loads of the fetches, cell operators, casts and users' bodies. No stores.
  int result = 0;
  Sink sink = Sink::kMap;
  Reducer reducer = Reducer::kSum;
  bool gives_states = false;

  DType dtype() const { return cells.instructions[result].dtype; }
};

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_ENTRY_PROGRAM_H_
