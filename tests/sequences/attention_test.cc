#include <algorithm>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"
#include "tests/sequences/helpers.h"

namespace weir::sequences {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Random operands, and the formula for them in double.
struct Problem {
  int64_t queries() const { return std::accumulate(lengths.begin(), lengths.end(), int64_t{0}); }
  int64_t keys() const { return queries() + more_keys; }
  int64_t key_heads() const { return heads / heads_per_key; }

  HostMatrix Q() const { return RandomHost(queries(), heads * head_size, 1, dtype); }
  HostMatrix K() const { return RandomHost(keys(), key_heads() * head_size, 2, dtype); }
  HostMatrix V() const { return RandomHost(keys(), key_heads() * value_size, 3, dtype); }

  // The weights then differ by a factor of some hundreds.
  double Scale() const { return 4 / std::sqrt(head_size); }

  AttentionOptions Options() const {
    return {.heads = heads,
            .offsets = lengths.size() == 1 ? std::nullopt : std::optional(OffsetsOf(lengths)),
            .causal = causal,
            .scale = Scale(),
            .key_heads = key_heads()};
  }
  Matrix Build() const { return Attention(FromHost(Q()), FromHost(K()), FromHost(V()), Options()); }

  std::vector<double> Expected() const {
    const std::vector<double> q = CellsOf(Q());
    const std::vector<double> k = CellsOf(K());
    const std::vector<double> v = CellsOf(V());
    std::vector<double> result(queries() * heads * value_size);
    int64_t begin = 0;
    for (const int64_t length : lengths) {
      for (int64_t i = begin * heads; i < (begin + length) * heads; ++i) {
        const int64_t end = (causal ? i / heads + 1 : begin + length) + more_keys;
        const double* const query = &q[i * head_size];
        double* const sums = &result[i * value_size];
        double total = 0;
        for (int64_t j = begin; j < end; ++j) {
          const int64_t at = j * key_heads() + i % heads / heads_per_key;
          const double* const key = &k[at * head_size];
          const double* const value = &v[at * value_size];
          double score = 0;
          for (int64_t c = 0; c < head_size; ++c) score += query[c] * key[c];
          const double weight = std::exp(score * Scale());
          total += weight;
          for (int64_t c = 0; c < value_size; ++c) sums[c] += weight * value[c];
        }
        for (int64_t c = 0; c < value_size; ++c) sums[c] /= total;
      }
      begin += length;
    }
    return result;
  }

  // No value exceeds 1. 16-bit weights and results are each rounded once.
  double Tolerance() const { return EpsilonOf(dtype) * (SizeOf(dtype) == 2 ? 1 : 32); }

  std::string ToString() const {
    return absl::StrCat(Build().ToString(), ", heads ", heads, causal ? ", causal" : "");
  }

  DType dtype;
  std::vector<int64_t> lengths;
  int64_t heads = 2, head_size = 32, value_size = head_size;
  bool causal = false;
  int64_t heads_per_key = 1, more_keys = 0;
};

class AttentionTest : public RuntimeTest {
 protected:
  void Check(const Problem& problem) {
    EXPECT_TRUE(Near(Cells(problem.Build()), problem.Expected(), problem.Tolerance()))
        << problem.ToString();
  }

