// Random graphs from several threads on 1 to 4 devices, under random budgets, options and faults.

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
                       hits = 0, on_disk = 0, in_place = 0, sparse = 0, through_host = 0,
                       from_peer = 0, losses = 0;
};

bool IsInjected(const absl::Status& status) {
  return status.message().find("injected fault") != std::string_view::npos;
}

// What a seed's clients may meet.
struct Weather {
  int devices = 1;
  bool has_faults = false;
  bool loses_device = false;
};

// Half of the requests are pinned, so that values must cross.
SubmitOptions Anywhere(RandomGraph& graph, const Weather& weather) {
  const auto device = static_cast<int>(graph.Below(2 * weather.devices));
  return {.device = device < weather.devices ? std::optional(device) : std::nullopt};
}

LeaseOptions OnAnyDevice(RandomGraph& graph, const Weather& weather) {
  return {.device = static_cast<int>(graph.Below(weather.devices))};
}

void ExpectOkUnlessLost(const absl::Status& status, const Weather& weather) {
  EXPECT_TRUE(status.ok() || (weather.loses_device &&
                              Fails(status, absl::StatusCode::kInternal, "device was lost")))
      << status;
}

void Judge(const Term& term, const absl::StatusOr<HostMatrix>& result, const Weather& weather,
           Tally& tally) {
  if ((weather.has_faults || weather.loses_device) && IsInjected(result.status())) {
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
void UseVariable(Runtime& runtime, Variable& variable, RandomGraph& graph, const Weather& weather,
                 Tally& tally) {
  const auto is_excused = [&](const absl::Status& status) {
    return ((weather.has_faults || weather.loses_device) && IsInjected(status)) ||
           Fails(status, absl::StatusCode::kAborted, "without Commit");
  };
  const int64_t move = graph.Below(8);
  const auto byte = static_cast<uint8_t>(0x30 + graph.Below(16));
  if (move == 0) {
    EXPECT_OK(variable.Assign(Uniformly(4, 4, OfBytes(byte))).Get(kPatience));
  } else if (move < 4) {
    const absl::StatusOr<HostMatrix> cells =
        runtime.Submit(variable.Snapshot() * 1, Anywhere(graph, weather)).Get(kPatience);
    ASSERT_TRUE(cells.ok() || is_excused(cells.status())) << cells.status();
    if (cells.ok()) {
      EXPECT_THAT(CellsOf(*cells), testing::Each(testing::AllOf(cells->at(3, 3), testing::Gt(0))));
    }
  } else {
    absl::StatusOr<DeviceLease> lease =
        runtime.AcquireDeviceModify(variable, OnAnyDevice(graph, weather)).Get(kPatience);
    ASSERT_TRUE(lease.ok() || is_excused(lease.status())) << lease.status();
    if (!lease.ok()) return;
    const LeasedMatrix& cells = lease->modifies()[0];
    tally.in_place += cells.allocated ? 0 : 1;
    SetBytes(lease->stream(), {{2, 4}, cells.data}, 0);
    if (move == 4) return;
    SetBytes(lease->stream(), cells, byte);
    ExpectOkUnlessLost(std::move(*lease).Commit().Get(kPatience), weather);
  }
}

void ReadThroughLease(Runtime& runtime, const Term& term, const LeaseOptions& options,
                      const Weather& weather, Tally& tally) {
  const absl::StatusOr<DeviceLease> lease =
      runtime.AcquireDeviceRead(ToDense(term.matrix), options).Get(kPatience);
  Judge(term,
        lease.ok() ? Result<HostMatrix>(ReadCells(lease->stream(), lease->reads()[0]))
                   : lease.status(),
        weather, tally);
}

void RunClient(const TestRuntime& tested, RandomGraph graph, Variable variable,
               const Weather& weather, Tally& tally) {
  Runtime& runtime = *tested;
  std::vector<std::pair<Term, Future<HostMatrix>>> pending;
  for (int round = 0; round < 8; ++round) {
    for (int64_t i = graph.Below(5); i > 0; --i) graph.Grow();
    std::vector<Term> terms;
    std::vector<Matrix> matrices;
    for (int64_t i = 1 + graph.Below(3); i > 0; --i) {
      matrices.push_back(terms.emplace_back(graph.Pick()).matrix);
    }
    if (graph.Below(2) == 0) UseVariable(runtime, variable, graph, weather, tally);
    if (graph.Below(8) == 0)
      ReadThroughLease(runtime, terms[0], OnAnyDevice(graph, weather), weather, tally);
    if (graph.Below(16) == 0) {
      const SubmitOptions where = Anywhere(graph, weather);
      EXPECT_OK(runtime.Evict(graph.Below(20000), where).Get(kPatience));
    }
    if (graph.Below(32) == 0) {
      EXPECT_OK(runtime.Trim(graph.Below(20000)));
    }
    if (weather.loses_device && graph.Below(6) == 0)
      tested.checker(weather.devices / 2).LoseDevice();
    const int64_t move = graph.Below(12);
    if (move == 0) {
      runtime.Submit(matrices, Anywhere(graph, weather));  // Nobody waits for these.
    } else if (move == 1) {
      EXPECT_OK(runtime.TrimCache(0.5).Get(kPatience));
    } else if (move < 5) {
      const std::vector<Matrix> held = runtime.Materialize(matrices, Anywhere(graph, weather));
      for (size_t i = 0; i < held.size(); ++i) {
        terms[i].matrix = held[i];
        graph.Add(terms[i]);
      }
    } else {
      std::vector<Future<HostMatrix>> futures = runtime.Submit(matrices, Anywhere(graph, weather));
      for (size_t i = 0; i < futures.size(); ++i)
        pending.emplace_back(terms[i], std::move(futures[i]));
    }
    if (round < 7 && graph.Below(2) == 0) continue;
    for (auto& [term, future] : std::exchange(pending, {})) {
      Judge(term, future.Get(kPatience), weather, tally);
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

  // No value is larger than a square on the longest side. No step needs more than eight such values
  // and the odd blocks that go with them: a solve takes over six. A sparse value and its workspace
  // take more.
  const int64_t side = std::max({space.rows, space.cols, space.narrow});
  const size_t least = (space.has_sparse ? 12 : 8) * (side * side * sizeof(double) + 512) +
                       (device == TestDevice::kCuda ? 1 << 15 : 0);
  const bool has_disk = below(2) == 0;
  Weather weather = {.devices = 1 + seed / 3 % (device == TestDevice::kChecked ? 4 : 2)};
  std::vector<size_t> budgets(weather.devices);
  for (size_t& budget : budgets) budget = below(4) == 0 ? 40 * least : least + below(4096);
  const TestRuntime runtime(
      device,
      {.logical_devices = weather.devices,
       .peer_copies = below(2) == 0,
       .device_budgets = budgets,
       .host_memory = has_disk ? std::optional<size_t>(below(2) * below(least)) : std::nullopt,
       .spill_folder = has_disk ? testing::TempDir() : "",
       .eviction = static_cast<EvictionPolicy>(below(4)),
       .reuse = below(4) > 0,
       .rewrites = below(4) > 0,
       .fusion = below(4) > 0,
       .batching = below(4) > 0,
       .cache_policy = static_cast<CachePolicy>(below(4)),
       .compute_streams = static_cast<int>(1 + below(4))},
      seed,
      // On devices this slow, results are worth copying and branches worth sending away.
      {.compute = below(2) == 0 ? 1e6 : 1e10});
  weather.has_faults = device == TestDevice::kChecked && below(4) == 0;
  weather.loses_device = device == TestDevice::kChecked && below(4) == 0;
  for (int i = 0; weather.has_faults && i < weather.devices; ++i) {
    for (Fault fault :
         {Fault::kAllocate, Fault::kAllocateHost, Fault::kCopy, Fault::kLaunch, Fault::kDisk}) {
      runtime.checker(i).FailRandomly(fault, 0.03);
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
        RunClient(runtime, std::move(own), variable, weather, tally);
      });
    }
  }
  if (weather.devices > 1 && !weather.has_faults && !runtime->health().ok()) {
    ++tally.losses;
    for (int i = 0; i < 4; ++i) EXPECT_EQ(runtime.Scalar(Uniformly(1, 1, i) + 1), i + 1);
  }
  const RuntimeStats stats = runtime->stats();
  tally.from_peer += static_cast<int64_t>(stats.peer_bytes);
  tally.through_host += static_cast<int64_t>(stats.fetched_bytes - stats.peer_bytes);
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
  size_t bytes = 1;
  // A request that nobody waited for may be between two devices, and in neither.
  while (bytes > 0 && std::chrono::steady_clock::now() < deadline)
    bytes = runtime->stats().queued > 0 ? 1 : in_use();
  EXPECT_EQ(bytes, 0);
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
  EXPECT_GT(tally.from_peer, 0);
  EXPECT_GT(tally.through_host, 0);
  EXPECT_EQ(tally.losses > 0, is_checked);
  EXPECT_EQ(tally.injected > 0, is_checked);
}

}  // namespace
}  // namespace weir
