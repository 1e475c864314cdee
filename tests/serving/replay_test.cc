// Requests that recur: executables, routines and their recordings.

#include <random>
#include <thread>

#include "device/checked/checker.h"
#include "lineage/task_call.h"
#include "runtime/executable/time_shares.h"
#include "tests/serving/holdups.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

// Enough for a request to be planned, made a routine, recorded and replayed.
constexpr int kRounds = 6;

Matrix Fresh(int64_t rows, int64_t cols, uint64_t seed, DType dtype = DType::kDouble) {
  return FromHost(RandomHost(rows, cols, seed, dtype));
}

Matrix Resident(const TestRuntime& runtime, const Matrix& matrix) {
  Matrix held = runtime->Materialize(matrix);
  EXPECT_OK(runtime->Ready(held).Get(kPatience));
  return held;
}

class ReplayTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(ReplayTest);

TEST_P(ReplayTest, EveryOperatorThatIsReplayedGivesTheSameBitsAsStepByStep) {
  using Formula = std::function<std::vector<Matrix>(const Matrix& q, const Matrix& w)>;
  const CellOperator cell(WEIR_CELL_BODY(return x * scalar[0] + col;));
  const RowOperator row(
      WEIR_ROW_BODY(return [=](int64_t j) { return x[cols - 1 - j] + scalar[0]; };));
  const auto rows = [](const Matrix& q) { return ArgMax(q, Axis::kEachRow); };
  constexpr size_t kWithLibraries = 3;
  const std::vector<Formula> formulas = {
      [](auto& q, auto& w) {
        const Matrix tall = Reshape(q, 1920, 1) * Slice(w, {0, 1});
        return std::vector{MatMul(Transpose(tall), tall)};
      },
      [](auto& q, auto&) {
        return std::vector{CumSum(q, Axis::kEachRow), CumMax(q, Axis::kEachCol)};
      },
      [](auto& q, auto& w) {
        return std::vector{Sort(Reshape(q, 1920, 1) * Slice(w, {0, 1}, {0, 9}))};
      },
      [](auto& q, auto&) { return std::vector{Sort(q), Sort(q, Axis::kEachRow)}; },
      [](auto& q, auto& w) {
        const TopKResult best = TopK(MatMul(q, w), 5, Axis::kEachRow);
        return std::vector{best.values, best.indices, TopK(q, 3).values};
      },
      [](auto& q, auto& w) { return std::vector{Softmax(MatMul(Relu(MatMul(q, w) + 0.1), w))}; },
      [](auto& q, auto& w) {
        return std::vector{Sum(q), MatMul(q, Transpose(Slice(w, {0, 1}))), Transpose(q)};
      },
      [](auto& q, auto&) {
        return std::vector{Slice(q, {1, 3}, {2, 9}), Reshape(q * 2, 96, 20), Slice(q * 3, {2, 4})};
      },
      [](auto& q, auto& w) {
        return std::vector{RBind({q, w}), CBind({q, q}), ReplaceSlice(w, q, 1, 0)};
      },
      [&](auto& q, auto& w) {
        return std::vector{GatherRows(w, rows(q)), OneHot(rows(q), 96),
                           Diag(Sum(q, Axis::kEachRow))};
      },
      [&](auto& q, auto&) {
        return std::vector{row.Apply(cell.Apply(q, {.scalars = {3}}), 96, {.scalars = {4}})};
      },
      [](auto& q, auto&) {
        std::vector<Matrix> batched(6);
        for (int i = 0; i < 6; ++i)
          batched[i] =
              MatMul(Reshape(Slice(q, {i, i + 1}), 12, 8), Reshape(Slice(q, {9, 10}), 8, 12));
        return batched;
      },
  };
  const TestRuntime stepwise(GetParam(), {.replay = false});
  for (DType dtype : kFloatTypes) {
    const bool captures = dtype == DType::kDouble;
    const TestRuntime replaying(GetParam(), {.capture = captures});
    const Matrix w = Fresh(96, 96, 1, dtype);
    const Matrix here = Resident(replaying, w);
    for (size_t f = 0; f < formulas.size(); ++f) {
      const RuntimeStats before = replaying->stats();
      for (int round = 0; round < kRounds; ++round) {
        const auto actual =
            WhenAll(replaying->Submit(formulas[f](Fresh(20, 96, round + 2, dtype), here)))
                .Get(kPatience);
        const auto expected =
            WhenAll(
                stepwise->Submit(formulas[f](Fresh(20, 96, round + 2, dtype), w), {.reuse = false}))
                .Get(kPatience);
        ASSERT_OK(actual);
        ASSERT_OK(expected);
        EXPECT_TRUE(std::ranges::equal(*actual, *expected, BitEqual))
            << "formula " << f << ", round " << round;
      }
      EXPECT_GT(replaying->stats().routines, before.routines) << "formula " << f;
      const bool is_on_tensor_cores = f == 0 && replaying->devices()[0].compute_capability == 90;
      EXPECT_EQ(replaying->stats().replays > before.replays,
                captures || f >= kWithLibraries || is_on_tensor_cores)
          << "formula " << f;
    }
  }
  EXPECT_EQ(stepwise->stats().routines, 0);
}