  void CheckAFew(DType dtype) {
    Check({.dtype = dtype, .lengths = {3, 0, 150, 64}, .head_size = 64, .causal = true});
    Check({.dtype = dtype, .lengths = {70}, .head_size = 21, .value_size = 130, .more_keys = 9});
  }
};
WEIR_ON_EVERY_DEVICE(AttentionTest);

TEST_P(AttentionTest, WeighsValuesByTheSoftmaxOfScaledScores) {
  const Matrix q = MatrixFrom({{std::log(3), 0, 0, 0}, {0, 7, 7, 7}});
  const Matrix k = MatrixFrom({{2, 0, 0, 0}, {0, 0, 0, 0}});
  const Matrix v = MatrixFrom({{8}, {4}});
  EXPECT_TRUE(Near(Cells(Attention(q, k, v)), {7, 6}, 1e-15));
  EXPECT_TRUE(Near(Cells(Attention(q, k, v, {.causal = true})), {8, 6}, 1e-15));
  EXPECT_TRUE(Near(Cells(Attention(q, k, v, {.scale = -0.5})), {5, 6}, 1e-15));
  EXPECT_THAT(Cells(Attention(q, k, v, {.causal = true, .scale = 0})), ElementsAre(8, 6));
  EXPECT_THAT(Cells(Attention(q, k, v, {.offsets = OffsetsOf({1, 1}, DType::kInt64)})),
              ElementsAre(8, 4));
}

TEST_P(AttentionTest, TakesSentencesOfAnyLength) {
  for (const DType dtype : kAllFloatingTypes) {
    for (const bool causal : {false, true}) {
      Check({.dtype = dtype,
             .lengths = {0, 1, 2, 17, 0, 0, 63, 64, 65, 128, 259, 0},
             .causal = causal});
    }
  }
}

TEST_P(AttentionTest, TakesSixteenBitHeadsOfAnySize) {
  for (const int64_t size : {1, 7, 18, 20, 40, 64, 80, 128, 136, 256, 1001}) {
    Check({.dtype = size % 16 == 0 ? DType::kHalf : DType::kBFloat16,
           .lengths = {size > 128 ? 66 : 131, 5},
           .head_size = size,
           .causal = size % 5 == 0});
  }
}

// Each pair of sizes is compiled apart, and gets other registers.
TEST_P(AttentionTest, TakesSixteenBitValuesOfAnotherSize) {
  for (const int64_t head_size : {16, 48, 64, 112}) {
    for (const int64_t value_size : {32, 64, 96, 128})
      Check({DType::kHalf, {140}, 1, head_size, value_size, (head_size + value_size) % 48 == 0});
  }
}

TEST_P(AttentionTest, TakesFloatHeadsOfAnySize) {
  for (const int64_t size : {1, 7, 18, 40, 64, 80, 128, 301}) {
    for (const DType dtype : kFloatTypes)
      Check({.dtype = dtype, .lengths = {67, 5}, .head_size = size, .causal = size % 5 == 0});
  }
}

TEST_P(AttentionTest, TakesOtherRowsHeadsAndWidthsForKeysAndValues) {
  for (const DType dtype : {DType::kHalf, DType::kFloat}) {
    Check({dtype, {1}, 6, 24, 136, /*causal=*/false, /*heads_per_key=*/3, /*more_keys=*/700});
    Check({dtype, {140}, 2, 72, 8, /*causal=*/false, /*heads_per_key=*/2, /*more_keys=*/-137});
    Check({dtype, {70}, 4, 16, 48, /*causal=*/true, /*heads_per_key=*/2, /*more_keys=*/75});
  }
}

TEST_P(AttentionTest, FindsEachOfManyTinySentences) {
  std::mt19937 random(1);
  for (const int longest : {4, 50}) {
    std::vector<int64_t> lengths(longest == 4 ? 2500 : 40);
    for (int64_t& length : lengths) length = random() % longest;
    for (const DType dtype : {DType::kHalf, DType::kFloat})
      Check({.dtype = dtype, .lengths = lengths, .head_size = 8});
  }
}

TEST_P(AttentionTest, RunsAsOnOlderCards) {
  const AsOlderCard card(75);
  for (const DType dtype : kAllFloatingTypes) CheckAFew(dtype);
}

TEST_P(AttentionTest, RunsAsOnCardsWithoutWarpgroups) {
  const AsOlderCard card(89);
  for (const DType dtype : kSixteenBitTypes) CheckAFew(dtype);
}

// The company decides the kernel's tiles: by its mean length, and by how far it fills a GPU.
TEST_P(AttentionTest, ASentenceHasTheSameBitsInAnyCompany) {
  const int64_t heads = GetParam() == TestDevice::kCuda ? 12 : 1;
  for (const DType dtype : {DType::kHalf, DType::kBFloat16, DType::kFloat}) {
    const Problem all = {.dtype = dtype,
                         .lengths = {1800},
                         .heads = heads,
                         .head_size = dtype == DType::kHalf ? 128 : 24,
                         .causal = dtype == DType::kBFloat16};
    const std::array operands = {FromHost(all.Q()), FromHost(all.K()), FromHost(all.V())};
    const auto attend = [&](Range rows, const std::optional<Matrix>& offsets) {
      return Attention(Slice(operands[0], rows), Slice(operands[1], rows), Slice(operands[2], rows),
                       {.heads = heads, .offsets = offsets, .causal = all.causal});
    };
    const Range own = {7, 208};
    const HostMatrix alone = *Get(attend(own, std::nullopt));
    for (const int64_t others : {796, 100, 20, 2}) {
      std::vector<int64_t> lengths = {own.begin, own.end - own.begin};
      lengths.resize(2 + (1800 - own.end) / others, others);
      const auto rows = static_cast<int64_t>(Boundaries(lengths).back());
      const HostMatrix together = *Get(attend({0, rows}, OffsetsOf(lengths)));
      EXPECT_TRUE(BitEqual(*Get(Slice(FromHost(together), own)), alone))
          << Name(dtype) << " beside " << others;
    }
  }
}

TEST_P(AttentionTest, StridesAndAlignmentChangeNoBit) {
  for (const DType dtype : {DType::kHalf, DType::kFloat}) {
    const Problem p = {.dtype = dtype, .lengths = {70, 9}};
    const HostMatrix plain = *Get(p.Build());
    for (const auto& [before, after] : {std::pair(8, 16), {8, 2}, {1, 2}}) {
      const Matrix sliced = Attention(Embedded(p.Q(), before, after), Embedded(p.K(), 0, after),
                                      Embedded(p.V(), before, 0), p.Options());
      EXPECT_TRUE(BitEqual(*Get(sliced), plain)) << Name(dtype) << before << after;
    }
    const Matrix moved =
        Attention(FromHost(p.Q()), Misaligned(p.K()), FromHost(p.V()), p.Options());
    EXPECT_TRUE(BitEqual(*Get(moved), plain)) << Name(dtype);
  }
}

TEST_P(AttentionTest, WhatIsNotFiniteTouchesOnlyTheQueriesThatSeeIt) {
  constexpr int64_t kRow = 5 + 70;
  for (const DType dtype : {DType::kHalf, DType::kFloat}) {
    for (const bool causal : {false, true}) {
      const Problem p = {.dtype = dtype, .lengths = {5, 140, 9}, .heads = 1, .causal = causal};
      const std::vector<double> clean = Cells(p.Build());
      const auto spoilt = [&](const HostMatrix& x, double cell) {
        std::vector<double> cells = CellsOf(x);
        cells[kRow * x.cols() + 3] = cell;
        return FromHost(HostOf(x.rows(), x.cols(), cells, dtype));
      };
      const auto expected = [&](Range cols, double cell) {
        std::vector<double> cells = clean;
        for (int64_t i = causal ? kRow : 5; i < 145; ++i)
          std::fill(&cells[i * 32 + cols.begin], &cells[i * 32 + cols.end], cell);
        return cells;
      };
      const Matrix q = FromHost(p.Q());
      for (const double cell : {kNan, kInf, -kInf}) {
        EXPECT_TRUE(Near(Cells(Attention(q, FromHost(p.K()), spoilt(p.V(), cell), p.Options())),
                         expected({3, 4}, cell)))
            << p.ToString() << cell;
      }
      EXPECT_TRUE(Near(Cells(Attention(q, spoilt(p.K(), kNan), FromHost(p.V()), p.Options())),
                       expected({0, 32}, kNan)))
          << p.ToString();
    }
  }
}

TEST_P(AttentionTest, AHiddenRowChangesNoBitHoweverLarge) {
  for (const DType dtype : {DType::kBFloat16, DType::kFloat}) {
    const Problem p = {.dtype = dtype, .lengths = {100}, .heads = 1, .causal = true};
    const auto raised = [&](const HostMatrix& x) {
      std::vector<double> cells = CellsOf(x);
      std::fill(cells.begin() + 70 * x.cols(), cells.end(), 1e30);
      return FromHost(HostOf(x.rows(), x.cols(), cells, dtype));
    };
    const Matrix result = Attention(FromHost(p.Q()), raised(p.K()), raised(p.V()), p.Options());
    EXPECT_EQ(RowsIn(Cells(result), 32, {0, 70}), RowsIn(Cells(p.Build()), 32, {0, 70}));
  }
}

TEST_P(AttentionTest, HugeAndInfiniteScoresPickTheBestKey) {
  for (const DType dtype : kAllFloatingTypes) {
    std::vector<double> keys(200, -kInf);
    std::vector<double> values(200);
    for (int j = 0; j < 200; ++j) values[j] = j;
    keys[70] = 30000;
    keys[130] = 60000;
    keys[199] = -60000;
    const Matrix result =
        Attention(MatrixFrom({{50000}}, dtype), FromHost(HostOf(200, 1, keys, dtype)),
                  FromHost(HostOf(200, 1, values, dtype)), {.scale = 3.3});
    EXPECT_THAT(Cells(result), ElementsAre(130)) << Name(dtype);
  }
}

TEST_P(AttentionTest, TakesMatricesWithoutCells) {
  for (const DType dtype : {DType::kHalf, DType::kFloat}) {
    const Matrix none = Uniformly(0, 2, 1, dtype);
    const Matrix two = MatrixFrom({{1, 2}, {3, 6}}, dtype);
    const Matrix thin = Uniformly(2, 0, 1, dtype);
    EXPECT_THAT(Cells(Attention(none, two, two)), ElementsAre());
    EXPECT_THAT(Cells(Attention(none, none, none, {.offsets = OffsetsOf({})})), ElementsAre());
    EXPECT_THAT(Cells(Attention(two, two, thin, {.offsets = OffsetsOf({2})})), ElementsAre());
    EXPECT_THAT(Cells(Attention(two, none, none)), ElementsAre(0, 0, 0, 0));
    EXPECT_THAT(Cells(Attention(thin, thin, two)), ElementsAre(2, 4, 2, 4));
  }
}

TEST_P(AttentionTest, BadOffsetsFailTheRequestAndAreNamed) {
  const std::vector<std::pair<std::vector<double>, std::string>> cases = {
      {{1, 300}, "offset 1 at position 0 is the first, and must be 0"},
      {{-2e9, 5, 300}, "offset -2000000000 at position 0 is the first"},
      {{0, 200, 100, 50, 300}, "offset 100 at position 2 is less than the one before it, 200"},
      {{0, 2e9, -2e9, 300}, "offset 2000000000 at position 1 is past the number of rows, 300"},
      {{0, 10, 299}, "offset 299 at position 2 is the last, and must be the number of rows, 300"},
      {{0}, "offset 0 at position 0 is the last"}};
  for (const DType dtype : {DType::kHalf, DType::kFloat}) {
    const Matrix x = FromHost(RandomHost(300, 32, 1, dtype));
    for (const auto& [offsets, message] : cases) {
      const Matrix bad = FromHost(HostOf(1, std::ssize(offsets), offsets, DType::kInt32));
      EXPECT_TRUE(Fails(Get(Attention(x, x, x, {.offsets = bad})),
                        absl::StatusCode::kInvalidArgument, message));
    }
  }
}

TEST_P(AttentionTest, IsReplayedWhateverTheLengths) {
  for (int64_t first = 0; first < 8; ++first)
    Check({.dtype = DType::kHalf, .lengths = {first * 10, 70 - first * 10}});
  EXPECT_GT(runtime()->stats().replays, 0);
  const Problem p = {.dtype = DType::kHalf, .lengths = {71, -1}};
  EXPECT_TRUE(Fails(Get(p.Build()), absl::StatusCode::kInvalidArgument, "offset 71 at position 1"));
}

TEST_P(AttentionTest, QueriesRunPastTheBudgetWithTheSameBits) {
  const TestRuntime small(GetParam(), {.device_memory = size_t{1} << 20});
  const Problem many = {DType::kFloat, {9001}, 2, 32, 32, false, 1, -8901};
  const Problem masked = {DType::kFloat, {1100}, 32, 8, 8, true, 32, 3};
  for (const Problem& p : {many, masked})
    EXPECT_TRUE(BitEqual(*small.Get(p.Build()), *Get(p.Build()))) << p.ToString();
}

TEST(AttentionShapeTest, SaysWhatDoesNotFit) {
  const auto refuses = [](const Matrix& result, std::string_view text) {
    return Fails(result.status(), absl::StatusCode::kInvalidArgument, text);
  };
  const Matrix x = Fill(4, 6, 1);
  const Matrix taller = Fill(5, 6, 1);
  EXPECT_TRUE(refuses(Attention(x, x, x, {.heads = 0}), "heads must be positive"));
  EXPECT_TRUE(refuses(Attention(x, x, x, {.heads = 4}), "divide the columns of q"));
  EXPECT_TRUE(refuses(Attention(x, x, x, {.heads = 3, .key_heads = 2}), "key_heads must"));
  EXPECT_TRUE(refuses(Attention(x, Fill(4, 3, 1), x, {.heads = 2}), "set key_heads"));
  EXPECT_TRUE(refuses(Attention(x, x, Fill(4, 5, 1), {.heads = 2}), "the columns of v"));
  EXPECT_TRUE(refuses(Attention(x, x, taller), "k and v must have the same rows"));
  EXPECT_TRUE(refuses(Attention(taller, x, x, {.causal = true}), "as many keys"));
  EXPECT_TRUE(refuses(Attention(x, x, x, {.scale = kNan}), "finite"));
  EXPECT_TRUE(refuses(Attention(x, x, Cast(x, DType::kHalf)), "types differ"));
  EXPECT_TRUE(refuses(Attention(Fill(int64_t{1} << 31, 6, 1), x, x), "2^30"));
  EXPECT_TRUE(refuses(Attention(taller, x, x, {.offsets = OffsetsOf({5})}), "with offsets"));
  EXPECT_TRUE(refuses(Attention(x, x, x, {.offsets = Fill(2, 1, 0)}), "int32 or int64"));
  EXPECT_TRUE(refuses(Attention(x, x, x, {.offsets = Fill(2, 2, 0, DType::kInt64)}), "one row"));
  EXPECT_THAT(Lineage(Attention(x, x, x, {.heads = 2, .causal = true, .scale = 0.25})),
              HasSubstr("heads 2 causal scale 0.25"));
}

}  // namespace
}  // namespace weir::sequences
