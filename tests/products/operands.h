// What the tests of products share: operands in every layout, and the documented bound.

#ifndef WEIR_TESTS_PRODUCTS_OPERANDS_H_
#define WEIR_TESTS_PRODUCTS_OPERANDS_H_

#include <random>
#include "tests/support/runtime_test.h"

namespace weir {

inline constexpr DTypeSet kTensorTypes = {DType::kFloat, DType::kHalf, DType::kBFloat16};

// A matrix of that shape, uniform in [-1, 1), in a random layout: perhaps stored transposed, and
// perhaps some rows and columns of a larger one.
Matrix InAnyLayout(int64_t rows, int64_t cols, DType dtype, std::mt19937_64& random);

// Whether each cell of `product` is within the bound of a b, which is computed in double. Where
// that is not finite, it must be the same infinity, or NaN.
testing::AssertionResult IsWithinBound(const TestRuntime& runtime, const Matrix& product,
                                       const Matrix& a, const Matrix& b);

testing::AssertionResult HaveSameBits(const absl::StatusOr<HostMatrix>& a,
                                      const absl::StatusOr<HostMatrix>& b);

}  // namespace weir

#endif  // WEIR_TESTS_PRODUCTS_OPERANDS_H_