TEST_P(ReplayTest, ARecurringRequestIsNotPlannedAgainWhateverItsScalarsAndBatchSize) {
  const Matrix w = Resident(runtime(), Uniformly(8, 3, 2));
  std::minstd_rand random(1);
  int64_t plans = 0;
  for (int i = 0; i < 300; ++i) {
    const int64_t rows = i < 48 ? 1 + i % 16 : 1 + random() % 16;
    if (i == 48) plans = runtime()->stats().plans;
    const double shift = i < 48 || i % 2 == 0 ? i + 0.5 : 0.25;
    ASSERT_TRUE(Near(Cells(MatMul(Uniformly(rows, 8, i), w) + shift),
                     std::vector(rows * 3, 16.0 * i + shift)));
  }
  EXPECT_EQ(runtime()->stats().plans, plans);
  EXPECT_GT(runtime()->stats().replays, 0);
}

TEST_P(ReplayTest, ACachedPlanTakesEachRequestsOwnSeedsBodiesAndParameters) {
  const CellOperator twice(WEIR_CELL_BODY(return 2 * x;));
  const CellOperator thrice(WEIR_CELL_BODY(return 3 * x;));
  const Task paint({.pure = true, .capturable = true}, [](const TaskContext& context) {
    SetBytes(context, context.outputs[0], context.parameters[0]);
    return absl::OkStatus();
  });
  const TestRuntime uncached(GetParam(), {.replay = false});
  for (int i = 0; i < 3 * kRounds; ++i) {
    EXPECT_EQ(Scalar((i % 2 == 0 ? twice : thrice).Apply(Uniformly(1, 1, i))), (2 + i % 2) * i);
    const char byte = static_cast<char>('0' + i % 2);
    EXPECT_EQ(Scalar(paint.Apply({Uniformly(1, 1, i)}, {1, 1}, {&byte, 1})), OfBytes(byte));
    EXPECT_THAT(Cells(Sequence(2, i % 2, 1 + i % 3) + Uniformly(2, 1, 0)),
                ElementsAre(i % 2, i % 2 + 1 + i % 3));
    // The first cell of a random matrix does not depend on its size, which makes each plan new.
    const absl::StatusOr<HostMatrix> drawn =
        runtime()->Submit(RandomUniform(1, 1, {.seed = i % 2}), {.reuse = false}).Get(kPatience);
    EXPECT_EQ(drawn->at(0, 0), uncached.Cells(RandomUniform(1, 2 + i, {.seed = i % 2}))[0]);
  }
}

