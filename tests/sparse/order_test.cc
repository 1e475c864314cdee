// A sparse operator's bits depend on its operands alone, and not on how they reach it.

#include <random>

#include "kernels/dense/attrs.h"
#include "kernels/sparse/sampled_product.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using testing::HasSubstr;

constexpr int64_t kRows = 150;
constexpr int64_t kCols = 1300;

// Rows from empty to full, with few enough entries that a product is evaluated only there.
HostMatrix UnevenRows(int64_t rows, int64_t cols) {
  std::mt19937_64 random(1);
  std::vector<int64_t> entry_rows;
  std::vector<int64_t> columns;
  std::vector<double> values;
  for (int64_t row = 0; row < rows; ++row) {
    const double density = row == 7 ? 1 : static_cast<double>(row % 5) / 80;
    for (int64_t col = 0; col < cols; ++col) {
      if (!std::bernoulli_distribution(density)(random)) continue;
      entry_rows.push_back(row);
      columns.push_back(col);
      values.push_back(std::uniform_real_distribution(-1.0, 1.0)(random));
    }
  }
  return HostMatrix::Triplets(rows, cols, entry_rows, columns, values);
}

// The same cells, one cell past the start of a block.
Matrix Misaligned(const HostMatrix& x) {
  std::vector<double> cells = CellsOf(x);
  cells.insert(cells.begin(), 0);
  const int64_t size = std::ssize(cells);
  return Reshape(Slice(FromHost(HostOf(size, 1, cells, x.dtype())), {1, size}), x.rows(), x.cols());
}

// Bit for bit, and whatever pads a sparse matrix's arrays.
bool HaveTheSameCells(const HostMatrix& a, const HostMatrix& b) {
  return BitEqual(HostOf(a.rows(), a.cols(), CellsOf(a)), HostOf(b.rows(), b.cols(), CellsOf(b)));
}

// a times b, by MakeSampledOrderProduct(). A flipped factor is stored transposed.
Matrix InSampledOrder(const Matrix& a, const Matrix& b, bool flip_a, bool flip_b) {
  const Task task({}, [=](const TaskContext& task) {
    const KernelSpec spec = {.attributes = Attributes(MatMulAttrs{{flip_a, flip_b}})};
    return MakeSampledOrderProduct(spec)->Run({.stream = task.stream}, {task.inputs, task.outputs});
  });
  return task.Apply({flip_a ? Transpose(a) : a, flip_b ? Transpose(b) : b},
                    Shape{a.rows(), b.cols(), a.dtype()});
}

class SparseOrderTest : public RuntimeTest {
 protected:
  HostMatrix Bits(const Matrix& x) {
    return runtime()->Submit(x, {.reuse = false}).Get(kPatience).value();
  }
  std::string Plan(const Matrix& x) { return runtime()->Explain(x); }
};
WEIR_ON_EVERY_DEVICE(SparseOrderTest);

TEST_P(SparseOrderTest, FusingAnOperandChangesNoBitOfAReductionOrAProduct) {
  for (const DType dtype : kFloatTypes) {
    const Matrix s = FromHost(Bits(Cast(FromHost(UnevenRows(kRows, kCols)), dtype)));
    const Matrix u = FromHost(RandomHost(kRows, 20, 1, dtype));
    const Matrix v = FromHost(RandomHost(kCols, 20, 2, dtype));
    const auto check = [&](auto consume) {
      for (const bool samples : {false, true}) {
        const auto operand = [&] { return samples ? s * MatMul(u, Transpose(v)) : s / 3; };
        const Matrix stored = consume(FromHost(Bits(operand())));
        const Matrix fused = consume(operand());
        EXPECT_THAT(Plan(fused), HasSubstr("steps: 1,"));
        EXPECT_TRUE(HaveTheSameCells(Bits(fused), Bits(stored))) << Plan(fused);
      }
    };
    check([](const Matrix& x) { return Sum(x, Axis::kEachRow); });
    check([](const Matrix& x) { return Variance(x, Axis::kEachRow); });
    for (const int64_t width : {1, 3, 20}) {
      const Matrix factor = FromHost(RandomHost(kCols, width, 3, dtype));
      check([&](const Matrix& x) { return MatMul(x, factor); });
    }
  }
}

