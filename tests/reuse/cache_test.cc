// What the cache keeps, where, and what it reports.

#include <sstream>

#include "tests/runtime/squares.h"
#include "tests/support/tasks.h"
#include "weir/npy.h"

namespace weir {
namespace {

using squares::All;
using squares::Eventually;
using squares::kBytes;
using squares::kSide;
using squares::Square;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Matrix Gram(const Matrix& x) { return MatMul(Transpose(x), x); }

// An expensive result that any request can ask for again.
Matrix Product(int64_t rows, int64_t inner, double value) {
  return MatMul(Fill(rows, inner, value), Fill(inner, kSide, 1));
}

std::vector<CacheEntry> Entries(const TestRuntime& runtime) {
  return *runtime->ListCache().Get(kPatience);
}

bool IsCached(const TestRuntime& runtime, const Matrix& matrix) {
  runtime->stats();  // Lets the actor take note of what has ended.
  return runtime->Locate(matrix).Get(kPatience)->on_device;
}

class CacheTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(CacheTest);

TEST_P(CacheTest, AnExpensiveResultIsKeptAtFirstSightAndACheapOneAtSecond) {
  const Matrix x = Square(1);
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(Cells(Gram(x)), All(kSide));
    EXPECT_EQ(Cells(x + 1), All(2));
    runtime()->stats();
  }
  EXPECT_EQ(runtime().Steps("MatMul"), 1);
  EXPECT_EQ(runtime().Steps("Add"), 2);
}

TEST_P(CacheTest, AResultGoesWithTheLastWayToAskForIt) {
  const Matrix kept = Square(1);
  Matrix input = Square(2);
  Matrix random = RandomUniform(kSide, kSide);
  Variable variable(Fill(kSide, kSide, 3));
  for (const Matrix& other : {kept, input, random, variable.Snapshot()})
    EXPECT_OK(Get(MatMul(kept, other)));
  const auto count = [&] { return Entries(runtime()).size(); };
  EXPECT_EQ(count(), 4);
  input = {};
  EXPECT_EQ(count(), 3);
  random = {};
  EXPECT_EQ(count(), 2);
  EXPECT_OK(variable.Assign(kept).Get(kPatience));
  EXPECT_EQ(count(), 1);
  EXPECT_TRUE(IsCached(runtime(), MatMul(kept, kept)));
}

TEST_P(CacheTest, AMaterialisedMatrixAndItsLineageEachKeepResultsAlive) {
  Matrix input = Square(1);
  for (int i = 0; i < 2; ++i)
    EXPECT_EQ(Cells(Gram(runtime()->Materialize(input * 2))), All(4 * kSide));
  EXPECT_EQ(runtime().Steps("MatMul"), 1);
  Matrix held = runtime()->Materialize(input * 3);
  EXPECT_EQ(Cells(Gram(held)), All(9 * kSide));
  input = {};
  EXPECT_EQ(Cells(Gram(held)), All(9 * kSide));
  EXPECT_EQ(runtime().Steps("MatMul"), 2);
  held = {};
  EXPECT_THAT(Entries(runtime()), IsEmpty());
}

TEST_P(CacheTest, LostResultsPushOutNothingUnderAnyPolicy) {
  for (int policy = 0; policy < 4; ++policy) {
    const TestRuntime runtime(
        GetParam(), {.cache_memory = kBytes, .cache_policy = static_cast<CachePolicy>(policy)});
    const Matrix useful = Product(kSide, 17, 1);
    EXPECT_OK(runtime.Get(useful));
    for (int i = 0; i < 20; ++i) {
      Future<HostMatrix> lost;
      {
        // It cannot be launched, and so cached, before its input is gone.
        const Flag go(GetParam());
        const Task gate({.blocking = true}, [go](const TaskContext& context) {
          SetBytes(context, context.outputs[0], 0);
          return go.Await() ? absl::OkStatus() : absl::DeadlineExceededError("no flag");
        });
        lost = runtime->Submit(Gram(Square(i) + gate.Apply({}, {1, 1})));
        go.Raise();
      }
      EXPECT_OK(lost.Get(kPatience));
    }
    EXPECT_TRUE(IsCached(runtime, useful));
  }
}

// The checked device has no clock, so the model alone sets the prices.
TEST(CheckedCacheTest, EachPolicyGivesUpItsOwnChoice) {
  const auto product = [](int64_t inner, int height) {
    Matrix left = Fill(kSide, inner, 1);
    for (int i = 0; i < height; ++i) left = -left;
    return MatMul(left, Fill(inner, kSide, 1));
  };
  const std::vector<Matrix> results = {product(500, 0), product(17, 0), product(2000, 2),
                                       product(1000, 0)};
  for (const auto& [policy, leaves] : {std::pair{CachePolicy::kLeastRecentlyUsed, 0U},
                                       {CachePolicy::kBenefit, 1},
                                       {CachePolicy::kCostAndSize, 1},
                                       {CachePolicy::kDagHeight, 2}}) {
    const TestRuntime runtime(TestDevice::kChecked,
                              {.cache_memory = 3 * kBytes, .cache_policy = policy});
    for (const Matrix& result : results) EXPECT_OK(runtime.Get(result));
    EXPECT_TRUE(Eventually([&] { return !IsCached(runtime, results[leaves]); }));
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_EQ(IsCached(runtime, results[i]), i != leaves);
    EXPECT_LE(runtime->stats().cached_bytes, 3 * kBytes);
  }
}

TEST_P(CacheTest, AFullCacheIsTheFreeList) {
  const TestRuntime runtime(
      GetParam(), {.device_memory = 4 * kBytes, .host_memory = kBytes, .cache_memory = 4 * kBytes});
  const Task ones({.pure = true}, [](const TaskContext& context) {
    SetBytes(context, context.outputs[0], 0x3f);
    return absl::OkStatus();
  });
  for (int i = 0; i < 40; ++i) {
    const int64_t rows = i < 20 ? kSide : kSide * 7 / 8;
    EXPECT_THAT(runtime.Cells(ones.Apply({}, {rows, kSide}, std::to_string(i))),
                testing::Each(OfBytes(0x3f)));
  }
  EXPECT_EQ(runtime->stats().allocations, 4);
}

TEST_P(CacheTest, AStepThatFitsExactlyRunsThoughItsInputsLieInLargerBlocks) {
  constexpr int64_t kRows = kSide * 7 / 8;
  const TestRuntime runtime(GetParam(), {.device_memory = 3 * kBytes * 7 / 8});
  EXPECT_OK(runtime.Get(Square(1) + 1));
  const Matrix a = runtime->Materialize(Fill(kRows, kSide, 1));
  const Matrix b = runtime->Materialize(Fill(kRows, kSide, 2));
  EXPECT_OK(runtime->Ready(b).Get(kPatience));
  ASSERT_GT(runtime->stats().device_bytes, 2 * a.shape().bytes());
  const Task task({}, [](const TaskContext& context) {
    SetBytes(context, context.outputs[0], 0);
    return absl::OkStatus();
  });
  EXPECT_OK(runtime.Get(task.Apply({a, b}, a.shape())));
  EXPECT_EQ(runtime.Scalar(Max(a + b)), 3);
}

TEST(CheckedCacheTest, AColdEntryGoesToTheHostOnlyIfReloadingBeatsRecomputing) {
  const TestRuntime runtime(TestDevice::kChecked, {.cache_memory = kBytes});
  const Matrix dear = Product(kSide, 4000, 1);
  const Matrix quick = MatMul(Fill(kSide, 1, 1), Fill(1, kSide, 1));
  for (const Matrix& result : {dear, quick}) {
    EXPECT_OK(runtime.Get(result));
    EXPECT_OK(runtime->Evict(result).Get(kPatience));
  }
  ASSERT_EQ(Entries(runtime).size(), 1);
  EXPECT_EQ(Entries(runtime)[0].tier, CacheTier::kHost);
  EXPECT_EQ(runtime->stats().host_cached_bytes, kBytes);
  EXPECT_EQ(runtime.Cells(dear), All(4000));
  EXPECT_EQ(runtime.Steps("MatMul"), 2);
  EXPECT_EQ(runtime->stats().hits_on_host, 1);
}

TEST(CheckedCacheTest, EvictingSomeBytesMovesOnlyThatManyToTheHost) {
  const TestRuntime runtime(TestDevice::kChecked);
  for (int i = 0; i < 3; ++i) EXPECT_OK(runtime.Get(Product(kSide, 4000, i)));
  EXPECT_EQ(*runtime->Evict(1).Get(kPatience), kBytes);
  EXPECT_EQ(runtime->stats().cached_bytes, 2 * kBytes);
}

TEST(CheckedCacheTest, EntriesOnTheHostGiveWayToHeldValues) {
  const TestRuntime runtime(TestDevice::kChecked, {.host_memory = 2 * kBytes});
  EXPECT_OK(runtime.Get(Product(kSide, 4000, 1)));
  EXPECT_OK(runtime->Evict(Product(kSide, 4000, 1)).Get(kPatience));
  ASSERT_EQ(runtime->stats().host_cached_bytes, kBytes);
  const std::vector<Matrix> held = {squares::Held(runtime, 1), squares::Held(runtime, 2)};
  for (const Matrix& matrix : held) EXPECT_OK(runtime->Evict(matrix).Get(kPatience));
  EXPECT_EQ(runtime->stats().host_cached_bytes, 0);
  EXPECT_EQ(runtime.Cells(held[0] + held[1]), All(3));
}

TEST_P(CacheTest, TimingsCorrectThePriceOfATask) {
  if (GetParam() == TestDevice::kChecked) GTEST_SKIP() << "it has no clock";
  for (const bool blocking : {false, true}) {
    const TestRuntime runtime(GetParam());
    const Task slow({.name = "Slow", .pure = true, .blocking = blocking},
                    [](const TaskContext& context) {
                      std::this_thread::sleep_for(std::chrono::milliseconds(30));
                      SetBytes(context, context.outputs[0], 0);
                      return absl::OkStatus();
                    });
    for (int i = 0; i < 3; ++i) EXPECT_OK(runtime.Get(slow.Apply({}, {1, 1})));
    EXPECT_GT(Entries(runtime).at(0).seconds, 0.01);
    EXPECT_DOUBLE_EQ(runtime->stats().seconds_saved, 2 * Entries(runtime).at(0).seconds);
  }
}

TEST_P(CacheTest, InputsKeyedByContentShareResultsAndUploads) {
  constexpr int64_t kRows = 20000;  // More than one piece is hashed.
  std::vector<double> cells(kRows * 8, 1);
  const auto input = [&](int64_t cols) {
    return FromHost(HostOf(kRows * 8 / cols, cols, cells), {.key_by_content = true});
  };
  const Matrix first = input(8);
  EXPECT_EQ(Scalar(Sum(first)), kRows * 8);
  EXPECT_EQ(Scalar(Sum(input(8))), kRows * 8);
  EXPECT_EQ(Scalar(Max(input(8))), 1);
  EXPECT_EQ(runtime().Steps("Sum"), 1);
  EXPECT_EQ(runtime()->stats().uploaded_bytes, first.shape().bytes());
  EXPECT_EQ(Scalar(Max(Sum(input(8), Axis::kEachRow))), 8);
  EXPECT_EQ(Scalar(Max(Sum(input(4), Axis::kEachRow))), 4);
  cells.back() = 2;
  EXPECT_EQ(Scalar(Sum(input(8))), kRows * 8 + 1);
}

TEST_P(CacheTest, ARequestThatBypassesTheCacheNeitherReadsNorFillsIt) {
  const Matrix gram = Gram(Square(1));
  EXPECT_OK(runtime()->Submit(gram, {.reuse = false}).Get(kPatience));
  EXPECT_THAT(Entries(runtime()), IsEmpty());
  EXPECT_OK(Get(gram));
  EXPECT_OK(runtime()->Submit(gram, {.reuse = false}).Get(kPatience));
  EXPECT_EQ(runtime().Steps("MatMul"), 3);
  EXPECT_EQ(runtime()->stats().reuse_hits, 0);
}

TEST_P(CacheTest, TheListingAndStatisticsSayWhatIsWhere) {
  const Flag started(GetParam());
  const Flag go(GetParam());
  const Matrix x = Square(1);
  const Matrix late = Sum(x + started.RaiseAndAwait(go));
  std::vector<Future<HostMatrix>> futures;
  futures.reserve(2);
  for (int i = 0; i < 2; ++i) futures.push_back(runtime()->Submit(late));
  go.Raise();
  EXPECT_OK(WhenAll(std::move(futures)).Get(kPatience));
  for (int i = 0; i < 3; ++i) EXPECT_OK(Get(Gram(x)));
  const Matrix held = runtime()->Materialize(Gram(x));
  const RuntimeStats stats = runtime()->stats();
  EXPECT_THAT((std::vector{stats.reuse_hits, stats.hits_in_flight, stats.hits_on_device,
                           stats.hits_on_host}),
              ElementsAre(4, 1, 3, 0));
  const std::vector<CacheEntry> entries = Entries(runtime());
  ASSERT_EQ(entries.size(), 2);
  EXPECT_THAT(testing::PrintToString(entries[0]),
              testing::AllOf(HasSubstr("MatMul, 64x64 double, 32768 bytes on the device, 3 hits"),
                             HasSubstr("in use")));
  EXPECT_EQ(entries[1].name, "Sum");
  EXPECT_FALSE(entries[1].in_use);
}

TEST_P(CacheTest, TrimmingDropsItsShareAndSparesWhatIsHeld) {
  const Matrix held = runtime()->Materialize(Product(kSide, 17, 9));
  for (int i = 0; i < 8; ++i) EXPECT_OK(Get(Product(kSide, 17, i)));
  const size_t before = runtime()->stats().cached_bytes;
  EXPECT_OK(runtime()->TrimCache(0.25).Get(kPatience));
  EXPECT_NEAR(runtime()->stats().cached_bytes, before * 0.75, kBytes);
  EXPECT_OK(runtime()->TrimCache().Get(kPatience));
  EXPECT_EQ(Entries(runtime()).size(), 1);
}

TEST(LineageTest, PrintsEachValueOnceAndKeepsNamesOnOneLine) {
  const Matrix x = Slice(Uniformly(4, 2, 1), {1, 4});
  const Task task({.name = "two\nlines"}, [](const TaskContext&) { return absl::OkStatus(); });
  EXPECT_EQ(Lineage(task.Apply({Sum(Gram(x) * 0.5, Axis::kEachRow)}, {1, 1})),
            "%0 = Input(): 4x2 double\n"
            "%1 = Slice(%0) at row 1, column 0: 3x2 double\n"
            "%2 = MatMul(%1', %1): 2x2 double\n"
            "%3 = Fill() with 0.5: 1x1 double\n"
            "%4 = Multiply(%2, %3): 2x2 double\n"
            "%5 = Sum(%4) each row: 2x1 double\n"
            "%6 = two\\nlines(%5)\n"
            "%7 = two\\nlines(%6) result 0: 1x1 double\n");
  EXPECT_THAT(Lineage(MatMul(x, x)), HasSubstr("error: MatMul"));
}

TEST_P(CacheTest, AModifiedInputOrResultIsNeverServedStale) {
  const auto overwrite = [&](const Variable& variable, uint8_t byte) {
    absl::StatusOr<DeviceLease> lease = runtime()->AcquireDeviceModify(variable).Get(kPatience);
    ASSERT_OK(lease);
    SetBytes(lease->stream(), lease->modifies()[0], byte);
    EXPECT_OK(std::move(*lease).Commit().Get(kPatience));
  };
  const Variable x(Uniformly(2, 1, 3));
  EXPECT_EQ(Scalar(Gram(x.Snapshot())), 18);
  for (const uint8_t byte : {0x3f, 0x40, 0x41}) {
    overwrite(x, byte);
    const double expected = 2 * OfBytes(byte) * OfBytes(byte);
    const Variable result(runtime()->Materialize(Gram(x.Snapshot())));
    overwrite(result, 0);
    EXPECT_EQ(Scalar(result.Snapshot()), 0);
    EXPECT_DOUBLE_EQ(Scalar(Gram(x.Snapshot())), expected);
  }
}

TEST_P(CacheTest, NewCellsAtAnOldAddressOrPathAreNeverServedStale) {
  const auto cell = std::make_shared<double>();
  const std::string path = testing::TempDir() + "stale" + std::to_string(getpid()) + ".npy";
  for (const bool key_by_content : {false, true}) {
    for (int value = 1; value < 4; ++value) {
      *cell = value;
      EXPECT_EQ(Scalar(Gram(FromHost(HostMatrix::Shared({1, 1}, cell), {key_by_content}))),
                value * value);
      ASSERT_OK(WriteNpy(path, HostOf(1, 1, {value + 10.0})));
      EXPECT_EQ(Scalar(Gram(FromHost(*ReadNpy(path), {key_by_content}))),
                (value + 10) * (value + 10));
    }
  }
  std::filesystem::remove(path);
  EXPECT_NE(Scalar(Gram(RandomUniform(9, 1))), Scalar(Gram(RandomUniform(9, 1))));
}

}  // namespace
}  // namespace weir