TEST_P(ReplayTest, ARequestIsReplayedWithItsOwnScalars) {
  using Formula = std::function<Matrix(const Matrix& q, int i)>;
  const std::vector<Formula> formulas = {
      [](auto& q, int i) { return Sum(Tanh(q * (0.1 + i)), Axis::kEachCol) - (i + 0.5); },
      [](auto& q, int i) { return Maximum(Cast(q * 1e3, DType::kInt64), 100 * i - 350); },
      [](auto& q, int i) { return q + Sequence(20, 2 + i, 50 + i, q.dtype()); },
      [](auto& q, int i) { return q + 3 * RandomNormal(20, 96, {.seed = i, .dtype = q.dtype()}); },
      [](auto& q, int i) {
        const CellOperator cell(WEIR_CELL_BODY(return x * scalar[0] + scalar[1] * row;));
        return cell.Apply(q, {.scalars = {0.3 + i, -1.0 - i}, .row_offset = 1 + i});
      },
      [](auto& q, int i) {
        const RowOperator row(
            WEIR_ROW_BODY(return [=](int64_t j) { return x[j] * scalar[0] + scalar[1]; };));
        return row.Apply(q * (i + 2), 96, {.scalars = {0.3 + i, -1.0 - i}});
      },
  };
  const TestRuntime stepwise(GetParam(), {.replay = false});
  for (DType dtype : kFloatTypes) {
    for (size_t f = 0; f < formulas.size(); ++f) {
      SCOPED_TRACE("formula " + std::to_string(f));
      const RuntimeStats before = runtime()->stats();
      for (int i = 0; i < kRounds; ++i) {
        // A sequence is worth caching, so only without reuse is it hidden in a routine.
        const auto actual =
            runtime()
                ->Submit(formulas[f](Fresh(20, 96, i, dtype), i), {.device = 0, .reuse = f != 2})
                .Get(kPatience);
        const auto expected = stepwise.Get(formulas[f](Fresh(20, 96, i, dtype), i));
        ASSERT_OK(actual);
        ASSERT_OK(expected);
        EXPECT_TRUE(BitEqual(*actual, *expected)) << "round " << i;
      }
      EXPECT_LE(runtime()->stats().plans - before.plans, 2);
      EXPECT_EQ(runtime()->stats().routines - before.routines, kRounds - 1);
      EXPECT_GT(runtime()->stats().replays, before.replays);
    }
  }
}

TEST_P(ReplayTest, ARandomMatrixThatRecursIsCachedAndNotDrawnForEachRequest) {
  for (int i = 0; i < 3 * kRounds; ++i)
    ASSERT_OK(Get(Fresh(8, 8, i) + RandomUniform(8, 8, {.seed = 1})));
  EXPECT_LE(runtime().Steps("RandomUniform"), 3 * runtime()->devices().size());
}

TEST_P(ReplayTest, APreparedRequestIsNeitherPlannedNorCompiledAgain) {
  const Matrix v = Fresh(64, 1, 1);  // Prepare is its first use.
  const auto request = [&](int i) { return Sigmoid(MatMul(Fresh(100, 64, i), v) + i); };
  ASSERT_OK(runtime()->Prepare({request(0)}).Get(kPatience));
  const RuntimeStats prepared = runtime()->stats();
  EXPECT_EQ(prepared.cached_bytes, 0);
  for (int i = 1; i <= kRounds; ++i) ASSERT_OK(Get(request(i)));
  const RuntimeStats after = runtime()->stats();
  EXPECT_EQ(after.plans, prepared.plans);
  EXPECT_EQ(after.compilations, prepared.compilations);
  EXPECT_EQ(after.routines, kRounds);
}

