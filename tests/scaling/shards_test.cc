// A corpus whose shards are held on different devices.

#include <cmath>
#include <functional>
#include <limits>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr int64_t kWidth = 32;

// Small integers, which every order of addition gives exactly. Many scores tie.
Matrix Whole(int64_t rows, int64_t cols, uint64_t seed, DType dtype) {
  std::vector<double> cells = CellsOf(RandomHost(rows, cols, seed));
  for (double& cell : cells) cell = std::round(2 * cell);
  return FromHost(HostOf(rows, cols, cells, dtype));
}

// Shard i of `x` is held on device i, or on the last.
Matrix Sharded(const TestRuntime& runtime, const Matrix& x, const std::vector<int64_t>& heights) {
  const int last = static_cast<int>(runtime->devices().size()) - 1;
  std::vector<Matrix> shards;
  int64_t top = 0;
  for (const int64_t height : heights) {
    const HostMatrix cells = runtime.Get(Slice(x, {top, top + height})).value();
    shards.push_back(runtime->Materialize(
        FromHost(cells), {.device = std::min(static_cast<int>(shards.size()), last)}));
    EXPECT_OK(runtime->Ready(shards.back()).Get(kPatience));
    top += height;
  }
  return RBind(shards);
}

struct Corpus {
  Matrix vectors, attribute;
};
using Formula = std::function<TopKResult(const Corpus&)>;

std::vector<Formula> SearchesFor(const Matrix& queries, const Matrix& boosts, int64_t k) {
  const auto across = [=](const Corpus& c) { return MatMul(queries, Transpose(c.vectors)); };
  const auto down = [=](const Corpus& c) { return MatMul(c.vectors, Transpose(queries)); };
  const Matrix tags = Slice(queries, {0, queries.rows()}, {0, 1});
  return {[=](const Corpus& c) { return TopK(across(c), k, Axis::kEachRow); },
          [=](const Corpus& c) { return TopK(down(c), k, Axis::kEachCol); },
          [=](const Corpus& c) { return TopK(down(c) + c.attribute, k); },
          [=](const Corpus& c) {
            return TopK(2 * across(c) - Transpose(SumOfSquares(c.vectors, Axis::kEachRow)), k,
                        queries.rows() == 1 ? Axis::kAll : Axis::kEachRow);
          },
          [=](const Corpus& c) {
            return TopK(
                Where(Equal(Transpose(c.attribute), tags), across(c) + Transpose(boosts), kNever),
                k, Axis::kEachRow);
          },
          [=](const Corpus& c) {
            return TopK(Where(c.attribute > 1, down({c.vectors * c.attribute}) - boosts, kNever), k,
                        Axis::kEachCol);
          }};
}

class ShardsTest : public RuntimeTest {
 protected:
  // Gives the bytes that went from one device to another.
  static size_t Check(const TestRuntime& runtime, const TopKResult& best, const TestRuntime& other,
                      const TopKResult& expected) {
    const size_t before = runtime->stats().fetched_bytes;
    const std::vector<HostMatrix> found =
        WhenAll(runtime->Submit({best.values, best.indices})).Get(kPatience).value();
    EXPECT_TRUE(BitEqual(found[0], other.Get(expected.values).value())) << Lineage(best.values);
    EXPECT_EQ(CellsOf(found[1]), other.Cells(expected.indices)) << Lineage(best.indices);
    return runtime->stats().fetched_bytes - before;
  }

  static size_t BytesOf(const TopKResult& best) {
    return best.values.shape().bytes() + best.indices.shape().bytes();
  }
};
WEIR_ON_EVERY_DEVICE(ShardsTest);

