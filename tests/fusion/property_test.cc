// Random expressions on awkward shapes: fused, unfused, and in long double.

#include "absl/flags/flag.h"
#include "tests/support/random_graph.h"
#include "tests/support/runtime_test.h"

ABSL_FLAG(int, fusion_seeds, 240, "How many seeds to try");

namespace weir {
namespace {

// On and around the edges of packs, warps, blocks and tiles.
constexpr int64_t kSides[] = {1,  2,   3,   4,   7,   16,   17,   31,   32,   33,   64,
                              65, 100, 255, 256, 260, 1023, 1024, 2050, 4100, 9001, 33000};

struct Case {
  int seed;
  std::vector<Term> terms;
  std::vector<Future<HostMatrix>> fused, unfused;
};

Case Start(int seed, Runtime& fused, Runtime& unfused) {
  std::mt19937_64 random(seed);
  RandomGraph::Options space = {.narrow = static_cast<int64_t>(2 + random() % 8),
                                .dtype = kFloatTypes[random() % 2],
                                .only_fusible = true};
  do {
    space.rows = kSides[random() % std::size(kSides)];
    space.cols = kSides[random() % std::size(kSides)];
  } while (space.rows * space.cols > 70000);
  RandomGraph graph(space, seed);
  for (int64_t i = graph.Below(12); i > 0; --i) graph.Grow();
  Case started = {seed, {graph.Grow()}};
  for (int64_t i = graph.Below(3); i > 0; --i) started.terms.push_back(graph.Pick());
  std::vector<Matrix> matrices;
  matrices.reserve(started.terms.size());
  for (const Term& term : started.terms) matrices.push_back(term.matrix);
  started.fused = fused.Submit(matrices);
  started.unfused = unfused.Submit(matrices);
  return started;
}

class FusionPropertyTest : public RuntimeTest {
 protected:
  // Seeds that leave this remainder by 4, so that shards can share the work.
  static void Check(int remainder) {
    const TestRuntime fused(GetParam());
    const TestRuntime unfused(GetParam(), {.fusion = false});
    int64_t cells = 0;
    int64_t tight = 0;
    const int seeds = absl::GetFlag(FLAGS_fusion_seeds);
    for (int seed = remainder; seed < seeds && !HasFailure();) {
      std::vector<Case> batch;  // Its kernels compile side by side.
      for (; batch.size() < 8 && seed < seeds; seed += 4)
        batch.push_back(Start(seed, *fused, *unfused));
      for (Case& started : batch) {
        for (size_t i = 0; i < started.terms.size(); ++i) {
          const Term& term = started.terms[i];
          SCOPED_TRACE("seed " + std::to_string(started.seed) + ": " + term.matrix.ToString());
          const absl::StatusOr<HostMatrix> a = started.fused[i].Get(kPatience);
          const absl::StatusOr<HostMatrix> b = started.unfused[i].Get(kPatience);
          ASSERT_OK(a);
          ASSERT_OK(b);
          EXPECT_TRUE(reference::Agrees(*a, *term.expected, tight)) << "fused";
          EXPECT_TRUE(reference::Agrees(*b, *term.expected, tight)) << "unfused";
          EXPECT_TRUE(!term.is_cellwise || BitEqual(*a, *b));
          cells += 2 * term.expected->cells();
        }
      }
    }
    EXPECT_GE(tight, cells * 3 / 4);
    EXPECT_LT(fused->stats().steps, unfused->stats().steps * 2 / 3);
  }
};
WEIR_ON_EVERY_DEVICE(FusionPropertyTest);

TEST_P(FusionPropertyTest, FusedAndUnfusedMatchTheReference0) { Check(0); }
TEST_P(FusionPropertyTest, FusedAndUnfusedMatchTheReference1) { Check(1); }
TEST_P(FusionPropertyTest, FusedAndUnfusedMatchTheReference2) { Check(2); }
TEST_P(FusionPropertyTest, FusedAndUnfusedMatchTheReference3) { Check(3); }

}  // namespace
}  // namespace weir
