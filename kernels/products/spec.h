// A dense product, or a batch of them, as its kernels see it.

#ifndef WEIR_KERNELS_PRODUCTS_SPEC_H_
#define WEIR_KERNELS_PRODUCTS_SPEC_H_

#include <array>
#include <cstdint>
#include "base/shape.h"
#include "kernels/dense/attrs.h"
#include "kernels/kernel.h"

namespace weir {

// What the copy engine asks of a stride, in 16-bit cells.
inline constexpr int64_t kStrideUnit = 8;

struct ProductSpec {
  // A *line* is a row of the first operand or a column of the second. Sizes are in cells.
  struct Factor {
    bool is_along_terms;  // Each stored row is a line. If not, each is a term of every line.
    int64_t stride;       // Between stored rows.
    int64_t stored_rows;  // Of one member of the batch.
    int64_t stored_cols;

    int64_t batch_stride() const { return stored_rows * stride; }
  };

  // Of the first two inputs. Each of those, and the output, is its members one above another.
  static ProductSpec Of(const KernelSpec& spec);

  // A single line is the same either way round, and a single row needs no stride.
  ProductSpec Simplified() const;

  int64_t lines(int operand) const { return operand == 0 ? rows : cols; }
  int64_t cells() const { return batches * rows * cols; }
  double flops() const { return 2.0 * static_cast<double>(cells()) * static_cast<double>(terms); }

  MatMulAttrs attrs;
  DType operand_type, result_type;
  int64_t batches, rows, cols, terms;
  std::array<Factor, 2> factors;
  bool is_aligned;           // As in KernelSpec.
  bool is_mirrored = false;  // It is B'A', and must have the bits of A B.
};

inline ProductSpec ProductSpec::Of(const KernelSpec& spec) {
  const auto attrs = spec.attrs<MatMulAttrs>();
  const auto factor = [&](int i) {
    return Factor{attrs.is_flipped[i] == (i == 1), spec.StrideOf(i),
                  spec.inputs[i].rows / attrs.batches, spec.inputs[i].cols};
  };
  return {.attrs = attrs,
          .operand_type = spec.inputs[0].dtype,
          .result_type = spec.outputs[0].dtype,
          .batches = attrs.batches,
          .rows = spec.outputs[0].rows / attrs.batches,
          .cols = spec.outputs[0].cols,
          .terms = attrs.Terms(spec.inputs[0]),
          .factors = {factor(0), factor(1)},
          .is_aligned = spec.is_aligned};
}

inline ProductSpec ProductSpec::Simplified() const {
  ProductSpec product = *this;
  if (batches > 1) return product;
  for (Factor& factor : product.factors) {
    if (!factor.is_along_terms && factor.stride == 1)
      factor = {true, factor.stored_rows, 1, factor.stored_rows};
    if (factor.stored_rows == 1) factor.stride = RoundUp(factor.stored_cols, kStrideUnit);
  }
  return product;
}

}  // namespace weir

#endif  // WEIR_KERNELS_PRODUCTS_SPEC_H_
