// Each kind of kernel adds in an order that its company does not change.

#include "tests/support/runtime_test.h"

#include <functional>
#include <vector>

namespace weir {
namespace {

using Formula = std::function<Matrix(const Matrix&)>;

constexpr Axis kAxes[] = {Axis::kAll, Axis::kEachRow, Axis::kEachCol};

Matrix Input(int64_t rows, int64_t cols, uint64_t seed, DType dtype) {
  return FromHost(RandomHost(rows, cols, seed, dtype));
}

// The same cells, some cells into their block.
Matrix Misaligned(const Matrix& x, int64_t by = 1) {
  const int64_t cells = x.shape().cells();
  const Matrix longer = RBind({Fill(by, 1, 0, x.dtype()), Reshape(x, cells, 1)});
  return Reshape(Slice(Exp(longer * 0) * longer, {by, cells + by}), x.rows(), x.cols());
}

class OrdersTest : public RuntimeTest {
 protected:
  void SetUp() override {
    RuntimeTest::SetUp();
    if (GetParam() == TestDevice::kChecked) GTEST_SKIP() << "it has the CPU's kernels";
  }

  std::vector<double> First(const std::vector<Matrix>& results) {
    auto all = WhenAll(runtime()->Submit(results, {.reuse = false})).Get(kPatience);
    EXPECT_OK(all);
    return all.ok() ? CellsOf(all->front()) : std::vector<double>();
  }

  // Alone, off a 16-byte boundary, and in kernels that have other work and so other tilings.
  void ExpectOneOrder(const Formula& formula, int64_t rows, int64_t cols, DType dtype) {
    SCOPED_TRACE(testing::Message() << formula(Input(rows, cols, 1, dtype)));
    const Matrix x = Input(rows, cols, 1, dtype);
    const Matrix result = formula(x);
    const std::vector<double> alone = First({result});
    EXPECT_TRUE(Near(First({formula(Misaligned(x))}), alone));
    EXPECT_TRUE(Near(First({result, Softmax(x), Sum(x, Axis::kEachCol)}), alone));
    EXPECT_TRUE(Near(
        First({result, Cast(x, DType::kDouble) * Input(rows, cols, 2, DType::kDouble), Max(x)}),
        alone));
  }
};
WEIR_ON_EVERY_DEVICE(OrdersTest);

// Doubles show every change of order, and floats have another pack.
TEST_P(OrdersTest, ASumHasOneOrder) {
  for (const int64_t cols : {1, 6, 33, 200, 700, 2300, 5000}) {
    for (const Axis axis : kAxes)
      ExpectOneOrder([&](const Matrix& x) { return Sum(x, axis); }, 400000 / cols + 3, cols,
                     DType::kDouble);
  }
}

TEST_P(OrdersTest, AVarianceHasOneOrder) {
  for (const int64_t cols : {5, 100, 2600}) {
    for (const Axis axis : kAxes)
      ExpectOneOrder([&](const Matrix& x) { return Variance(x, axis); }, 100000 / cols, cols,
                     DType::kDouble);
  }
}

TEST_P(OrdersTest, ANarrowProductHasOneOrder) {
  for (const auto& [cols, narrow] : {std::pair{12, 8}, {60, 1}, {259, 2}, {768, 1}, {9000, 1}}) {
    const int64_t rows = 400000 / cols + 1;
    const Matrix w = Input(cols, narrow, 3, DType::kFloat);
    const Matrix p = Input(rows, narrow, 4, DType::kFloat);
    ExpectOneOrder([&](const Matrix& x) { return MatMul(x, w); }, rows, cols, DType::kFloat);
    ExpectOneOrder([&](const Matrix& x) { return MatMul(Transpose(x), p); }, rows, cols,
                   DType::kFloat);
  }
}

TEST_P(OrdersTest, ALibrarysProductDoesNotDependOnWhereItsOperandsLie) {
  for (const DType dtype : kFloatTypes) {
    for (const auto [m, k, n] :
         {std::array{520, 2200, 96}, {128, 4096, 128}, {1, 3072, 1024}, {2048, 64, 33}}) {
      const Matrix x = Input(m, k, 1, dtype);
      const Matrix w = Input(k, n, 3, dtype);
      const std::vector<double> aligned = First({MatMul(x, w)});
      for (const int64_t by : {1, 4, 16})
        EXPECT_TRUE(Near(First({MatMul(Misaligned(x, by), Misaligned(w, by))}), aligned))
            << m << " " << by;
    }
  }
}

TEST_P(OrdersTest, ARowsResultDoesNotDependOnTheOtherRows) {
  for (const int64_t cols : {3, 130, 40000}) {
    const Matrix x = Input(37, cols, 1, DType::kDouble);
    const Matrix v = Input(cols, 1, 2, DType::kDouble);
    const auto rows = [&](const Matrix& some) {
      return CBind({Sum(some, Axis::kEachRow), Variance(some, Axis::kEachRow), MatMul(some, v)});
    };
    EXPECT_TRUE(Near(First({rows(Slice(x, {20, 21}))}), First({Slice(rows(x), {20, 21})})));
  }
}

TEST_P(OrdersTest, ANarrowRowIsAddedAlikeBesideAWideOne) {
  const Matrix x = Input(500, 16, 1, DType::kDouble);
  for (const int64_t narrow : {3, 6, 7}) {
    const Matrix product = MatMul(x, Input(16, narrow, 2, DType::kDouble));
    const Matrix stored = FromHost(*Get(product));
    EXPECT_TRUE(Near(First({Sum(product, Axis::kEachRow)}), First({Sum(stored, Axis::kEachRow)})));
    EXPECT_TRUE(Near(First({Variance(product, Axis::kEachRow)}),
                     First({Variance(stored, Axis::kEachRow)})));
  }
}

TEST_P(OrdersTest, DotsAndTinyProductsHaveTheSameBitsInABatch) {
  for (const int64_t length : {5, 3000, 300001}) {
    std::vector<Matrix> dots;
    std::vector<Matrix> tiny;
    for (int i = 0; i < 9; ++i) {
      dots.push_back(MatMul(Transpose(Input(length, 1, i, DType::kFloat)),
                            Input(length, 1, 50 + i, DType::kFloat)));
      tiny.push_back(MatMul(Input(3, length % 211, i, DType::kFloat),
                            Input(length % 211, 1 + 19 * (length % 2), 9, DType::kFloat)));
    }
    for (const std::vector<Matrix>& batch : {dots, tiny}) {
      const std::vector<double> together = First(batch);
      EXPECT_TRUE(Near(First({batch[0]}), together));
    }
  }
}

}  // namespace
}  // namespace weir
