// Reuse, rewrites and batching, each on or off, on graphs over a Variable that is being written.

#include <atomic>
#include <thread>

#include "absl/flags/flag.h"
#include "tests/support/random_graph.h"
#include "tests/support/tasks.h"

ABSL_FLAG(int, reuse_seeds, 30, "How many seeds to try, each under all eight sets of options");

namespace weir {
namespace {

struct Tally {
  std::atomic<int64_t> cells = 0, tight = 0;
};

// Replaces the variable with an input, a bind or a held value, or writes it through a lease.
void Write(Runtime& runtime, Variable& variable, std::mt19937_64& random) {
  const auto [rows, cols, dtype, entries] = variable.Snapshot().shape();
  const Matrix fresh = FromHost(RandomHost(rows, cols, random(), dtype));
  const uint64_t move = random() % 4;
  if (move == 0) {
    absl::StatusOr<DeviceLease> lease = runtime.AcquireDeviceModify(variable).Get(kPatience);
    ASSERT_OK(lease);
    SetBytes(lease->stream(), {{1, cols, dtype}, lease->modifies()[0].data}, 0x3c + random() % 4);
    EXPECT_OK(std::move(*lease).Commit().Get(kPatience));
    return;
  }
  const Matrix next = move == 1 ? fresh
                      : move == 2
                          ? runtime.Materialize(fresh * 0.5)
                          : RBind({Slice(variable.Snapshot(), {1, rows}), Slice(fresh, {0, 1})});
  EXPECT_OK(variable.Assign(next).Get(kPatience));
}

// Builds one of two graphs, again and again, on whichever version is current.
void Read(Runtime& runtime, const Variable& variable, const RandomGraph::Options& space,
          uint64_t seed, Tally& tally) {
  const Matrix snapshot = variable.Snapshot();
  const absl::StatusOr<HostMatrix> version =
      runtime.Submit(snapshot, {.reuse = false}).Get(kPatience);
  ASSERT_OK(version);
  RandomGraph graph(space, seed);
  graph.Add({.matrix = snapshot,
             .expected = std::make_shared<reference::Table>(reference::Exactly(*version)),
             .has_bind = true});
  std::vector<Term> terms;
  std::vector<Matrix> results;
  for (int i = 0; i < 9; ++i) {
    const Term term = graph.Grow();
    if (i % 3 == 2) results.push_back(terms.emplace_back(term).matrix);
  }
  std::vector<Future<HostMatrix>> futures = runtime.Submit(results);
  for (size_t i = 0; i < terms.size(); ++i) {
    const absl::StatusOr<HostMatrix> result = futures[i].Get(kPatience);
    if (terms[i].must_fail || (terms[i].may_fail && !result.ok())) {
      EXPECT_TRUE(Fails(result, absl::StatusCode::kInvalidArgument, "singular"));
      continue;
    }
    ASSERT_OK(result);
    int64_t tight = 0;
    EXPECT_TRUE(reference::Agrees(*result, *terms[i].expected, tight)) << Lineage(results[i]);
    tally.cells += result->shape().cells();
    tally.tight += tight;
  }
}

RuntimeStats RunSeed(TestDevice device, int seed, RuntimeOptions options, Tally& tally) {
  std::mt19937_64 random(seed);
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  const RandomGraph::Options space = {.rows = seed % 3 == 0 ? 260 + below(40) : 2 + below(40),
                                      .cols = 1 + below(24),
                                      .narrow = 1 + below(6),
                                      .dtype = seed % 4 == 0 ? DType::kFloat : DType::kDouble,
                                      .is_for_reuse = true};
  if (below(2) == 0) options.cache_memory = below(1 << 16);
  const TestRuntime runtime(device, options, seed);
  Variable variable(FromHost(RandomHost(space.rows, space.cols, seed, space.dtype)));
  std::atomic<int> turns = 0;
  {
    std::vector<std::jthread> clients(3);
    for (size_t client = 0; client < clients.size(); ++client) {
      clients[client] = std::jthread([&, client] {
        SCOPED_TRACE("seed " + std::to_string(seed));
        std::mt19937_64 own(seed + client);
        while (turns++ < 8) {
          if (own() % 2 == 0) Write(*runtime, variable, own);
          Read(*runtime, variable, space, 2UL * seed + own() % 2, tally);
        }
      });
    }
  }
  return runtime->stats();
}

class ReusePropertyTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(ReusePropertyTest);

TEST_P(ReusePropertyTest, EveryChoiceOfOptionsMatchesTheReference) {
  const int seeds = absl::GetFlag(FLAGS_reuse_seeds) / (GetParam() == TestDevice::kCpu ? 1 : 5);
  Tally tally;
  std::array<RuntimeStats, 8> totals;
  for (int seed = 1; seed <= seeds && !HasFailure(); ++seed) {
    for (unsigned bits = 0; bits < totals.size(); ++bits) {
      SCOPED_TRACE("options " + std::to_string(bits));
      const RuntimeStats stats = RunSeed(
          GetParam(), seed,
          {.reuse = (bits & 1) != 0, .rewrites = (bits & 2) != 0, .batching = (bits & 4) != 0},
          tally);
      totals[bits].reuse_hits += stats.reuse_hits;
      for (const auto& [name, work] : stats.operators)
        totals[bits].operators[name].steps += work.steps;
    }
  }
  EXPECT_GE(tally.tight, tally.cells * 8 / 10);
  if (GetParam() != TestDevice::kCpu) return;
  // Each option did something, and only when on.
  for (unsigned bits = 0; bits < totals.size(); ++bits) {
    EXPECT_EQ(totals[bits].reuse_hits > 0, (bits & 1) != 0);
    EXPECT_EQ(totals[bits].operators["Blocks"].steps > 0, (bits & 2) != 0);
    EXPECT_EQ(totals[bits].operators["Binds"].steps > 0, (bits & 4) != 0);
  }
}

}  // namespace
}  // namespace weir