// Some of so many signatures share a place in the table of those that have been seen once.
TEST(ExecutableCacheTest, RequestsThatComeInTurnDoNotKeepEachOtherOut) {
  constexpr int kKinds = 600;
  const TestRuntime runtime(TestDevice::kCpu);
  for (int round = 0; round < 3; ++round) {
    for (int kind = 0; kind < kKinds; ++kind)
      ASSERT_OK(runtime->Submit(Uniformly(1, 2 + kind, 1) * 2, {.device = 0}).Get(kPatience));
  }
  EXPECT_EQ(runtime->stats().plans, 2 * kKinds);
  EXPECT_EQ(runtime->stats().routines, 2 * kKinds);
}

// A chain of tasks that do nothing but count their calls, and so are brief.
class BriefTasks {
 public:
  static constexpr int kLength = 40;

  Matrix Chain(std::string_view parameters) const {
    Matrix x = Uniformly(1, 1, 0);
    for (int i = 0; i < kLength; ++i) x = task_.Apply({x}, {0, 1}, parameters);
    TaskCallOf(*NodeOf(x)->inputs()[0]).task->seconds = 0;  // Whatever this machine has taken.
    return x;
  }
  void WarmUp(TestRuntime& runtime) const {
    for (int i = 0; i < kRounds; ++i)
      ASSERT_OK(runtime->Submit(Chain("a"), {.device = 0}).Get(kPatience));
    ASSERT_GT(runtime->stats().routines, 0);
  }

  std::map<std::string, int> calls;
  std::function<void()> on_call = [] {};

 private:
  const Task task_ = {{.pure = true}, [this](const TaskContext& context) {
                        ++calls[std::string(context.parameters)];
                        on_call();
                        return absl::OkStatus();
                      }};
};

TEST_P(ReplayTest, ManyBriefTasksRunAsARoutineThatCallsEachWithItsOwnParameters) {
  BriefTasks tasks;
  tasks.WarmUp(runtime());
  tasks.calls.clear();
  for (int round = 0; round < kRounds; ++round) {
    for (const char* parameters : {"a", "b"})
      ASSERT_OK(runtime()->Submit(tasks.Chain(parameters), {.device = 0}).Get(kPatience));
  }
  EXPECT_EQ(tasks.calls["a"], kRounds * BriefTasks::kLength);
  EXPECT_EQ(tasks.calls["b"], kRounds * BriefTasks::kLength);
  EXPECT_EQ(runtime()->stats().replays, 0);
}

TEST_P(ReplayTest, ARoutineOfTasksCallsNoMoreOnceItIsCancelled) {
  BriefTasks tasks;
  tasks.WarmUp(runtime());
  tasks.calls.clear();
  std::stop_source stop;
  tasks.on_call = [&] { stop.request_stop(); };
  EXPECT_FALSE(
      runtime()->Submit(tasks.Chain("a"), {.device = 0, .stop = stop.get_token()}).Get().ok());
  runtime()->Shutdown(kPatience);
  EXPECT_EQ(tasks.calls["a"], 1);
}

TEST(TimeSharesTest, ATimedRunReplacesTheEstimatesLessWhatItsReadingsCost) {
  TimeShares shares;
  for (const char* name : {"Product", "Gelu", "Product"}) shares.AddStep(name, 100, 0);
  EXPECT_DOUBLE_EQ(shares.Parts()[1].share, 1. / 3);
  shares.NoteReadings({1000, 1010, 1120, 1730, 2040});
  const std::vector<TimeShares::Part> parts = shares.Parts();
  EXPECT_EQ(parts[0].steps, 2);
  EXPECT_DOUBLE_EQ(parts[0].share, 0.4);
  EXPECT_DOUBLE_EQ(parts[1].share, 0.6);
}

