#include "tests/products/operands.h"

#include <limits>

namespace weir {

Matrix InAnyLayout(int64_t rows, int64_t cols, DType dtype, std::mt19937_64& random) {
  const bool is_flipped = random() % 2 == 0;
  if (is_flipped) std::swap(rows, cols);
  constexpr int64_t kMargins[] = {0, 0, 0, 8, 8, 3};
  const int64_t top = kMargins[random() % 6];
  const int64_t left = kMargins[random() % 6];
  const Matrix whole =
      Cast(RandomUniform(rows + top, cols + 2 * left, {random(), DType::kFloat, -1}), dtype);
  const Matrix stored = Slice(whole, {top, top + rows}, {left, left + cols});
  return is_flipped ? Transpose(stored) : stored;
}

testing::AssertionResult IsWithinBound(const TestRuntime& runtime, const Matrix& product,
                                       const Matrix& a, const Matrix& b) {
  const auto [rounding, least] = WithTypeIn<kTensorTypes>(product.dtype(), []<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    return std::pair<double, double>(sizeof(T) == 2 ? Limits::epsilon() / 2 : 0,
                                     Limits::denorm_min());
  });
  const Matrix actual = Cast(product, DType::kDouble);
  const Matrix exact = MatMul(Cast(a, DType::kDouble), Cast(b, DType::kDouble));
  const Matrix sizes = MatMul(Abs(Cast(a, DType::kDouble)), Abs(Cast(b, DType::kDouble)));
  const auto terms = static_cast<double>(a.cols());
  const Matrix of_sum = terms * (0x1p-23 * sizes + 0x1p-149);
  const Matrix bound = of_sum + rounding * (Abs(exact) + of_sum) + least;
  const Matrix is_right =
      Where(sizes < std::numeric_limits<double>::infinity(), Abs(actual - exact) <= bound,
            Where(IsNan(exact), IsNan(actual), Equal(actual, exact)));
  // The product is computed first, by itself, as a user's would be.
  const absl::StatusOr<HostMatrix> cells = runtime.Get(product);
  if (!cells.ok()) return testing::AssertionFailure() << cells.status();
  const std::vector<double> verdicts = runtime.Cells(is_right);
  const int64_t wrong = std::ranges::find(verdicts, 0) - verdicts.begin();
  if (wrong == product.shape().cells()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "cell " << wrong << " is " << CellsOf(*cells).at(wrong)
                                     << ", not " << runtime.Cells(exact).at(wrong) << ", in\n"
                                     << Lineage(product);
}

testing::AssertionResult HaveSameBits(const absl::StatusOr<HostMatrix>& a,
                                      const absl::StatusOr<HostMatrix>& b) {
  if (!a.ok() || !b.ok()) return testing::AssertionFailure() << a.status() << "; " << b.status();
  if (BitEqual(*a, *b)) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "the bits differ: " << Near(CellsOf(*a), CellsOf(*b)).message();
}

}  // namespace weir
