// Which form a textbook formula takes.

#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lineage/node.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using testing::HasSubstr;

Matrix Random(int64_t rows, int64_t cols, uint64_t seed = 1) {
  return FromHost(RandomHost(rows, cols, seed));
}

// Each as "WRITTEN as CHOSEN", with "; " between them.
std::string RewritesOf(const Matrix& matrix) {
  std::string rewrites;
  for (std::string_view line : absl::StrSplit(Explain(matrix), '\n')) {
    if (!absl::ConsumePrefix(&line, "rewritten: ")) continue;
    absl::StrAppend(&rewrites, rewrites.empty() ? "" : "; ", line.substr(0, line.find(", where")));
  }
  return rewrites;
}

class FormsTest : public testing::Test {
 protected:
  const Matrix a_ = Random(200, 200), b_ = Random(200, 200), c_ = Random(200, 200);
  const Matrix v_ = Random(200, 1), u_ = Random(200, 1);
  const Matrix tall_ = Random(2000, 50);
};

TEST_F(FormsTest, AChainStartsFromItsNarrowestPlace) {
  EXPECT_EQ(RewritesOf(MatMul(MatMul(a_, b_), v_)), "(A B) C as A (B C)");
  EXPECT_EQ(RewritesOf(MatMul(Transpose(v_), MatMul(a_, b_))), "A' (B C) as (A' B) C");
  EXPECT_EQ(RewritesOf(MatMul(Transpose(MatMul(a_, b_)), v_)), "(A' B') C as A' (B' C)");
  EXPECT_EQ(RewritesOf(MatMul(MatMul(MatMul(a_, v_), Transpose(u_)), b_)), "(A B') C as A (B' C)");
  const Matrix thin = Random(200, 8);
  EXPECT_EQ(RewritesOf(MatMul(MatMul(a_, MatMul(thin, Transpose(thin))), b_)),
            "(A (B B')) C as (A B) (B' C)");
  EXPECT_EQ(RewritesOf(MatMul(-MatMul(a_, b_) * 3 * u_, v_)),
            "(Diag(A) ((-(B C)) * D)) E as (-(Diag(A) (B (C E)))) * D");
}

TEST_F(FormsTest, ALongChainIsOrderedWhole) {
  Matrix chain = a_;
  for (int i = 0; i < 30; ++i) chain = MatMul(chain, i % 2 == 0 ? b_ : c_);
  chain = MatMul(chain, v_);
  EXPECT_THAT(Explain(chain), testing::Not(testing::ContainsRegex("writes v[0-9]+, 200x200")));
}

TEST_F(FormsTest, SparseFactorsCountByTheirEntries) {
  const Matrix s = FromHost(HostMatrix::Triplets(400, 400, {1, 2}, {3, 4}, {5.0, 6.0}));
  const Matrix dense = Random(400, 400);
  EXPECT_EQ(RewritesOf(MatMul(s, MatMul(s, dense))), "A (A B) as (A A) B");
  EXPECT_EQ(RewritesOf(MatMul(dense, MatMul(dense, dense))), "");
}

TEST_F(FormsTest, PartsOfAProductAreTakenWithoutIt) {
  EXPECT_EQ(RewritesOf(Sum(MatMul(a_, b_), Axis::kEachRow)), "(A B) 1 as A (B 1)");
  EXPECT_EQ(RewritesOf(Mean(MatMul(a_, b_))), "(1' ((A B) 1)) / 40000 as (((1' A) B) 1) / 40000");
  EXPECT_EQ(RewritesOf(Sum(Diag(MatMul(a_, b_)))),
            "the diagonal of (A B) as the row sums of A * B'");
  EXPECT_EQ(RewritesOf(Slice(MatMul(a_, b_), {2, 5})), "I[2:5] (A B) as (I[2:5] A) B");
  const Matrix ids = FromHost(HostOf(2, 1, {7, 3}, DType::kInt32));
  EXPECT_EQ(RewritesOf(GatherRows(MatMul(a_, b_), ids)), "OneHot(A) (B C) as (OneHot(A) B) C");
  EXPECT_EQ(RewritesOf(Slice(MatMul(a_, b_), {0, 199})), "");
}

TEST_F(FormsTest, ACommonFactorIsTakenOut) {
  EXPECT_EQ(RewritesOf(MatMul(a_, b_) + MatMul(a_, c_)), "A B + A C as A (B + C)");
  EXPECT_EQ(RewritesOf(MatMul(b_, a_) - MatMul(c_, a_)), "A B - C B as (A - C) B");
  EXPECT_EQ(RewritesOf(MatMul(a_, b_) + MatMul(c_, a_)), "");
}

TEST_F(FormsTest, ASumIsMultipliedOutToAvoidALargeMatrix) {
  EXPECT_EQ(RewritesOf(MatMul(a_ - MatMul(Transpose(b_), b_), v_)),
            "(A - B' B) C as A C - B' (B C)");
  const Matrix thin = Random(200, 4);
  EXPECT_EQ(RewritesOf(MatMul(MatMul(thin, Transpose(thin)) + Diag(u_), v_)),
            "(A A' + B) C as A (A' C) + B C");
  EXPECT_EQ(RewritesOf(MatMul(a_ + MatMul(b_, b_), c_)), "");
}