TEST_P(ReplayTest, ARecordingFollowsWeightsThatAreReplacedMovedOrEvicted) {
  std::vector<Matrix> in_the_way;
  for (int version = 1; version <= 4; ++version) {
    const Matrix w = Resident(runtime(), Fill(32, 32, version));
    for (int round = 0; round < 2 * kRounds; ++round) {
      if (round == kRounds) {
        ASSERT_OK(runtime()->Evict(w).Get(kPatience));
        in_the_way.push_back(
            Resident(runtime(), Fill(32, 32, -100 - version)));  // It takes that block.
      }
      EXPECT_EQ(Scalar(Sum(MatMul(Uniformly(32, 32, round), w))), 32 * 32 * 32 * round * version);
    }
    ASSERT_OK(runtime()->Trim(version == 2 ? 1 << 30 : 0));
  }
  EXPECT_GE(runtime()->stats().replays, 4 * kRounds);
}

TEST_P(ReplayTest, ABadIndexFailsOnlyTheResultsThatDependOnIt) {
  const Matrix table = Resident(runtime(), MatrixFrom({{10}, {20}}));
  for (int round = 0; round < 2 * kRounds; ++round) {
    const int index = round % 3;
    const Matrix x = Uniformly(1, 1, round);
    std::vector<Future<HostMatrix>> results =
        runtime()->Submit({GatherRows(table, Uniformly(1, 1, index, DType::kInt64)) + x, x * 2});
    const absl::StatusOr<HostMatrix> gathered = results[0].Get(kPatience);
    EXPECT_TRUE(index == 2 ? Fails(gathered, StatusCode::kInvalidArgument, "GatherRows")
                           : Near(CellsOf(*gathered), {10.0 + 10 * index + round}));
    EXPECT_EQ(results[1].Get(kPatience)->at(0, 0), 2 * round);
  }
  EXPECT_GT(runtime()->stats().replays, kRounds);
}

TEST_P(ReplayTest, ATaskIsRecordedOnlyIfItOptsInAndIsNotKeptAlive) {
  const Counted plain;
  for (int i = 0; i < kRounds; ++i) EXPECT_EQ(Scalar(plain(Uniformly(1, 1, i))), 0);
  EXPECT_EQ(plain.calls(), kRounds);
  EXPECT_EQ(runtime()->stats().routines, 0);

  std::weak_ptr<int> captured;
  {
    const auto calls = std::make_shared<int>(0);
    captured = calls;
    const Task task({.name = "Recorded", .pure = true, .capturable = true},
                    [calls](const TaskContext& context) {
                      ++*calls;
                      SetBytes(context, context.outputs[0], 0);
                      return absl::OkStatus();
                    });
    for (int i = 0; i < kRounds; ++i)
      EXPECT_EQ(Scalar(task.Apply({Uniformly(1, 1, i)}, {1, 1})), 0);
    EXPECT_EQ(*calls, GetParam() == TestDevice::kCuda ? 3 : kRounds);
    EXPECT_EQ(runtime().Steps("Recorded"), kRounds);
  }
  runtime()->Shutdown();
  EXPECT_TRUE(captured.expired());
  EXPECT_TRUE(Fails(Task({.capturable = true}, [](const TaskContext&) { return absl::OkStatus(); })
                        .Apply({}, {1, 1})
                        .status(),
                    StatusCode::kInvalidArgument, "must be pure"));
}

TEST_P(ReplayTest, ATasksErrorIsReportedEveryTime) {
  const Task broken({.name = "Broken", .pure = true, .capturable = true},
                    [](const TaskContext&) -> absl::Status { throw std::runtime_error("no"); });
  for (int i = 0; i < kRounds; ++i)
    EXPECT_THAT(Get(broken.Apply({Uniformly(1, 1, i)}, {1, 1}) + 1).status().message(),
                testing::HasSubstr("Broken"));
  EXPECT_GT(runtime()->stats().routines, 0);
  EXPECT_OK(runtime()->health());
}