TEST_P(SparseOrderTest, AlignmentChangesNoBit) {
  const Matrix s = FromHost(Bits(Cast(FromHost(UnevenRows(kRows, kCols)), DType::kFloat)));
  for (const int64_t width : {4, 16, 200}) {
    const HostMatrix u = RandomHost(kRows, width, 1, DType::kFloat);
    const HostMatrix v = RandomHost(kCols, width, 2, DType::kFloat);
    EXPECT_TRUE(HaveTheSameCells(Bits(MatMul(s, Misaligned(v))), Bits(MatMul(s, FromHost(v)))))
        << width;
    const auto sampled = [&](const Matrix& left) {
      return s * MatMul(left, Transpose(FromHost(v)));
    };
    EXPECT_TRUE(HaveTheSameCells(Bits(sampled(Misaligned(u))), Bits(sampled(FromHost(u)))))
        << width;
  }
}

TEST_P(SparseOrderTest, AProductOfSparseMatricesHasTheSameBitsInAnyBudget) {
  const Matrix s = FromHost(UnevenRows(kRows, kCols));
  const Matrix square = MatMul(s, Transpose(s));
  const TestRuntime tight(GetParam(), {.device_memory = 1 << 20});
  EXPECT_TRUE(HaveTheSameCells(tight.Get(square).value(), Bits(square)));
}

TEST_P(SparseOrderTest, AWholeProductInSampledOrderHasTheBitsOfItsSampledCells) {
  for (const DType dtype : kFloatTypes) {
    const Matrix s = FromHost(Bits(Cast(NotEqual(FromHost(UnevenRows(70, 131)), 0), dtype)));
    for (int turn = 0; const int64_t rank : {1, 4, 7, 16, 33, 64, 300}) {
      const HostMatrix u = RandomHost(70, rank, 1, dtype);
      const HostMatrix v = RandomHost(131, rank, 2, dtype);
      const Matrix right = Transpose(FromHost(v));
      const Matrix sampled = s * MatMul(FromHost(u), right);
      EXPECT_THAT(Plan(sampled), HasSubstr("steps: 1,"));
      const HostMatrix whole =
          Bits(InSampledOrder(FromHost(u), right, turn % 2 != 0, turn % 4 > 1));
      ++turn;
      EXPECT_TRUE(HaveTheSameCells(Bits(sampled), Bits(s * FromHost(whole)))) << rank;
      const std::vector<double> a = CellsOf(u);
      const std::vector<double> b = CellsOf(v);
      std::vector<double> expected(whole.shape().cells());
      for (int64_t cell = 0; cell < std::ssize(expected); ++cell) {
        for (int64_t k = 0; k < rank; ++k)
          expected[cell] += a[cell / 131 * rank + k] * b[cell % 131 * rank + k];
      }
      EXPECT_TRUE(Near(CellsOf(whole), expected, dtype == DType::kFloat ? 1e-4 : 1e-12)) << rank;
    }
  }
}

TEST_P(SparseOrderTest, AWholeProductInSampledOrderTakesAnyShape) {
  EXPECT_EQ(Cells(InSampledOrder(Uniformly(3, 0, 1), Uniformly(0, 2, 1), false, false)),
            std::vector<double>(6));
  EXPECT_EQ(Cells(InSampledOrder(Uniformly(0, 3, 1), Uniformly(3, 2, 1), false, false)).size(), 0);
  EXPECT_EQ(Cells(InSampledOrder(Sequence(1000, 0, 1), Uniformly(1, 1, 2), true, true)),
            Cells(Sequence(1000, 0, 2)));
}

}  // namespace
}  // namespace weir
