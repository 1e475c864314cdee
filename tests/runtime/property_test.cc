// Random graphs from several threads, under random budgets, options and faults.

#include <atomic>
#include <thread>

#include "absl/flags/flag.h"
#include "device/checked/checker.h"
#include "tests/support/random_graph.h"
#include "tests/support/tasks.h"

ABSL_FLAG(int, scheduler_seeds, 150, "How many seeds to try on the checked device");
ABSL_FLAG(int, first_scheduler_seed, 1, "The first of them");

namespace weir {
namespace {

struct Tally {
  std::atomic<int64_t> cells = 0, tight = 0, injected = 0, singular = 0, evictions = 0, spilled = 0,
                       hits = 0, on_disk = 0, in_place = 0, sparse = 0;
};

bool IsInjected(const absl::Status& status) {
  return status.message().find("injected fault") != std::string_view::npos;
}

void Judge(const Term& term, const absl::StatusOr<HostMatrix>& result, bool has_faults,
           Tally& tally) {
  if (has_faults && IsInjected(result.status())) {
    ++tally.injected;
  } else if (term.must_fail || (term.may_fail && !result.ok())) {
    EXPECT_TRUE(Fails(result, absl::StatusCode::kInvalidArgument, "singular"));
    ++tally.singular;
  } else {
    ASSERT_OK(result);
    int64_t tight = 0;
    EXPECT_TRUE(reference::Agrees(*result, *term.expected, tight)) << term.matrix;
    tally.sparse += result->is_sparse() ? 1 : 0;
    tally.cells += term.expected->cells();
    tally.tight += tight;
  }
}

// Every version of the shared variable has one byte, never 0, in all its cells. A write sets half
// of them to 0 first, so a reader that saw one midway, or a dropped one, would show.
void UseVariable(Runtime& runtime, Variable& variable, RandomGraph& graph, bool has_faults,
                 Tally& tally) {
  const auto is_excused = [&](const absl::Status& status) {
    return (has_faults && IsInjected(status)) ||
           Fails(status, absl::StatusCode::kAborted, "without Commit");
  };
  const int64_t move = graph.Below(8);
  const auto byte = static_cast<uint8_t>(0x30 + graph.Below(16));
  if (move == 0) {
    EXPECT_OK(variable.Assign(Uniformly(4, 4, OfBytes(byte))).Get(kPatience));
  } else if (move < 4) {
    const absl::StatusOr<HostMatrix> cells = runtime.Submit(variable.Snapshot() * 1).Get(kPatience);
    ASSERT_TRUE(cells.ok() || is_excused(cells.status())) << cells.status();
    if (cells.ok()) {
      EXPECT_THAT(CellsOf(*cells), testing::Each(testing::AllOf(cells->at(3, 3), testing::Gt(0))));
    }
  } else {
    absl::StatusOr<DeviceLease> lease = runtime.AcquireDeviceModify(variable).Get(kPatience);
    ASSERT_TRUE(lease.ok() || is_excused(lease.status())) << lease.status();
    if (!lease.ok()) return;
    const LeasedMatrix& cells = lease->modifies()[0];
    tally.in_place += cells.allocated ? 0 : 1;
    SetBytes(lease->stream(), {{2, 4}, cells.data}, 0);
    if (move == 4) return;
    SetBytes(lease->stream(), cells, byte);
    EXPECT_OK(std::move(*lease).Commit().Get(kPatience));
  }
}

void ReadThroughLease(Runtime& runtime, const Term& term, bool has_faults, Tally& tally) {
  const absl::StatusOr<DeviceLease> lease =
      runtime.AcquireDeviceRead(ToDense(term.matrix)).Get(kPatience);
  Judge(term,
        lease.ok() ? Result<HostMatrix>(ReadCells(lease->stream(), lease->reads()[0]))
                   : lease.status(),
        has_faults, tally);
}

void RunClient(Runtime& runtime, RandomGraph graph, Variable variable, bool has_faults,
               Tally& tally) {
  std::vector<std::pair<Term, Future<HostMatrix>>> pending;
  for (int round = 0; round < 8; ++round) {
    for (int64_t i = graph.Below(5); i > 0; --i) graph.Grow();
    std::vector<Term> terms;
    std::vector<Matrix> matrices;
    for (int64_t i = 1 + graph.Below(3); i > 0; --i) {
      matrices.push_back(terms.emplace_back(graph.Pick()).matrix);
    }
    if (graph.Below(2) == 0) UseVariable(runtime, variable, graph, has_faults, tally);
    if (graph.Below(8) == 0) ReadThroughLease(runtime, terms[0], has_faults, tally);
    if (graph.Below(16) == 0) {
      EXPECT_OK(runtime.Evict(graph.Below(20000)).Get(kPatience));
    }
    if (graph.Below(32) == 0) {
      EXPECT_OK(runtime.Trim(graph.Below(20000)));
    }
    const int64_t move = graph.Below(12);
    if (move == 0) {
      runtime.Submit(matrices);  // Nobody waits for these.
    } else if (move == 1) {
      EXPECT_OK(runtime.TrimCache(0.5).Get(kPatience));
    } else if (move < 5) {
      const std::vector<Matrix> held = runtime.Materialize(matrices);
      for (size_t i = 0; i < held.size(); ++i) {
        terms[i].matrix = held[i];
        graph.Add(terms[i]);
      }
    } else {
      std::vector<Future<HostMatrix>> futures = runtime.Submit(matrices);
      for (size_t i = 0; i < futures.size(); ++i)
        pending.emplace_back(terms[i], std::move(futures[i]));
    }
    if (round < 7 && graph.Below(2) == 0) continue;
    for (auto& [term, future] : std::exchange(pending, {})) {
      Judge(term, future.Get(kPatience), has_faults, tally);
    }
  }
}

void RunSeed(TestDevice device, int seed, Tally& tally) {
  std::mt19937_64 random(seed);
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  const RandomGraph::Options space = {.rows = 1 + below(40),
                                      .cols = 1 + below(40),
                                      .narrow = 1 + below(6),
                                      .has_sparse = seed % 3 == 0};
  RandomGraph shared(space, seed);
  for (int i = 0; i < 8; ++i) shared.Grow();

  // No value is larger than a square on the longest side. No step needs more than six such values,
  // and the odd blocks that go with them. A sparse value and its workspace take more.
  const int64_t side = std::max({space.rows, space.cols, space.narrow});
  const size_t least = (space.has_sparse ? 12 : 6) * (side * side * sizeof(double) + 512) +
                       (device == TestDevice::kCuda ? 1 << 15 : 0);
  const bool has_disk = below(2) == 0;
  const TestRuntime runtime(
      device,
      {.device_memory = below(4) == 0 ? 40 * least : least + below(4096),
       .host_memory = has_disk ? std::optional<size_t>(below(2) * below(least)) : std::nullopt,
       .spill_folder = has_disk ? testing::TempDir() : "",
       .eviction = static_cast<EvictionPolicy>(below(4)),
       .reuse = below(4) > 0,
       .rewrites = below(4) > 0,
       .fusion = below(4) > 0,
       .batching = below(4) > 0,
       .cache_policy = static_cast<CachePolicy>(below(4)),
       .compute_streams = static_cast<int>(1 + below(4))},
      seed);
  const bool has_faults = device == TestDevice::kChecked && below(4) == 0;
  if (has_faults) {
    for (Fault fault :
         {Fault::kAllocate, Fault::kAllocateHost, Fault::kCopy, Fault::kLaunch, Fault::kDisk}) {
      runtime.checker().FailRandomly(fault, 0.03);
    }
  }
  {
    const Variable variable(Uniformly(4, 4, OfBytes(0x30)));
    std::vector<std::jthread> clients(1 + below(4));
    for (std::jthread& client : clients) {
      RandomGraph own = shared;
      own.Reseed(seed * 10UL + below(3));  // Some clients build the same graphs.
      client = std::jthread([&, own = std::move(own)]() mutable {
        SCOPED_TRACE("seed " + std::to_string(seed));
        RunClient(*runtime, std::move(own), variable, has_faults, tally);
      });
    }
  }
  const RuntimeStats stats = runtime->stats();
  tally.evictions += stats.evictions;
  tally.spilled += static_cast<int64_t>(stats.spilled_bytes);
  tally.hits += stats.reuse_hits;
  tally.on_disk += static_cast<int64_t>(stats.disk_bytes);

  // With every handle gone, no block may stay in use once the last work has ended.
  shared = RandomGraph(space, seed);
  const auto in_use = [&] {
    EXPECT_OK(runtime->TrimCache().Get(kPatience));
    const RuntimeStats now = runtime->stats();
    return now.device_bytes + now.host_bytes + now.disk_bytes;
  };
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (in_use() > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  EXPECT_EQ(in_use(), 0);
}

class SchedulerPropertyTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(SchedulerPropertyTest);

TEST_P(SchedulerPropertyTest, RandomGraphsMatchTheReferenceAndLeakNothing) {
  const bool is_checked = GetParam() == TestDevice::kChecked;
  const int first = absl::GetFlag(FLAGS_first_scheduler_seed);
  const int count = absl::GetFlag(FLAGS_scheduler_seeds) / (is_checked ? 1 : 15);
  Tally tally;
  for (int seed = first; seed < first + count && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RunSeed(GetParam(), seed, tally);
  }
  EXPECT_GE(tally.tight, tally.cells * 9 / 10);
  if (count < 50) return;
  // The run met everything that it is meant to.
  EXPECT_GT(tally.evictions, 0);
  EXPECT_GT(tally.spilled, 0);
  EXPECT_GT(tally.hits, 0);
  EXPECT_GT(tally.in_place, 0);
  EXPECT_GT(tally.on_disk, 0);
  EXPECT_GT(tally.sparse, 0);
  EXPECT_GT(tally.singular, 0);
  EXPECT_EQ(tally.injected > 0, is_checked);
}

}  // namespace
}  // namespace weir