TEST_P(ReplayTest, ReuseStillFindsWhatARoutineWouldHide) {
  const Matrix w = Resident(runtime(), Uniformly(32, 32, 1));
  for (int i = 0; i < kRounds; ++i) {
    const Matrix x = Uniformly(32, 32, i);
    const int64_t products = runtime().Steps("MatMul");
    for (int again = 0; again < 4; ++again) EXPECT_EQ(Cells(MatMul(x, w))[0], 32 * i);
    EXPECT_LE(runtime().Steps("MatMul") - products, 2);
  }
  const int64_t products = runtime().Steps("MatMul");
  for (int i = 0; i < kRounds; ++i)
    EXPECT_EQ(Cells(MatMul(w, w) + Uniformly(32, 32, i))[0], 32 + i);
  EXPECT_EQ(runtime().Steps("MatMul") - products, 1);
}

TEST_P(ReplayTest, ManyClientsGetTheirOwnAnswers) {
  const Matrix w = Resident(runtime(), Uniformly(32, 32, 1));
  ASSERT_OK(runtime()->Prepare({Sum(MatMul(Uniformly(32, 32, 0), w))}).Get(kPatience));
  const int64_t compilations = runtime()->stats().compilations;
  std::vector<std::jthread> clients(16);
  for (int client = 0; client < 16; ++client) {
    clients[client] = std::jthread([&, client] {
      for (int i = 100 * client; i < 100 * client + 50; ++i) {
        const auto sum = runtime()->GetScalar(Sum(MatMul(Uniformly(32, 32, i), w)),
                                              {.priority = static_cast<Priority>(i % 3)});
        EXPECT_EQ(sum.value_or(-1), 32 * 32 * 32 * i);
      }
    });
  }
  clients.clear();
  EXPECT_GT(runtime()->stats().replays, 400);
  EXPECT_EQ(runtime()->stats().compilations, compilations);
}

// One request's inputs take the place of another's answer, in a lane's pinned memory.
TEST_P(ReplayTest, RequestsOfDifferentSizesShareALaneWithoutMixingTheirCells) {
  const Matrix w = Resident(runtime(), Uniformly(1, 32, 3));
  std::vector<std::jthread> clients(3);
  for (int client = 0; client < 3; ++client) {
    clients[client] = std::jthread([&, client] {
      for (int i = 0; i < 150; ++i) {
        const int64_t rows = std::array{1, 8, 40, 300}[(i + client) % 4];
        const double cell = 1000 * client + i;
        const auto answer = runtime().Get(Uniformly(rows, 32, cell) * w);
        ASSERT_OK(answer);
        ASSERT_EQ(std::ranges::count(answer->values<double>(), 3 * cell), rows * 32);
      }
    });
  }
  clients.clear();
  EXPECT_GT(runtime()->stats().replays, 200);
}

// Lanes keep their leases for callers who ask again at once.
TEST_P(ReplayTest, BusyLanesMakeWayForOtherWeightsEvictionsAndStatistics) {
  std::vector<Matrix> weights(12);
  for (int i = 0; i < 12; ++i) weights[i] = Resident(runtime(), Fill(32, 32, i));
  const auto ask = [&](int i) {
    EXPECT_EQ(Scalar(Sum(MatMul(Uniformly(32, 32, 2), weights[i]))), 32 * 32 * 64 * i);
  };
  for (int i = 1; i <= 30; ++i) {
    ask(1);
    ASSERT_EQ(runtime().Steps("MatMul"), i);
    if (i % 10 == 0) {
      ASSERT_OK(runtime()->Evict(weights[1]).Get(kPatience));
    }
  }
  std::vector<std::jthread> clients(12);
  for (int client = 0; client < 12; ++client) {
    clients[client] = std::jthread([&, client](const std::stop_token& stop) {
      while (!stop.stop_requested()) ask(client % 3);
    });
  }
  for (int round = 0; round < 30; ++round) {
    ask(3 + round % 9);
    ASSERT_OK(runtime()->Evict(1 << 30).Get(kPatience));
  }
}

