// Rewrites over binds: what is built, and what an append costs.

#include <functional>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using Formula = std::function<Matrix(const Matrix&)>;

Matrix Gram(const Matrix& x) { return MatMul(Transpose(x), x); }
Matrix Input(int64_t rows, int64_t cols, uint64_t seed) {
  return FromHost(RandomHost(rows, cols, seed));
}

// What the plan for `matrix` would read and write, given what is cached.
size_t BytesMoved(const TestRuntime& runtime, const Matrix& matrix) {
  const std::string plan = runtime->Explain(matrix);
  return std::stoul(plan.substr(plan.rfind(' ')));
}

class PartialReuseTest : public RuntimeTest {
 protected:
  void ExpectRight(const Matrix& matrix) {
    if (plain_ == nullptr)
      plain_ = std::make_unique<TestRuntime>(TestDevice::kCpu,
                                             RuntimeOptions{.reuse = false, .rewrites = false});
    EXPECT_TRUE(Near(Cells(matrix), plain_->Cells(matrix), 1e-10)) << matrix;
  }

 private:
  std::unique_ptr<TestRuntime> plain_;
};
WEIR_ON_EVERY_DEVICE(PartialReuseTest);

TEST_P(PartialReuseTest, AppendingRowsCostsOnlyTheNewRows) {
  const Matrix w = Input(32, 1, 9);
  const std::vector<Formula> formulas = {
      Gram,
      [](const Matrix& x) { return Sum(x, Axis::kEachCol); },
      [](const Matrix& x) { return Max(x); },
      [&](const Matrix& x) { return Sum(Sigmoid(MatMul(x, w))); },
      [&](const Matrix& x) { return MatMul(Transpose(x), Tanh(MatMul(x, w))); },
      [](const Matrix& x) { return Gram(Exp(x) * 2); },
  };
  const Matrix base = Input(4000, 32, 0);
  for (const bool is_nested : {true, false}) {
    for (const Formula& formula : formulas) {
      std::vector<Matrix> parts = {base};
      ExpectRight(formula(base));
      // A reduction that rounds starts from the states of the parts, which the first append finds.
      ExpectRight(formula(RBind({base, Input(1, 32, 7)})));
      for (int append = 1; append < 6; ++append) {
        parts.push_back(Input(append, 32, append));
        const Matrix x = RBind(parts);
        EXPECT_LT(BytesMoved(runtime(), formula(x)), base.shape().bytes() / 10)
            << runtime()->Explain(formula(x));
        ExpectRight(formula(x));
        if (is_nested) parts = {x};
      }
    }
  }
  EXPECT_EQ(runtime().Steps("RBind"), 0);
}

TEST_P(PartialReuseTest, AnyNumberOfAppendsTakesLinearWork) {
  constexpr int kAppends = 200;
  for (const bool reuse : {true, false}) {
    const TestRuntime runtime(GetParam(), {.reuse = reuse});
    Matrix x = Uniformly(100, 2, 1);
    Matrix y = Uniformly(100, 1, 2);
    for (int append = 1; append <= kAppends; ++append) {
      x = RBind({x, Uniformly(1, 2, 1)});
      y = RBind({y, Uniformly(1, 1, 2)});
      ASSERT_EQ(runtime.Cells(MatMul(Transpose(x), y))[1], 2 * (100 + append));
    }
    EXPECT_LT(runtime->stats().steps, kAppends * (reuse ? 5 : 20));
  }
}

TEST_P(PartialReuseTest, AppendingAColumnCostsOnlyItsOwnProducts) {
  constexpr int64_t kRows = 40000;
  const Matrix y = Input(kRows, 1, 99);
  for (const bool is_nested : {true, false}) {
    std::vector<Matrix> columns = {Input(kRows, 1, 0)};
    for (size_t count = 1; count < 12; ++count) {
      ExpectRight(Gram(CBind(columns)));
      ExpectRight(MatMul(Transpose(CBind(columns)), y));
      if (is_nested) columns = {CBind(columns)};
      columns.push_back(Input(kRows, 1, count));
      EXPECT_LT(BytesMoved(runtime(), Gram(CBind(columns))), (2 * count + 2) * y.shape().bytes());
      EXPECT_LT(BytesMoved(runtime(), MatMul(Transpose(CBind(columns)), y)), 3 * y.shape().bytes());
    }
  }
  EXPECT_EQ(runtime().Steps("CBind"), 0);
}