TEST_P(ShardsTest, OnlyTheBestOfEachShardCross) {
  struct Case {
    std::vector<int64_t> heights;
    int64_t queries, k;
    DType dtype;
  };
  for (const auto& [heights, count, k, dtype] :
       {Case{{3001, 1999}, 1, 10, DType::kFloat}, Case{{2500, 7, 2493}, 9, 20, DType::kHalf},
        Case{{1, 4999}, 3, 5, DType::kDouble}}) {
    const TestRuntime several(GetParam(), {.logical_devices = static_cast<int>(heights.size())});
    const Corpus whole = {Whole(5000, kWidth, 1, dtype), Whole(5000, 1, 2, dtype)};
    const Corpus sharded = {Sharded(several, whole.vectors, heights),
                            Sharded(several, whole.attribute, heights)};
    for (const Formula& search :
         SearchesFor(Whole(count, kWidth, 3, dtype), Whole(5000, 1, 4, dtype), k)) {
      const TopKResult best = search(sharded);
      const size_t crossed = Check(several, best, runtime(), search(whole));
      EXPECT_GT(crossed, 0);
      EXPECT_LE(crossed, (heights.size() - 1) * BytesOf(best)) << Lineage(best.values);
    }
  }
}

TEST_P(ShardsTest, EachDeviceRunsTheFusedSearchWithTheBitsOfOne) {
  const TestRuntime several(GetParam(), {.logical_devices = 2});
  const Matrix queries = FromHost(RandomHost(200, kWidth, 1, DType::kHalf));
  const Matrix vectors = RandomNormal(170000, kWidth, {2, DType::kHalf});
  const auto search = [&](const TestRuntime& on) {
    return TopK(MatMul(queries, Transpose(Sharded(on, vectors, {90001, 79999}))) * 0.5, 4,
                Axis::kEachRow);
  };
  const TopKResult best = search(several);
  EXPECT_EQ(Check(several, best, runtime(), search(runtime())), BytesOf(best));
  for (RuntimeStats& stats : several->device_stats()) {
    EXPECT_EQ(std::ranges::count_if(stats.operators,
                                    [](const auto& step) {
                                      return step.first.starts_with("MatMul+") &&
                                             step.first.ends_with("+TopK") &&
                                             step.second.steps == 1;
                                    }),
              1)
        << stats;
  }
}

TEST_P(ShardsTest, ShardsAndScoresMayBeLargerThanTheirDevices) {
  const TestRuntime several(GetParam(), {.logical_devices = 3, .device_memory = 1 << 20});
  const Corpus whole = {Whole(20000, kWidth, 1, DType::kFloat), Whole(20000, 1, 2, DType::kFloat)};
  const std::vector<int64_t> heights = {11000, 6500, 2500};
  const Corpus sharded = {Sharded(several, whole.vectors, heights),
                          Sharded(several, whole.attribute, heights)};
  for (const Formula& search :
       SearchesFor(Whole(24, kWidth, 3, DType::kFloat), whole.attribute, 6)) {
    const TopKResult best = search(sharded);
    EXPECT_LE(Check(several, best, runtime(), search(whole)), 3 * BytesOf(best))
        << Lineage(best.values);
  }
}

TEST_P(ShardsTest, AnAttributeThatIsHeldWholeCrossesOnce) {
  const TestRuntime several(GetParam(), {.logical_devices = 2});
  const Corpus whole = {Whole(5000, kWidth, 1, DType::kFloat), Whole(5000, 1, 2, DType::kFloat)};
  const Corpus sharded = {Sharded(several, whole.vectors, {2000, 0, 2990, 10}),
                          Sharded(several, whole.attribute, {5000})};
  for (const uint64_t seed : {3, 4}) {
    const Formula search =
        SearchesFor(Whole(4, kWidth, seed, DType::kFloat), whole.attribute, 5)[4];
    const TopKResult best = search(sharded);
    EXPECT_LE(Check(several, best, runtime(), search(whole)),
              2 * BytesOf(best) + (seed == 3 ? whole.attribute.shape().bytes() : 0));
  }
}

TEST_P(ShardsTest, AFailureBelowTheShardsFailsTheSearch) {
  const TestRuntime several(GetParam(), {.logical_devices = 2});
  const Matrix queries =
      GatherRows(Whole(2, kWidth, 1, DType::kFloat), Uniformly(1, 1, 2, DType::kInt32));
  const Matrix corpus = Sharded(several, Whole(900, kWidth, 2, DType::kFloat), {400, 500});
  EXPECT_TRUE(
      Fails(several->Submit(TopK(MatMul(queries, Transpose(corpus)), 3).indices).Get(kPatience),
            absl::StatusCode::kInvalidArgument, "index 2 at position 0"));
}

}  // namespace
}  // namespace weir