// On a device with the rate below, each product is too long to be brief, and takes about 0.2 ms.
class LongReplayTest : public testing::Test {
 protected:
  static constexpr int64_t kWidth = 1024;

  static Matrix Products(const Matrix& w, int count, double cell, int64_t rows = 160) {
    Matrix x = Uniformly(rows, kWidth, cell);
    for (int i = 0; i < count; ++i) x = MatMul(x, w);
    return Max(x);
  }

  const TestRuntime runtime_{
      TestDevice::kChecked, {.device_memory = size_t{1} << 30}, 1, {.compute = 2e11}};
  const Matrix w_ = Resident(runtime_, Fill(kWidth, kWidth, 1.0 / kWidth));
};

TEST_F(LongReplayTest, ManyShortStepsAreReplayedUnlessTheyAreLongTogether) {
  for (const auto& [count, rows, is_replayed] :
       {std::tuple(8, 160, true), {3, 160, false}, {8, 320, false}, {56, 160, false}}) {
    const int64_t before = runtime_->stats().routines;
    for (int round = 0; round < 2; ++round)
      EXPECT_EQ(runtime_.Scalar(Products(w_, count, round, rows)), round);
    EXPECT_EQ(runtime_->stats().routines > before, is_replayed)
        << count << " of " << rows << " rows";
  }
}

TEST_F(LongReplayTest, AShortRequestPassesLongRoutinesAndThoseThatWaitCanBeCancelled) {
  const auto brief = [](int i) { return Sum(Uniformly(2, 2, i) * 3); };
  ASSERT_OK(runtime_->Prepare({Products(w_, 8, 0)}, {.device = 0}).Get(kPatience));
  ASSERT_OK(runtime_->Prepare({brief(0)}, {.device = 0}).Get(kPatience));
  for (const char* lane : {"long0", "long1"}) runtime_.checker().Stall(lane);
  std::stop_source stop;
  std::vector<Future<HostMatrix>> waiting(12);
  for (int i = 0; i < 12; ++i) {
    waiting[i] = runtime_->Submit(
        Products(w_, 8, i), {.device = 0, .stop = i < 3 ? std::stop_token() : stop.get_token()});
  }
  for (const char* lane : {"long0", "long1"}) runtime_.checker().AwaitStalled(lane);
  for (int i = 0; i < kRounds; ++i)
    EXPECT_EQ(runtime_->GetScalar(brief(i), {.device = 0}).value_or(-1), 12 * i);
  stop.request_stop();
  EXPECT_EQ(runtime_->stats().routines, kRounds);
  for (const char* lane : {"long0", "long1"}) runtime_.checker().Resume(lane);
  for (int i = 0; i < 12; ++i) {
    const absl::StatusOr<HostMatrix> answer = waiting[i].Get(kPatience);
    EXPECT_TRUE(i < 3 ? Near(CellsOf(*answer), {1.0 * i})
                      : Fails(answer, StatusCode::kCancelled, ""));
  }
  EXPECT_EQ(runtime_->stats().routines, kRounds + 3);
}

TEST(ReplayFaultTest, ALaunchThatFailsFailsOneRequestAndALostDeviceAll) {
  const TestRuntime runtime(TestDevice::kChecked);
  const auto request = [] { return Sum(Uniformly(2, 2, 1) * 3); };
  for (int i = 0; i < kRounds; ++i) EXPECT_EQ(runtime.Scalar(request()), 12);
  runtime.checker().FailNext(Fault::kLaunch);
  EXPECT_TRUE(Fails(runtime.Get(request()), StatusCode::kInternal, "injected"));
  EXPECT_EQ(runtime.Scalar(request()), 12);
  runtime.checker().LoseDevice();
  EXPECT_TRUE(Fails(runtime.Get(request()), StatusCode::kInternal, "lost"));
  EXPECT_TRUE(Fails(runtime->health(), StatusCode::kInternal, "lost"));
}

}  // namespace
}  // namespace weir