TEST_P(PartialReuseTest, TheBoundMatrixIsNotBuilt) {
  const Matrix tall = RBind({RBind({Input(300, 20, 1), Input(100, 20, 2)}), Input(200, 20, 3)});
  const Matrix wide = CBind({CBind({Input(600, 8, 4), Input(600, 1, 5)}), Input(600, 11, 6)});
  for (const Matrix& x : {tall, wide}) {
    for (const Matrix& result :
         {Gram(x), MatMul(x, Input(20, 3, 7)), MatMul(Transpose(x), Input(600, 2, 8)),
          MatMul(Input(1, 600, 9), x), Gram(Slice(x, {250, 450}, {4, 18})), Mean(x),
          Min(x - 1, Axis::kEachRow), Sum(Abs(x) * Input(1, 20, 10), Axis::kEachCol),
          Variance(x, Axis::kEachCol), ArgMax(x, Axis::kEachCol)}) {
      EXPECT_THAT(runtime()->Explain(result), testing::Not(testing::HasSubstr("600x20")));
      ExpectRight(result);
    }
  }
}

TEST_P(PartialReuseTest, AVarianceOverPartsKeepsItsDigits) {
  const Matrix x =
      RBind({RBind({MatrixFrom({{1e9 + 1}, {1e9 + 2}, {1e9 + 4}}), MatrixFrom({{1e9 + 5}})}),
             MatrixFrom({{1e9 + 8}})});
  EXPECT_NEAR(Scalar(Variance(x)), 6, 1e-14);
}

TEST_P(PartialReuseTest, PartsOfTwoMatricesThatDoNotFitTogetherAreStillAdded) {
  const TestRuntime runtime(GetParam(), {.device_memory = 1 << 20});
  const auto bound = [](double value) {
    return RBind({Slice(Uniformly(8000, 10, value), {0, 5}), Uniformly(1, 10, value)});
  };
  EXPECT_EQ(runtime.Scalar(Sum(bound(1) + bound(2))), 180);
}

TEST_P(PartialReuseTest, ALoopThatReplacesAColumnOrShiftsRowsStaysShort) {
  const TestRuntime runtime(GetParam(), {.reuse = false});
  Matrix s = Uniformly(50, 4, 1);
  Matrix u = Uniformly(50, 1, 1);
  for (int turn = 0; turn < 100; ++turn) {
    s = CBind({Slice(s, {0, 50}, {0, 3}), Uniformly(50, 1, turn)});
    u = RBind({Slice(u, {0, 1}), (Slice(u, {0, 48}) + Slice(u, {2, 50})) / 2, Slice(u, {49, 50})});
    ASSERT_EQ(runtime.Scalar(Sum(s) + Sum(u)), 200 + 50 * turn);
  }
  EXPECT_LT(runtime->stats().steps, 100 * 40);
  // It starts from checkpoints, and no longer from the first matrix.
  EXPECT_THAT(runtime->Explain(Sum(s)), testing::Not(testing::HasSubstr("Input, 50x4")));
}

TEST(PartialReusePlanTest, ABindOfItselfIsNotTakenApart) {
  Matrix x = Input(1, 4, 0);
  for (int i = 0; i < 20; ++i) x = RBind({x, x});
  EXPECT_LT(Explain(MatMul(Transpose(x), Input(x.rows(), 1, 1))).size(), 20000);
}

TEST(PartialReusePlanTest, ManyTinyPartsAreBoundAndNotSplit) {
  std::vector<Matrix> parts;
  parts.reserve(100);
  for (int i = 0; i < 100; ++i) parts.push_back(Input(50, 1, i));
  EXPECT_THAT(Explain(Gram(CBind(parts))), testing::HasSubstr("steps: 2,"));
  EXPECT_THAT(Explain(Sum(Exp(RBind(parts)))), testing::HasSubstr("steps: 2,"));
}

}  // namespace
}  // namespace weir
