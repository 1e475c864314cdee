// The filter in a product's epilogue: what spares a selection from reading some of the columns.
//
// A *gate* is a Where that every way from the product to the result passes, and whose condition and
// other branch do not come from the product. Where one is *shut*, the product plays no part. A
// row's *fallback* is its result with the outermost gate shut. A column *fails* if every row has a
// shut gate and its fallback there. Such columns tie, so only the first k can be among the k best.

#ifndef WEIR_KERNELS_PRODUCTS_FILTER_H_
#define WEIR_KERNELS_PRODUCTS_FILTER_H_

#include <cstdint>
#include "absl/container/inlined_vector.h"
#include "kernels/fused/program.h"

namespace weir {

struct Filter {
  static constexpr size_t kMostGates = 8;

  struct Gate {
    int instruction, condition;
    bool opens_if_true;
  };

  // `epilogue` may be null.
  static Filter Of(const Program* epilogue);

  absl::InlinedVector<Gate, 2> gates;  // The outermost first.
  uint32_t shared_gates = 0;           // A bit for each whose condition is the same in all rows.
  bool varies_by_row = false;          // A condition does, or a result with a shut gate.
  bool is_all = true;                  // Nothing else is done to the product.
};

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_FILTER_H_
