// The cache's decisions, without threads.

#include "lineage/scoring.h"

#include <deque>

#include "runtime/executable/cost_model.h"
#include "tests/support/matchers.h"

namespace weir {
namespace {

constexpr Merits kPlain = {.seconds = 1e-3, .bytes = 1e6, .height = 4};

Merits With(auto Merits::* field, double value) {
  Merits merits = kPlain;
  merits.*field = static_cast<std::remove_reference_t<decltype(merits.*field)>>(value);
  return merits;
}

// -1, 0 or 1, as raising each of cost, size, hits, height and recency moves the score.
std::vector<int> Responses(CachePolicy policy) {
  std::vector<int> signs;
  for (const Merits& raised :
       {With(&Merits::seconds, 1), With(&Merits::bytes, 1e7), With(&Merits::hits, 3),
        With(&Merits::height, 9), With(&Merits::turnovers, 1)}) {
    const double change = Score(policy, raised) - Score(policy, kPlain);
    signs.push_back(change > 0 ? 1 : change < 0 ? -1 : 0);
  }
  return signs;
}

TEST(ScoreTest, EachPolicyHeedsItsOwnMerits) {
  using testing::ElementsAre;
  EXPECT_THAT(Responses(CachePolicy::kBenefit), ElementsAre(1, -1, 1, -1, 1));
  EXPECT_THAT(Responses(CachePolicy::kLeastRecentlyUsed), ElementsAre(0, 0, 0, 0, 0));
  EXPECT_THAT(Responses(CachePolicy::kCostAndSize), ElementsAre(1, -1, 1, 0, 0));
  EXPECT_THAT(Responses(CachePolicy::kDagHeight), ElementsAre(0, 0, 0, -1, 0));
}

TEST(ScoreTest, AResultAThousandTimesDearerOutlivesNineTurnoversAndNotEleven) {
  const double dear = Score(CachePolicy::kBenefit, With(&Merits::seconds, 1));
  EXPECT_GT(dear, Score(CachePolicy::kBenefit, With(&Merits::turnovers, 9)));
  EXPECT_LT(dear, Score(CachePolicy::kBenefit, With(&Merits::turnovers, 11)));
}

TEST(ScoreTest, ACopyMustBeatRecomputingAndByMoreWithoutAHit) {
  constexpr double kTenMilliseconds = 250e6;
  EXPECT_FALSE(DeservesCopy({.seconds = 0.009, .bytes = kTenMilliseconds, .hits = 100}));
  EXPECT_TRUE(DeservesCopy({.seconds = 0.011, .bytes = kTenMilliseconds, .hits = 1}));
  EXPECT_FALSE(DeservesCopy({.seconds = 0.011, .bytes = kTenMilliseconds}));
  EXPECT_TRUE(DeservesCopy({.seconds = 1, .bytes = kTenMilliseconds}));
}

TEST(CacheQueueTest, RecyclesTheLowestOfTheExactSizeOrElseOfTheNearestLarger) {
  const std::vector<CacheQueue::Slot> slots = {
      {5, 1, 1000}, {4, 2, 1000}, {3, 3, 1200}, {2, 4, 1250}, {1, 5, 5000}};
  std::deque<Resident> residents;
  CacheQueue queue;
  for (const CacheQueue::Slot& slot : slots) queue.Add(slot, &residents.emplace_back(slot.bytes));
  EXPECT_EQ(queue.Lowest(), &residents[4]);
  for (const int expected : {1, 0, 2, 3}) {
    EXPECT_EQ(queue.LowestFor(1000), &residents[expected]);
    queue.Remove(slots[expected]);
  }
  EXPECT_EQ(queue.LowestFor(3999), nullptr);
  EXPECT_EQ(queue.LowestFor(4000), &residents[4]);
  EXPECT_EQ(queue.LowestFor(5001), nullptr);
}

TEST(CostModelTest, TimesFewLaunchesAndIgnoresOneSlowSample) {
  CostModel model({.compute = 2e12});
  const StepCost step = {.kind = 1, .effort = 2e9};
  EXPECT_NEAR(model.Seconds(step), 1e-3, 1e-5);
  EXPECT_FALSE(model.NoteLaunch(step));
  int timed = 0;
  for (int i = 0; i < 6400; ++i) timed += model.NoteLaunch(step) ? 1 : 0;
  EXPECT_EQ(timed, 102);
  for (const double seconds : {0.004, 0.5}) {
    model.Observe(step, seconds);
    EXPECT_DOUBLE_EQ(model.Seconds(step), 0.004);
  }
  model.Observe(step, 0.5);
  EXPECT_DOUBLE_EQ(model.Seconds(step), 0.5);
  EXPECT_NEAR(model.Seconds({.kind = 2, .effort = 2e9}), 1e-3, 1e-5);
}

}  // namespace
}  // namespace weir
