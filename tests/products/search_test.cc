#include <functional>
#include <limits>
#include "tests/products/operands.h"

namespace weir {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class FusedSearchTest : public RuntimeTest {
 protected:
  bool IsOnGpu() const { return GetParam() == TestDevice::kCuda; }

  static Matrix Draw(int64_t rows, int64_t cols, DType dtype, uint64_t seed) {
    return RandomUniform(rows, cols, {seed, dtype, -1, 1});
  }

  // Random; with many ties; all alike; ever better; and with a few NaNs and infinities.
  static Matrix Corpus(int pattern, int64_t rows, int64_t width, DType dtype) {
    const Matrix draws = Draw(rows, width, DType::kFloat, pattern);
    const Matrix rising = Sequence(rows, 0, 1.0 / static_cast<double>(rows), DType::kFloat);
    const Matrix rare = Draw(rows, 1, DType::kFloat, 9) * static_cast<double>(rows);
    const Matrix patterns[] = {
        draws, Round(draws), draws * 0 - 1, draws * 0 + rising,
        Where(Abs(rare) < 4, Where(rare < 0, draws * kInfinity, Abs(draws) * kInfinity), draws)};
    return Cast(patterns[pattern], dtype);
  }
};

TEST_P(FusedSearchTest, GivesWhatSelectingFromStoredScoresDoes) {
  const TestRuntime apart(GetParam(), {.fusion = false});
  std::mt19937_64 random(7);
  const int rounds = IsOnGpu() ? 20 : GetParam() == TestDevice::kCpu ? 3 : 1;
  for (int round = 0; round < rounds; ++round) {
    const DType dtype = kTensorTypes[round % 3];
    const int64_t count = std::array{300, 5, 77, 20}[IsOnGpu() ? round % 4 : 0];
    const int64_t rows = 16000000 / count + static_cast<int64_t>(random() % 3 * 8 + round % 2 * 5);
    const int64_t width = dtype == DType::kFloat ? 64 + round : 32 + 8 * (round % 4);
    const int64_t k = 1 + static_cast<int64_t>(random() % (3000 / count));
    const bool is_down = random() % 2 == 0 && (dtype != DType::kFloat || count >= 48);
    const Matrix corpus = runtime()->Materialize(Corpus(round % 5, rows, width, dtype));
    const Matrix queries = Round(4 * Draw(count, width, dtype, round)) / (round % 5 == 1 ? 1 : 3);
    const MatMulOptions options = {.result = round % 7 < 3 ? DType::kFloat : dtype};

    const auto search = [&](const Matrix& vectors) {
      Matrix product = is_down ? MatMul(vectors, Transpose(queries), options)
                               : MatMul(queries, Transpose(vectors), options);
      const Matrix of_row = Draw(is_down ? rows : 1, is_down ? 1 : rows, product.dtype(), 5);
      const Matrix of_query = Draw(is_down ? 1 : count, is_down ? count : 1, product.dtype(), 6);
      const std::function<Matrix()> scores[] = {
          [&] { return product; },
          [&] { return 2 * product - of_row * of_row; },
          [&] { return Where(of_row > of_query, product, -kInfinity); },
          [&] { return Where(Abs(of_row) < 1e-5, product, -kInfinity); },
          [&] { return product * of_query - 100; },
          [&] { return product; }};
      return TopK(scores[(round + round / 6) % 6](), k, is_down ? Axis::kEachCol : Axis::kEachRow);
    };
    const TopKResult fused = search(corpus);
    const TopKResult stored = search(Corpus(round % 5, rows, width, dtype));
    ASSERT_TRUE(HaveSameBits(Get(fused.indices), apart.Get(stored.indices)))
        << Lineage(fused.indices);
    ASSERT_TRUE(Near(Cells(fused.values), apart.Cells(stored.values)));
  }
  int64_t fused_steps = 0;
  for (const auto& [name, figures] : runtime()->stats().operators)
    fused_steps += name.ends_with("+TopK") ? figures.steps : 0;
  EXPECT_GE(fused_steps, (rounds * 3 + 3) / 4);
}

TEST_P(FusedSearchTest, TheScoresTakeNoMemoryOnWeirsOwnKernels) {
  if (runtime()->devices()[0].compute_capability != 90) GTEST_SKIP() << "needs Weir's own kernels";
  const Matrix corpus = runtime()->Materialize(Draw(4000000, 16, DType::kHalf, 1));
  const Matrix queries = FromHost(RandomHost(256, 16, 2, DType::kHalf));
  const Matrix scores = MatMul(queries, Transpose(corpus));
  ASSERT_OK(Get(TopK(scores, 10, Axis::kEachRow).indices));
  EXPECT_LT(runtime()->stats().peak_device_bytes, scores.shape().bytes() / 2);
}

TEST_P(FusedSearchTest, ScoresAreStoredWhereThatIsFasterOrOthersReadThem) {
  const Matrix scores =
      MatMul(Draw(256, 64, DType::kHalf, 1), Transpose(Draw(200000, 64, DType::kHalf, 2)));
  const auto plan = [&](int64_t k) {
    return runtime()->Explain(TopK(scores, k, Axis::kEachRow).values);
  };
  EXPECT_THAT(plan(10), HasSubstr("fused MatMul, TopK"));
  EXPECT_THAT(plan(5000), Not(HasSubstr("fused MatMul")));
  EXPECT_THAT(runtime()->Explain(TopK(scores, 10, Axis::kEachRow).values - Max(scores)),
              Not(HasSubstr("fused MatMul")));
}

// The scores are small integers, which every order of addition gives exactly, and many tie.
TEST_P(FusedSearchTest, ACorpusAndScoresLargerThanTheBudgetAreStreamed) {
  constexpr int64_t kRows = 40009;
  constexpr int64_t kWidth = 24;
  constexpr size_t kBudget = 1 << 20;
  const auto whole = [](int64_t rows, int64_t cols, uint64_t seed, DType dtype) {
    std::vector<double> cells = CellsOf(RandomHost(rows, cols, seed));
    for (double& cell : cells) cell = std::round(3 * cell);
    return FromHost(HostOf(rows, cols, cells, dtype));
  };
  for (const DType dtype : {DType::kHalf, DType::kFloat}) {
    const Matrix corpus = whole(kRows, kWidth, 1, dtype);
    const Matrix boosts = whole(kRows, 1, 2, dtype);
    for (const auto& [count, k] : {std::pair{1, 100}, {7, 1}, {40, 25}}) {
      const TestRuntime small(GetParam(), {.device_memory = kBudget, .reuse = false});
      const Matrix queries = whole(count, kWidth, 3, dtype);
      const Matrix across = MatMul(queries, Transpose(corpus));
      const Matrix down = MatMul(corpus, Transpose(queries));
      std::vector<TopKResult> searches = {
          TopK(across, k, Axis::kEachRow), TopK(down, k, Axis::kEachCol), TopK(down + boosts, k),
          TopK(Where(Transpose(boosts) > 0, 2 * across - Transpose(boosts), -kInfinity), k,
               count == 1 ? Axis::kAll : Axis::kEachRow)};
      for (const auto& [values, indices] : searches) {
        const auto streamed = WhenAll(small->Submit({values, indices})).Get(kPatience);
        ASSERT_OK(streamed) << Lineage(indices);
        EXPECT_EQ(CellsOf((*streamed)[0]), Cells(values));
        EXPECT_EQ(CellsOf((*streamed)[1]), Cells(indices)) << Lineage(indices);
      }
      // The corpus is not read again for each few queries.
      EXPECT_LT(small->stats().uploaded_bytes, 2 * searches.size() * corpus.shape().bytes());
    }
  }
}

TEST_P(FusedSearchTest, AnyCellwiseWorkIsStreamedOverAnyCorpus) {
  constexpr int64_t kWidth = 32;
  const Matrix queries = Round(3 * Draw(64, kWidth, DType::kFloat, 1));
  for (const int64_t rows : {7000, 20000}) {  // Of 8,192 that would fill the budget.
    const TestRuntime small(GetParam(), {.device_memory = 1 << 20});
    const Matrix corpus = FromHost(Get(Round(3 * Draw(rows, kWidth, DType::kFloat, 2))).value());
    const Matrix tags = Transpose(FromHost(Get(Round(Draw(rows, 1, DType::kFloat, 3))).value()));
    Matrix scores = MatMul(queries, Transpose(corpus));
    for (int i = 0; i < 20; ++i) scores = Maximum(scores, 1 - scores);
    scores = Where(tags > Slice(queries, {0, 64}, {0, 1}), scores, -kInfinity);
    const Matrix best = TopK(scores, 5, Axis::kEachRow).indices;
    EXPECT_EQ(small.Cells(best), Cells(best));
    EXPECT_LT(small->stats().uploaded_bytes, 2 * corpus.shape().bytes());
  }
}

// A library would get the rows a slab at a time.
TEST_P(FusedSearchTest, AProductOfManySlabsHasTheBitsOfItsPanels) {
  const TestRuntime small(GetParam(), {.device_memory = 32 << 20, .reuse = false});
  for (const DType dtype : {DType::kHalf, DType::kFloat}) {
    const Matrix x = FromHost(RandomHost(2049, 304, 1, dtype));
    const Matrix product = MatMul(x, FromHost(RandomHost(304, 200, 2, dtype)));
    const absl::StatusOr<HostMatrix> whole = small.Get(Relu(product));
    const Matrix ballast = small->Materialize(Uniformly(29 << 10, 256, 1, DType::kFloat));
    const absl::StatusOr<DeviceLease> pin = small->Pin({ballast}).Get(kPatience);
    ASSERT_OK(pin);
    EXPECT_TRUE(HaveSameBits(whole, small.Get(Relu(product))));
  }
}

WEIR_ON_EVERY_DEVICE(FusedSearchTest);

}  // namespace
}  // namespace weir
