// No request plans without end, and no step runs without end.

#include "tests/support/runtime_test.h"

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

// As if nothing were cached. It counts the nodes that the walk comes to.
Graph GatherAll(const std::vector<Matrix>& roots, const PlanOptions& options, size_t& walked) {
  walked = 0;
  return Gather(NodesOf(roots), options, [&](const NodePtr&) {
    ++walked;
    return Claim();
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
  PlanOptions options = WantedFor(1, polls);
  options.budget = options.whole_budget = 1 << 20;
  options.slab_bytes = options.budget / kSlabsInBudget;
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

}  // namespace
}  // namespace weir
