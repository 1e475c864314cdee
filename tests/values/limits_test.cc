// No request plans without end, and no step runs without end.

#include "tests/support/runtime_test.h"

#include <algorithm>
#include <map>
#include <stop_token>
#include <thread>
#include "absl/time/clock.h"
#include "planner/methods.h"
#include "planner/panels.h"
#include "planner/signature.h"

namespace weir {
namespace {

using absl::StatusCode;

Matrix Chain(Matrix x, int length) {
  for (int i = 0; i < length; ++i) x = Abs(x);
  return x;
}

// Options whose request is wanted for its first `wanted` polls. They count the polls.
PlanOptions WantedFor(int wanted, int& polls) {
  polls = 0;
  return {.check_wanted = [wanted, &polls] {
    return ++polls > wanted ? absl::CancelledError("unwanted") : absl::OkStatus();
  }};
}

PlanOptions WithBudget(size_t budget, PlanOptions options = {}) {
  options.budget = options.whole_budget = budget;
  options.slab_bytes = budget / kSlabsInBudget;
  return options;
}

// An H200's budget and rates.
PlanOptions ForLargeGpu() {
  return WithBudget(size_t{120} << 30,
                    {.most_nodes = RuntimeOptions().max_graph_nodes, .effort_per_second = 2e12});
}

// As if nothing were cached, and whatever has 13 rows had failed. It counts the nodes that the walk
// comes to.
Graph GatherAll(const std::vector<Matrix>& roots, const PlanOptions& options, size_t& walked) {
  walked = 0;
  return Gather(NodesOf(roots), options, [&](const NodePtr& node) -> absl::StatusOr<Claim> {
    ++walked;
    if (node->inputs().empty() && node->shape().rows == 13) return absl::DataLossError("lost");
    return Claim();
  });
}

Matrix Settled(const Matrix& root) {
  MethodHints hints;
  Settle(NewNodes({root}), {}, hints, [](const Key&) { return false; }, nullptr);
  return root;
}

// How many steps of its plan compute an operator of this kind.
int64_t StepsWith(Op op, const Matrix& root, const PlanOptions& options) {
  size_t walked = 0;
  const Graph graph = GatherAll({root}, options, walked);
  EXPECT_OK(graph.roots[0]);
  return std::ranges::count_if(MakePlan(graph, options)->steps, [&](const PlanStep& step) {
    return std::ranges::any_of(step.members, [&](int v) { return graph.vertices[v].op() == op; });
  });
}

TEST(PlanningTest, ASmallRequestIsNeverPolled) {
  int polls = 0;
  size_t walked = 0;
  const PlanOptions options = WantedFor(0, polls);
  const Matrix root = Sum(Chain(Fill(8, 8, 1), 20));
  MethodHints hints;
  EXPECT_TRUE(
      Settle(NewNodes({root}, options), options, hints, [](const Key&) { return false; }, nullptr));
  const Graph graph = GatherAll({root}, options, walked);
  EXPECT_OK(graph.roots[0]);
  EXPECT_EQ(SignatureOf(graph, options), SignatureOf(graph, {}));
  EXPECT_OK(MakePlan(graph, options));
  EXPECT_EQ(polls, 0);
}

TEST(PlanningTest, SettlingStopsPartOfTheWayAndALaterRequestFinishesIt) {
  int polls = 0;
  const Matrix root = Chain(Fill(1, 1, 1), 20000);
  MethodHints hints;
  const auto settle = [&](const NewNodes& fresh, const PlanOptions& options) {
    return Settle(fresh, options, hints, [](const Key&) { return false; }, nullptr);
  };
  EXPECT_FALSE(settle(NewNodes({root}, WantedFor(1, polls)), {}));
  EXPECT_TRUE(settle(NewNodes({Chain(Fill(1, 1, 2), 20000)}), WantedFor(1 << 30, polls)));
  EXPECT_FALSE(settle(NewNodes({root}), WantedFor(polls - 5, polls)));
  EXPECT_FALSE(NodeOf(root)->is_settled());
  EXPECT_LT(NewNodes({root}).nodes.size(), 10000);
  EXPECT_TRUE(settle(NewNodes({root}), {}));
  EXPECT_TRUE(NodeOf(root)->is_settled());
}

TEST(PlanningTest, AWalkThatIsCancelledStopsAndFailsEveryRoot) {
  int polls = 0;
  size_t walked = 0;
  const Graph graph = GatherAll({Fill(1, 1, 1), Chain(Fill(1, 1, 2), 20000), Fill(1, 1, 3)},
                                WantedFor(1, polls), walked);
  ASSERT_EQ(graph.roots.size(), 3);
  for (const auto& root : graph.roots) EXPECT_TRUE(Fails(root, StatusCode::kCancelled, "unwanted"));
  EXPECT_LT(walked, 5000);
}

TEST(PlanningTest, CuttingIntoPanelsStopsOnceItIsCancelled) {
  int polls = 0;
  const PlanOptions options = WithBudget(1 << 20, WantedFor(1, polls));
  const Matrix tall = Fill(int64_t{1} << 28, 1, 1);
  const std::vector<Matrix> panels = PanelsOfResult(NodeOf(tall), options, /*is_held=*/true);
  ASSERT_EQ(panels.size(), 1);
  EXPECT_TRUE(Fails(panels[0].status(), StatusCode::kCancelled, "unwanted"));

  size_t walked = 0;
  polls = 0;
  EXPECT_TRUE(
      Fails(GatherAll({Sum(tall)}, options, walked).roots[0], StatusCode::kCancelled, "unwanted"));
  EXPECT_EQ(walked, 1);
}

TEST(PlanningTest, TheSignatureAndThePassesStopAtAnyPoll) {
  Matrix x = Fill(4, 4, 1);
  for (int i = 0; i < 2000; ++i) x = CumSum(Abs(x), Axis::kEachRow);
  size_t walked = 0;
  const Graph graph = GatherAll({x}, {}, walked);
  int polls = 0;
  EXPECT_TRUE(Fails(SignatureOf(graph, WantedFor(1, polls)), StatusCode::kCancelled, "unwanted"));
  ASSERT_OK(MakePlan(graph, WantedFor(1 << 30, polls)));
  const int all = polls;
  EXPECT_GT(all, 20);
  for (int wanted = 0; wanted < all; ++wanted)
    EXPECT_TRUE(
        Fails(MakePlan(graph, WantedFor(wanted, polls)), StatusCode::kCancelled, "unwanted"));
}

TEST(PlanningTest, TooManyPanelsOfTooManyOperatorsAreRefusedBeforeTheyAreBuilt) {
  int polls = 0;
  PlanOptions options = WithBudget(1 << 20, WantedFor(1 << 30, polls));
  options.most_nodes = RuntimeOptions().max_graph_nodes;
  constexpr int64_t kRows = 60000 * 1024;  // Of eight doubles, so 1,024 to a panel.
  const Matrix x = Chain(Fill(kRows, 8, 1), 100);
  const Matrix wide = Chain(Fill(kRows / 1024, 8192, 1), 100);
  const std::map<std::string, Matrix> cases = {
      {"sum", Sum(x)},
      {"product", MatMul(Transpose(x), Slice(x, {0, kRows}, {0, 1}))},
      {"reshaped", Max(Reshape(Reverse(x, Axis::kEachCol), kRows / 2, 16))},
      {"gathered", GatherRows(x, Fill(1, 1, 5, DType::kInt64))},
      {"stacked", Sum(Cast(wide, DType::kFloat), Axis::kEachRow)},
      {"result", x}};
  for (const auto& [name, root] : cases) {
    SCOPED_TRACE(name);
    std::vector<Matrix> roots = PanelsOfResult(NodeOf(Settled(root)), options, /*is_held=*/true);
    if (roots.empty()) roots = {root};
    size_t walked = 0;
    polls = 0;
    const Graph graph = GatherAll(roots, options, walked);
    EXPECT_TRUE(Fails(graph.roots[0], StatusCode::kResourceExhausted, "max_graph_nodes"));
    EXPECT_LT(roots.size() + walked + polls * kNodesPerPoll, 20000);
  }
}

TEST(PlanningTest, AGraphOfPanelsThatIsJustWithinTheLimitIsNotRefused) {
  const Matrix x = Chain(RandomUniform(300 * 1024, 8, {.seed = 1}), 5);
  const Matrix deep_top = RBind({Chain(Fill(2048, 8, 2), 300), Fill(300 * 1024, 8, 3)});
  for (const Matrix& root :
       {Sum(x), Sum(Reverse(deep_top, Axis::kEachCol)), Sum(MatMul(x, Fill(8, 40, 1))),
        GatherRows(x, Fill(1, 1, 5, DType::kInt64))}) {
    PlanOptions options = WithBudget(1 << 20);
    size_t needed = 0;
    ASSERT_OK(GatherAll({Settled(root)}, options, needed).roots[0]);
    size_t walked = 0;
    options.most_nodes = needed;
    EXPECT_OK(GatherAll({root}, options, walked).roots[0]);
    options.most_nodes = needed - 1;
    EXPECT_FALSE(GatherAll({root}, options, walked).roots[0].ok());
  }
}

TEST(PlanningTest, ResultsThatFailAreWalkedOnceAndLeaveNothing) {
  const Matrix sound = Chain(Fill(1, 1, 1), 3000);
  std::vector<Matrix> on_one_chain = {Sum(Fill(13, 1, 1))};
  std::vector<Matrix> beside_one_chain;
  for (int i = 0; i < 3000; ++i) {
    on_one_chain.push_back(Abs(on_one_chain.back()));
    beside_one_chain.push_back(sound + Fill(13, 1, i));
  }
  for (std::vector<Matrix> roots :
       {on_one_chain, {on_one_chain.rbegin(), on_one_chain.rend()}, beside_one_chain}) {
    roots.push_back(Chain(Fill(1, 1, 2), 9000));
    size_t walked = 0;
    const Graph graph = GatherAll(roots, {.most_nodes = 10000}, walked);
    EXPECT_TRUE(Fails(graph.roots[1500], StatusCode::kDataLoss, "lost"));
    EXPECT_OK(graph.roots.back());
    EXPECT_EQ(graph.vertices.size(), 9001);
    EXPECT_LT(walked, 20000);
  }
}

TEST(PlanningTest, ResultsThatAreTooLargeLeaveTheLimitToTheOthers) {
  std::vector<Matrix> large = {Chain(Fill(1, 1, 1), 12000)};
  for (int i = 0; i < 3000; ++i) large.push_back(Abs(large.back()));
  for (std::vector<Matrix> roots : {large, {large.rbegin(), large.rend()}}) {
    roots.insert(roots.begin(), Chain(Fill(1, 1, 2), 999));
    roots.push_back(Chain(Fill(1, 1, 1), 8999));  // The start of the same chain.
    roots.push_back(Fill(1, 1, 3));
    size_t walked = 0;
    const Graph graph = GatherAll(roots, {.most_nodes = 10000}, walked);
    EXPECT_EQ(std::ranges::count_if(graph.roots, &absl::StatusOr<int>::ok), 2);
    EXPECT_OK(graph.roots[0]);
    ASSERT_OK(graph.roots[roots.size() - 2]);
    EXPECT_EQ(graph.vertices[*graph.roots[roots.size() - 2]].node->height(), 8999);
    EXPECT_EQ(graph.vertices.size(), 10000);
    EXPECT_LT(walked, 50000);
  }
}

TEST(PlanningTest, WhatAFailedResultHasWalkedCountsOnceAnotherNeedsIt) {
  const Matrix first = Chain(Fill(1, 1, 1), 600);
  size_t walked = 0;
  const Graph graph = GatherAll({first + Fill(13, 1, 1), Chain(Fill(1, 1, 2), 600), first},
                                {.most_nodes = 1000}, walked);
  EXPECT_OK(graph.roots[1]);
  EXPECT_TRUE(Fails(graph.roots[2], StatusCode::kResourceExhausted, "more than 1000 nodes"));
}

TEST(PlanningTest, ManyResultsThatAreEachJustTooLargeTakeFewWalks) {
  const Matrix shared = Chain(Fill(1, 1, 1), 99990);
  std::vector<Matrix> roots(40);
  for (size_t i = 0; i < roots.size(); ++i) roots[i] = shared + Chain(Fill(1, 1, i + 2), 20);
  roots.push_back(Fill(1, 1, 0));
  size_t walked = 0;
  EXPECT_OK(GatherAll(roots, {.most_nodes = 100000}, walked).roots.back());
  EXPECT_LT(walked, 12 * 100000);
}

TEST(PlanningTest, AGpuRunsItsUsualStepsWholeAndLongerOnesInPanels) {
  const auto square = [](int64_t side, DType dtype) {
    return MatMul(Fill(side, side, 1, dtype), Fill(side, side, 2, dtype));
  };
  for (const size_t budget : {size_t{12} << 30, size_t{120} << 30}) {
    const PlanOptions options = WithBudget(budget, ForLargeGpu());
    EXPECT_EQ(StepsWith(Op::kMatMul, square(8192, DType::kFloat), options), 1);
    EXPECT_EQ(StepsWith(Op::kMatMul, square(8192, DType::kDouble), options), 1);
  }
  EXPECT_EQ(StepsWith(Op::kReduce, Sum(Sqrt(Sequence(int64_t{1} << 31))), ForLargeGpu()), 1);
  EXPECT_EQ(StepsWith(Op::kMatMul, square(32768, DType::kFloat), ForLargeGpu()), 4);
  // All pairs of ten million points are too many to cut by the budget, and take a card minutes.
  const Matrix x = Sequence(10'000'000);
  EXPECT_GT(StepsWith(Op::kReduce, Sum(Abs(x - Transpose(x))), ForLargeGpu()), 500);
}

TEST(PlanningTest, ABatchStopsGrowingOnceItIsLong) {
  std::vector<Matrix> solves(16);
  for (size_t i = 0; i < solves.size(); ++i) solves[i] = Solve(Fill(64, 64, i), Fill(64, 1, 1));
  size_t walked = 0;
  const Graph graph = GatherAll(solves, {}, walked);
  const auto widest = [&](const PlanOptions& options) {
    const auto members = [](const PlanStep& step) { return step.members.size(); };
    return members(std::ranges::max(MakePlan(graph, options)->steps, {}, members));
  };
  EXPECT_EQ(widest({}), 16);
  EXPECT_EQ(widest({.effort_per_second = 4.5 * EffortOf(*NodeOf(solves[0])) / kLongStepSeconds}),
            4);
}

TEST(LongStepsTest, PanelsHaveTheBitsOfTheWholeStep) {
  const RuntimeOptions options = {.device_memory = 16 << 20, .reuse = false};
  const TestRuntime fast(TestDevice::kChecked, options);
  const TestRuntime slow(TestDevice::kChecked, options, 1, {.compute = 2e6});
  for (const DType dtype : kFloatTypes) {
    const auto input = [&](int64_t rows, int64_t cols) {
      return FromHost(RandomHost(rows, cols, rows + cols, dtype));
    };
    const Matrix x = input(3001, 101);
    const Matrix v = input(101, 1);
    const std::map<std::string, Matrix> cases = {
        {"sum", Sum(Exp(x) * x)},
        {"deviations", StandardDeviation(x, Axis::kEachCol)},
        {"position", ArgMax(x)},
        {"row sums", Sum(x * x, Axis::kEachRow)},
        {"X v", MatMul(x, v)},
        {"X B", MatMul(x, input(101, 13))},
        {"X'X", MatMul(Transpose(x), x)},
        {"X'f(Xv)", MatMul(Transpose(x), Tanh(MatMul(x, v)))},
        {"stack", MatMul(x, input(101, 9)) + MatMul(x, -input(101, 9))},
        {"parts", Sum(RBind({x, -x}) * 3, Axis::kEachRow)},
        {"sort", Sort(x, Axis::kEachRow)},
        {"top", TopK(x, 3, Axis::kEachRow).indices},
        {"rows past the budget", Sum(input(5, 1) * Fill(1, 5 << 20, 0.1, dtype))},
        {"past the budget", Sum(input(3001, 1) * input(1, 2001), Axis::kEachCol)}};
    for (const auto& [name, result] : cases) {
      SCOPED_TRACE(name);
      const int64_t more = slow->stats().steps - fast->stats().steps;
      const absl::StatusOr<HostMatrix> whole = fast.Get(result);
      const absl::StatusOr<HostMatrix> cut = slow.Get(result);
      ASSERT_OK(whole);
      ASSERT_OK(cut);
      EXPECT_TRUE(BitEqual(*whole, *cut));
      EXPECT_GT(slow->stats().steps - fast->stats().steps, more + 2);
    }
  }
}

TEST(LongStepsTest, AResultThatWasCutIsCachedAndItsResidentInputIsNotUploadedAgain) {
  const TestRuntime slow(TestDevice::kChecked, {.device_memory = 16 << 20}, 1, {.compute = 2e6});
  const Matrix x = slow->Materialize(Uniformly(4096, 100, 1), {.device = 0});
  const Matrix sums = Sum(x, Axis::kEachRow);
  ASSERT_OK(slow->Submit(Max(sums), {.device = 0}).Get(kPatience));
  const int64_t steps = slow.Steps("Sum");
  EXPECT_GT(steps, 8);
  ASSERT_OK(slow->Submit(Min(sums), {.device = 0}).Get(kPatience));
  EXPECT_EQ(slow.Steps("Sum"), steps);
  EXPECT_EQ(slow->stats().uploaded_bytes, x.shape().bytes());
}

class LimitsTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(LimitsTest);

TEST_P(LimitsTest, ADeadlineEndsThePlanningOfALargeGraph) {
  const TestRuntime small(GetParam(), {.device_memory = 1 << 20});
  // 16,384 panels of 100 operators, which is within the limit and takes many seconds to plan.
  const Matrix sum = Sum(Chain(Fill(1 << 27, 1, 1), 100));
  const SubmitOptions soon = {.deadline = absl::Now() + absl::Milliseconds(50)};
  EXPECT_TRUE(
      Fails(small->Submit(sum, soon).Get(kPatience), StatusCode::kDeadlineExceeded, "deadline"));
  EXPECT_EQ(small->stats().plans, 0);
  EXPECT_EQ(small->stats().expired, 1);
  EXPECT_EQ(small.Scalar(Sum(Fill(3, 1, 2))), 6);
}

TEST_P(LimitsTest, AGraphOfTooManyPanelsIsRefusedWithoutADeadline) {
  const TestRuntime small(GetParam(), {.device_memory = 1 << 20});
  const Matrix x = Chain(Fill(60000 * 1024, 8, 1), 100);
  EXPECT_TRUE(Fails(small.Get(Sum(x)), StatusCode::kResourceExhausted, "max_graph_nodes"));
  EXPECT_TRUE(
      Fails(small.Get(small->Materialize(x)), StatusCode::kResourceExhausted, "max_graph_nodes"));
  EXPECT_EQ(small->stats().plans, 0);
}

TEST_P(LimitsTest, AGoodResultSucceedsBesideThousandsThatFail) {
  const Matrix singular = runtime()->Materialize(Solve(Fill(2, 2, 1), Uniformly(2, 1, 1)));
  ASSERT_FALSE(runtime()->Ready(singular).Get(kPatience).ok());
  std::vector<Matrix> results = {Uniformly(2, 1, 1) + singular};
  for (int i = 0; i < 3000; ++i) results.push_back(results.back() + 1);
  results.push_back(Sum(Uniformly(3, 1, 2)));
  std::vector<Future<HostMatrix>> futures = runtime()->Submit(results);
  EXPECT_TRUE(Fails(futures[3000].Get(kPatience), StatusCode::kInvalidArgument, "singular"));
  const absl::StatusOr<HostMatrix> good = futures.back().Get(kPatience);
  ASSERT_OK(good);
  EXPECT_EQ(good->at(0, 0), 6);
}

TEST_P(LimitsTest, AFailedHeldMatrixDoesNotFailItsFormula) {
  const TestRuntime limited(GetParam(), {.max_graph_nodes = 100});
  const Matrix start = Chain(Uniformly(1, 1, -2), 60);
  const Matrix formula = Chain(start, 60);
  const Matrix refused = limited->Materialize(formula);
  const Matrix again = Chain(limited->Materialize(start), 60);
  std::vector<Future<HostMatrix>> futures = limited->Submit({refused + 1, again + 1});
  EXPECT_TRUE(Fails(futures[0].Get(kPatience), StatusCode::kResourceExhausted, "max_graph_nodes"));
  EXPECT_OK(futures[1].Get(kPatience));
}

TEST_P(LimitsTest, AResultKeepsThePanelsThatItSharesWithOneThatFails) {
  const TestRuntime small(GetParam(), {.device_memory = 1 << 20, .max_graph_nodes = 2000});
  const Matrix failed = small->Materialize(Chain(Uniformly(1, 1, 1), 2000));
  const Matrix sum = Sum(Abs(Uniformly(32 * 1024, 8, -1)));
  const Matrix too_large = Chain(Uniformly(1, 1, 1), 3000);
  std::vector<Future<HostMatrix>> futures =
      small->Submit({sum + failed, sum * 2, sum + too_large, sum * 3});
  for (const int i : {0, 2}) {
    EXPECT_TRUE(Fails(futures[i].Get(kPatience), StatusCode::kResourceExhausted, "2000 nodes"));
    const absl::StatusOr<HostMatrix> good = futures[i + 1].Get(kPatience);
    ASSERT_OK(good);
    EXPECT_EQ(good->at(0, 0), (2 + i / 2) * 32 * 1024 * 8);
  }
}

TEST_P(LimitsTest, NoPanelOfARefusedResultIsComputed) {
  const TestRuntime small(GetParam(), {.device_memory = 1 << 20, .max_graph_nodes = 500});
  const Matrix large = Chain(Uniformly(32 * 1024, 8, 1), 20);
  std::vector<Future<HostMatrix>> futures =
      small->Submit({large, Sum(Chain(Uniformly(3, 1, -2), 40))});
  EXPECT_TRUE(Fails(futures[0].Get(kPatience), StatusCode::kResourceExhausted, "max_graph_nodes"));
  const absl::StatusOr<HostMatrix> good = futures[1].Get(kPatience);
  ASSERT_OK(good);
  EXPECT_EQ(good->at(0, 0), 6);
  EXPECT_EQ(small->stats().steps, 1);
}

TEST_P(LimitsTest, AReductionOfEndlesslyManyCellsIsRefused) {
  constexpr int64_t kSide = 1 << 24;
  const Matrix outer = Sequence(kSide) * Reshape(Sequence(kSide), 1, kSide);
  for (const Matrix& endless : {Sum(Sqrt(Sequence(kSide * kSide))), Max(Fill(1, kSide * kSide, 1)),
                                Sum(outer), Max(Sum(outer, Axis::kEachRow)),
                                MatMul(outer, Sequence(kSide)), Sum(RandomNormal(kSide, kSide))}) {
    EXPECT_TRUE(Fails(Get(endless), StatusCode::kResourceExhausted, "the limit for an operator"))
        << Lineage(endless);
  }
  EXPECT_EQ(runtime()->stats().steps, 0);
}

TEST_P(LimitsTest, AProductOfEndlesslyManySlabsIsRefusedBeforeItIsPlanned) {
  const TestRuntime small(GetParam(), {.device_memory = 1 << 20});
  EXPECT_TRUE(Fails(
      small.Get(Slice(
          CumSum(MatMul(Fill(int64_t{1} << 40, 64, 1), Fill(64, 64, 1)), Axis::kEachCol), {0, 1})),
      StatusCode::kResourceExhausted, "bytes at once"));
  EXPECT_EQ(small->stats().plans, 0);
}

// No row of it fits the budget.
TEST_P(LimitsTest, ALongSumThatNeedsNoMemoryRunsInPieces) {
  const TestRuntime small(GetParam(), {.device_memory = 4 << 20});
  const int64_t side = int64_t{1} << (GetParam() == TestDevice::kCuda ? 19 : 14);
  EXPECT_EQ(small.Scalar(Sum(Fill(side * side >> 22, 1 << 22, 0.5) * 2)), side * side);
  EXPECT_GT(small->stats().steps, 8);
}

// It is short on a GPU, where its rows would leave about a budget of states.
TEST_P(LimitsTest, ASumOfWideUnstoredRowsIsCutUntilItsStatesFit) {
  const TestRuntime small(GetParam(), {.device_memory = 1 << 20}, 1, {.compute = 2e12});
  EXPECT_EQ(small.Scalar(Sum(Fill(32, 1 << 22, 0.5) * 2)), 32 << 22);
  EXPECT_GE(small->stats().steps, 8);
}

TEST_P(LimitsTest, ALongSumCanBeStoppedAndLetsOthersPass) {
  const TestRuntime small(GetParam(), {.device_memory = 16 << 20});
  const int64_t cells = int64_t{1} << (GetParam() == TestDevice::kCuda ? 41 : 34);
  std::stop_source stop;
  Future<HostMatrix> slow = small->Submit(Sum(Fill(cells / 16, 16, 1)),
                                          {.priority = Priority::kLow, .stop = stop.get_token()});
  while (small->stats().steps == 0) std::this_thread::yield();
  EXPECT_EQ(small.Scalar(Max(Fill(3, 1, 2))), 2);
  stop.request_stop();
  EXPECT_TRUE(Fails(slow.Get(kPatience), StatusCode::kCancelled, ""));
  small->Shutdown(kPatience);
  EXPECT_LT(small.Steps("Sum"), 256);
}

}  // namespace
}  // namespace weir