TEST_F(FormsTest, ASolveTakesTheNarrowestRightSide) {
  EXPECT_EQ(RewritesOf(MatMul(Solve(a_, b_), v_)), "(Inverse(A) B) C as Inverse(A) (B C)");
  const Matrix y = Random(2000, 1);
  const Matrix estimate =
      MatMul(MatMul(Inverse(MatMul(Transpose(tall_), tall_)), Transpose(tall_)), y);
  EXPECT_EQ(RewritesOf(estimate), "(A B') C as A (B' C)");
  EXPECT_THAT(Explain(estimate), testing::Not(HasSubstr("Inverse")));
}

TEST_F(FormsTest, AProductThatSomethingElseCanReadIsComputed) {
  Matrix named = MatMul(a_, b_);
  const Matrix reader = MatMul(named, v_);
  EXPECT_EQ(RewritesOf(reader), "");
  Matrix other_reader = Exp(named);
  named = Matrix();
  EXPECT_EQ(RewritesOf(reader), "");
  other_reader = Matrix();
  EXPECT_EQ(RewritesOf(reader), "(A B) C as A (B C)");
}

TEST_F(FormsTest, AProductWrittenTwiceIsAvoidedInBothPlacesOrInNeither) {
  EXPECT_EQ(RewritesOf(MatMul(MatMul(a_, b_), v_) * MatMul(MatMul(a_, b_), u_)),
            "(A B) C as A (B C); (A B) C as A (B C)");
  EXPECT_EQ(RewritesOf(MatMul(MatMul(a_, b_), v_) * Exp(MatMul(a_, b_))), "");
}

TEST_F(FormsTest, SmallAndRoundedProductsAreLeftAsWritten) {
  EXPECT_EQ(RewritesOf(MatMul(MatMul(Random(20, 20), Random(20, 20)), Random(20, 1))), "");
  const auto half = [](const Matrix& x) { return Cast(x, DType::kHalf); };
  EXPECT_EQ(RewritesOf(MatMul(MatMul(half(a_), half(b_)), half(v_))), "");
  const Matrix floats = Cast(a_, DType::kFloat);
  EXPECT_EQ(RewritesOf(Sum(MatMul(floats, floats, {.allow_tf32 = true}))), "");
}

TEST_F(FormsTest, AGraphThatInvitesNoAlgebraIsClosedFromTheStart) {
  EXPECT_TRUE(NodeOf(Softmax(MatMul(Relu(MatMul(a_, b_) + Transpose(v_)), c_)))->is_closed());
  EXPECT_TRUE(NodeOf(Sum(MatMul(a_, MatMul(b_, v_))))->is_closed());
  EXPECT_FALSE(NodeOf(Exp(Sum(MatMul(a_, b_))))->is_closed());
}

using RewritesTest = RuntimeTest;
WEIR_ON_EVERY_DEVICE(RewritesTest);

// Each product that is avoided would take 80 GB.
TEST_P(RewritesTest, FormulasOfHugeProductsRunInLittleMemory) {
  constexpr int64_t kRows = 100'000;
  const TestRuntime small(GetParam(), {.device_memory = 64 << 20});
  const Matrix u = Uniformly(kRows, 2, 0.5);
  const Matrix x = Uniformly(kRows, 1, 3);
  const auto outer = [&] { return MatMul(u, Transpose(u)); };
  EXPECT_EQ(small.Scalar(Sum(outer())), 0.5 * kRows * kRows);
  EXPECT_EQ(small.Scalar(Sum(Diag(outer()))), 0.5 * kRows);
  EXPECT_EQ(small.Scalar(Slice(outer(), {5, 6}, {7, 8})), 0.5);
  EXPECT_EQ(small.Scalar(Max(MatMul(outer() + Diag(x), x))), 1.5 * kRows + 9);
  const Matrix s = FromHost(HostMatrix::Triplets(kRows, kRows, {4}, {9}, {10.0}));
  EXPECT_EQ(small.Scalar(Max(MatMul(s + 2 * Eye(kRows), x))), 36);
}

TEST_P(RewritesTest, ANonFiniteCellReachesTheCellsThatItWouldAsWritten) {
  for (const double bad : {NAN, INFINITY}) {
    const Matrix a = ReplaceSlice(Uniformly(64, 64, 1), Fill(1, 1, bad), 3, 5);
    const Matrix b = Uniformly(64, 64, 1);
    const auto expect_only_row_3 = [&](const Matrix& column) {
      EXPECT_NE(RewritesOf(column), "");
      const std::vector<double> cells = Cells(column);
      for (int i = 0; i < 64; ++i) EXPECT_EQ(std::isfinite(cells[i]), i != 3) << i;
    };
    expect_only_row_3(MatMul(MatMul(a, b), Uniformly(64, 1, 0)));
    expect_only_row_3(Sum(MatMul(a, b), Axis::kEachRow));
    expect_only_row_3(Diag(MatMul(a, b)));
  }
}

TEST_P(RewritesTest, ExplainTellsOfARewriteBeforeAndAfterItIsMade) {
  const Matrix chain = Exp(MatMul(MatMul(Random(64, 64), Random(64, 64)), Random(64, 1)));
  const std::string note =
      "rewritten: (A B) C as A (B C), where A is 64x64 double; B is 64x64 double; C is 64x1 "
      "double\n";
  const std::string lineage = Lineage(chain);
  EXPECT_THAT(runtime()->Explain(chain), HasSubstr(note));
  EXPECT_THAT(Explain(chain, {.graphviz = true}), testing::StartsWith("// " + note + "digraph"));
  ASSERT_OK(Get(chain));
  EXPECT_THAT(runtime()->Explain(chain), HasSubstr(note));
  EXPECT_EQ(Lineage(chain), lineage);
}

}  // namespace
}  // namespace weir
