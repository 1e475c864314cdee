#include <limits>
#include "absl/flags/flag.h"
#include "tests/products/operands.h"

ABSL_FLAG(int, search_first_seed, 0, "The first seed to try");
ABSL_FLAG(int, search_seeds, 0, "How many seeds to try; by default, as many as the device suits");

namespace weir {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Matrix Draw(int64_t rows, int64_t cols, DType dtype, uint64_t seed) {
  return RandomUniform(rows, cols, {seed, dtype, -1, 1});
}

// A search, drawn from a seed. Its sizes lie on both sides of each choice that a GPU makes.
class RandomSearch {
 public:
  RandomSearch(int seed, int64_t corpus_cells)
      : random_(seed),
        dtype_(kTensorTypes[seed % 3]),
        width_(dtype_ == DType::kFloat ? Any({64, 77, 200}) : Any({24, 50, 77, 100, 128, 384})),
        count_(Any({1, 1, 5, 16, 77, 300})),
        rows_(corpus_cells / std::max(width_, count_ / 2) + Any({0, 1, 8, 14})),
        is_down_(Any({false, true}) && (dtype_ != DType::kFloat || count_ >= 48)) {
    // As in k-means, where the many rows each choose among a few.
    if (Any({0, 1, 2, 3, 4, 5}) == 0) count_ = std::exchange(rows_, Any({48, 100, 257})) / 2;
    const int pattern = Any({0, 1, 1, 2, 3, 4});
    const Matrix corpus = Corpus(pattern);
    const Matrix queries = Round(4 * Draw(count_, width_, dtype_, seed)) / (pattern == 1 ? 1 : 3);
    const MatMulOptions options = {.result = Any({dtype_, DType::kFloat})};
    const Matrix product = is_down_ ? MatMul(corpus, Transpose(AnyWayRound(queries)), options)
                                    : MatMul(queries, Transpose(AnyWayRound(corpus)), options);
    results_ = Select(Scores(product));
    // The default; less than the corpus; and room for that, but not for many queries' scores.
    const size_t longest = std::max(rows_, count_);
    const size_t bytes = Any<size_t>({0, 0, 0, 3, 16}) * longest * width_ * SizeOf(dtype_) / 4;
    if (bytes > 0 && !is_by_columns_)
      budget_ = std::max({bytes, 64 * longest, 32 * results_[0].shape().bytes()});
  }

  const std::vector<Matrix>& results() const { return results_; }
  size_t budget() const { return budget_; }

 private:
  template <typename T>
  T Any(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  // Random; with many ties; all alike; ever better; and with a few NaNs and infinities.
  Matrix Corpus(int pattern) const {
    const Matrix draws = Draw(rows_, width_, DType::kFloat, pattern);
    const Matrix rising = Sequence(rows_, 0, 1.0 / static_cast<double>(rows_), DType::kFloat);
    const Matrix rare = Draw(rows_, 1, DType::kFloat, 9) * static_cast<double>(rows_);
    const Matrix patterns[] = {
        draws, Round(draws), draws * 0 - 1, draws * 0 + rising,
        Where(Abs(rare) < 4, Where(rare < 0, draws * kInfinity, Abs(draws) * kInfinity), draws)};
    return Cast(patterns[pattern], dtype_);
  }

  // The same cells, which are sometimes stored column by column.
  Matrix AnyWayRound(const Matrix& x) {
    is_by_columns_ = Any({0, 1, 2, 3, 4}) == 0;
    return is_by_columns_ ? Transpose(Transpose(x) * 1) : x;
  }

  // In [0, 1), by query and by row of the corpus.
  Matrix Attribute(int64_t queries, int64_t rows, DType dtype = DType::kFloat) {
    return RandomUniform(is_down_ ? rows : queries, is_down_ ? queries : rows, {random_(), dtype});
  }

  Matrix Condition() {
    const double passing = Any({0.0, 1e-5, 0.002, 0.11, 0.11, 0.5, 0.74, 0.76, 0.97, 1.0});
    const Matrix of_row = Attribute(1, rows_);
    switch (Any({0, 0, 1, 2, 3, 4, 5})) {
      case 0:
        return of_row < passing;
      case 1: {
        const Matrix numbers = Sequence(rows_, 0, 1, DType::kInt64);
        return (is_down_ ? numbers : Transpose(numbers)) >=
               static_cast<int64_t>((1 - passing) * static_cast<double>(rows_));
      }
      case 2:
        return of_row < passing * Attribute(count_, 1);
      case 3:
        return Attribute(count_, rows_, DType::kHalf) < passing / static_cast<double>(count_);
      case 4: {
        Matrix all = of_row < passing;
        for (int i = 0; i < 5; ++i) all = And(all, Attribute(1, rows_) > 0.01);
        return all;
      }
      default:
        return Cast(of_row < passing, DType::kUint8);
    }
  }

  Matrix Scores(Matrix scores) {
    const double constant = Any({-kInfinity, -kInfinity, -kInfinity, kInfinity, 0.0, -0.0, 3.0});
    for (int steps = Any({0, 1, 1, 1, 2, 2, 3}); steps > 0; --steps) {
      const int step = Any({0, 0, 0, 1, 2, 3, 4, 5});
      if (step <= 2) {
        const Matrix condition = Condition();
        scores = step == 1 ? Where(Not(condition), constant, scores)
                           : Where(condition, scores, step == 0 ? constant : -1000);
      } else if (step == 3) {
        scores = 2 * scores - Round(4 * Attribute(1, rows_, scores.dtype()));
      } else {
        scores = step == 4 ? scores * Attribute(count_, 1, scores.dtype()) : -Relu(scores);
      }
    }
    return scores;
  }

  // An extreme's NaN may be any of the NaNs.
  std::vector<Matrix> Select(const Matrix& scores) {
    const Axis axis = is_down_ ? Axis::kEachCol : Axis::kEachRow;
    const auto plain = [](const Matrix& values) { return Where(IsNan(values), 12345, values); };
    switch (count_ > rows_ ? Any({0, 1, 2, 3}) : Any({0, 1, 2, 3, 3, 3, 3, 3, 3})) {
      case 0:
        return {ArgMax(scores, axis), plain(Max(scores, axis))};
      case 1:
        return {ArgMin(scores, axis)};
      case 2:
        return {plain(Min(scores, axis))};
      default:
        break;
    }
    const int64_t k = std::min({Any<int64_t>({1, 10, 10, 100, 300, 2500, 10000}), rows_,
                                std::max<int64_t>(1000000 / count_, 1)});
    const TopKResult best = TopK(scores, k, axis);
    return {best.indices, best.values};
  }

  std::mt19937_64 random_;
  const DType dtype_;
  const int64_t width_;
  int64_t count_, rows_;
  const bool is_down_;
  bool is_by_columns_ = false;  // Then it cannot be made in panels.
  std::vector<Matrix> results_;
  size_t budget_ = 0;
};

class FusedSearchTest : public RuntimeTest {
 protected:
  bool IsOnGpu() const { return GetParam() == TestDevice::kCuda; }
  bool HasOwnKernels() { return runtime()->devices()[0].compute_capability == 90; }
};

int64_t FusedSearches(const TestRuntime& runtime) {
  int64_t steps = 0;
  for (const auto& [name, figures] : runtime->stats().operators) {
    const bool selects = name.ends_with("TopK") || name.ends_with("Max") || name.ends_with("Min");
    steps += name.starts_with("MatMul+") && selects ? figures.steps : 0;
  }
  return steps;
}

TEST_P(FusedSearchTest, GivesWhatSelectingFromStoredScoresDoes) {
  const int first = absl::GetFlag(FLAGS_search_first_seed);
  int seeds = absl::GetFlag(FLAGS_search_seeds);
  if (seeds == 0) seeds = GetParam() == TestDevice::kChecked ? 6 : 24;
  int fused_seeds = 0;
  for (int seed = first; seed < first + seeds; ++seed) {
    const RandomSearch search(seed, IsOnGpu() ? 24000000 : 1500000);
    const TestRuntime fused(GetParam(), {.device_memory = search.budget()});
    const TestRuntime apart(GetParam(), {.device_memory = search.budget(), .fusion = false});
    auto actual = fused->Submit(search.results());
    auto expected = apart->Submit(search.results());
    for (size_t i = 0; i < actual.size(); ++i) {
      const absl::StatusOr<HostMatrix> stored = std::move(expected[i]).Get(kPatience);
      // A few budgets are too small even to make the corpus.
      if (search.budget() > 0 && absl::IsResourceExhausted(stored.status())) continue;
      EXPECT_TRUE(HaveSameBits(std::move(actual[i]).Get(kPatience), stored))
          << "seed " << seed << ", budget " << search.budget() << "\n"
          << Lineage(search.results()[i]);
    }
    fused_seeds += FusedSearches(fused) > 0 ? 1 : 0;
  }
  EXPECT_GE(fused_seeds, seeds / (IsOnGpu() ? 3 : 8));
}

// Its budget holds the corpus, and a small part of the scores.
TEST_P(FusedSearchTest, TheScoresNeedNoRoomOnWeirsOwnKernels) {
  if (!HasOwnKernels()) GTEST_SKIP() << "needs Weir's own kernels";
  const TestRuntime small(GetParam(), {.device_memory = 640 << 20, .reuse = false});
  const Matrix corpus = FromHost(RandomHost(2000000, 20, 1, DType::kHalf));
  const Matrix allowed = FromHost(RandomHost(1, 2000000, 2, DType::kFloat)) > 0;
  const Matrix product = MatMul(FromHost(RandomHost(256, 20, 3, DType::kHalf)), Transpose(corpus));
  const Matrix filtered = Where(allowed, 2 * product, -kInfinity);
  for (const Matrix& result :
       {TopK(product, 10, Axis::kEachRow).indices, TopK(filtered, 10000, Axis::kEachRow).indices,
        ArgMax(filtered, Axis::kEachRow)}) {
    const int64_t before = FusedSearches(small);
    EXPECT_TRUE(HaveSameBits(small.Get(result), Get(result)));
    EXPECT_EQ(FusedSearches(small), before + 1) << Lineage(result);
  }
  // Only one search of them can run so, and the other takes panels.
  const Matrix gaps = Max(product, Axis::kEachRow) - Min(product, Axis::kEachRow);
  EXPECT_TRUE(HaveSameBits(small.Get(gaps), Get(gaps)));
}

// The filter and the queries change from one replay to the next.
TEST_P(FusedSearchTest, IsReplayedWithoutCaptureAndGivesEachQueryItsOwnAnswer) {
  if (!HasOwnKernels()) GTEST_SKIP() << "needs Weir's own kernels";
  const TestRuntime serving(GetParam(), {.reuse = false});
  const TestRuntime apart(GetParam(), {.fusion = false, .replay = false});
  const Matrix corpus = FromHost(RandomHost(400000, 36, 1, DType::kHalf));
  const Matrix attribute = FromHost(RandomHost(1, 400000, 2, DType::kFloat));
  const auto search = [&](const Matrix& queries, double bound, int64_t k) {
    const Matrix scores = Where(attribute < bound, MatMul(queries, Transpose(corpus)), -kInfinity);
    return k == 1 ? ArgMax(scores, Axis::kEachRow) : TopK(scores, k, Axis::kEachRow).indices;
  };
  uint64_t seed = 0;
  for (const int64_t k : {1, 10, 3000}) {
    const int64_t before = serving->stats().replays;
    for (const double bound : {0.9, -0.5, -0.999, 0.9, 0.0, -2.0, 0.9, -0.9}) {
      // So long a step is packed only if it could be batched, and for that its results must be few.
      const Matrix queries = FromHost(RandomHost(k > 1000 ? 2 : 32, 36, ++seed, DType::kHalf));
      std::vector<double> first = serving.Cells(search(queries, bound, k));
      first.resize(k);
      EXPECT_EQ(first, apart.Cells(search(Slice(queries, {0, 1}), bound, k))) << bound;
    }
    EXPECT_GT(serving->stats().replays, before + 3) << k;
  }
}

TEST_P(FusedSearchTest, TheNearestCentreIsFoundInTheProductsStep) {
  const Matrix centres = Draw(100, 64, DType::kHalf, 1);
  const Matrix distances = Transpose(SumOfSquares(centres, Axis::kEachRow)) -
                           2 * MatMul(Draw(50000, 64, DType::kHalf, 2), Transpose(centres));
  EXPECT_THAT(runtime()->Explain(OneHot(ArgMin(distances, Axis::kEachRow), 100)),
              testing::ContainsRegex("fused MatMul.* ArgMin \\("));
  // Here the scores have another reader, which shares a kernel with their maximum.
  EXPECT_THAT(runtime()->Explain(Softmax(distances, Axis::kEachRow)),
              testing::ContainsRegex("fused .*Max, .*Exp"));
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
      for (const Matrix& extreme : {ArgMin(across, Axis::kEachRow), Max(across, Axis::kEachRow)})
        EXPECT_EQ(small.Cells(extreme), Cells(extreme));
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
