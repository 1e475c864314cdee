// Random graphs from several threads on 1 to 4 devices, under random budgets, options and faults.
// Clients drop futures and leases, close tenants and shut down as they go, and threads run out.

#include <atomic>
#include <optional>
#include <set>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/time/clock.h"
#include "base/shape.h"
#include "device/checked/checker.h"
#include "lineage/node.h"
#include "ops/binds.h"
#include "tests/support/random_graph.h"
#include "tests/support/tasks.h"
#include "tests/support/thread_shortage.h"

ABSL_FLAG(int, scheduler_seeds, 150, "How many seeds to try on the checked device");
ABSL_FLAG(int, first_scheduler_seed, 1, "The first of them");

namespace weir {
namespace {

struct Tally {
  std::atomic<int64_t> cells = 0, tight = 0, injected = 0, singular = 0, evictions = 0, spilled = 0,
                       hits = 0, on_disk = 0, in_place = 0, sparse = 0, through_host = 0,
                       from_peer = 0, losses = 0, closed = 0, over_quota = 0, shut_down = 0,
                       no_thread = 0, versions = 0, quota_bytes = 0;
};

// What a seed's clients may meet.
struct Weather {
  int devices = 1;
  bool has_faults = false;
  bool loses_device = false;
  bool has_tenants = false;
  size_t quota = TenantOptions::kNoLimit;
  bool shuts_down = false;
  bool lacks_threads = false;
};

// Whether the weather explains this failure.
bool IsExcused(const absl::Status& status, const Weather& weather, Tally& tally) {
  const auto is = [&](bool is_possible, std::string_view text, std::atomic<int64_t>& count) {
    const bool is_so = is_possible && status.message().find(text) != std::string_view::npos;
    count += is_so ? 1 : 0;
    return is_so;
  };
  return is(weather.has_faults || weather.loses_device, "injected fault", tally.injected) ||
         is(weather.has_tenants, "was closed", tally.closed) ||
         is(weather.quota < TenantOptions::kNoLimit, "its quota", tally.over_quota) ||
         is(weather.shuts_down, "shut down", tally.shut_down) ||
         is(weather.lacks_threads, "out of threads", tally.no_thread);
}

// No tenant's end or quota may fail a variable.
Weather WithoutTenants(Weather weather) {
  weather.has_tenants = false;
  weather.quota = TenantOptions::kNoLimit;
  return weather;
}

// Only the end of its device excuses a failure to commit, or to move memory.
void ExpectOkWhileRunning(const absl::Status& status, const Weather& weather) {
  EXPECT_TRUE(
      status.ok() ||
      (weather.loses_device && Fails(status, absl::StatusCode::kInternal, "device was lost")) ||
      (weather.shuts_down && Fails(status, absl::StatusCode::kCancelled, "shut down")))
      << status;
}

// Half of the requests are pinned, so that values must cross.
SubmitOptions Anywhere(RandomGraph& graph, const Weather& weather) {
  const auto device = static_cast<int>(graph.Below(2 * weather.devices));
  return {.device = device < weather.devices ? std::optional(device) : std::nullopt};
}

LeaseOptions OnAnyDevice(RandomGraph& graph, const Weather& weather) {
  return {.device = static_cast<int>(graph.Below(weather.devices))};
}

void Judge(const Term& term, const absl::StatusOr<HostMatrix>& result, const Weather& weather,
           Tally& tally) {
  if (IsExcused(result.status(), weather, tally)) return;
  if (term.must_fail || (term.may_fail && !result.ok())) {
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
    return IsExcused(status, WithoutTenants(weather), tally);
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

    SetBytes(lease->stream(), {{2, 4}, cells.data}, 0);
    if (move == 4) return;
    SetBytes(lease->stream(), cells, byte);
    ExpectOkWhileRunning(std::move(*lease).Commit().Get(kPatience), weather);
  }
}

// A variable that one client alone writes, and so must always have what that one last committed.
class OwnVariable {
 public:
  OwnVariable(Runtime& runtime, const Weather& weather, Tally& tally)
      : runtime_(runtime), weather_(WithoutTenants(weather)), tally_(tally) {}

  void Use(RandomGraph& graph, Tenant* tenant) {
    const int64_t move = graph.Below(8);
    const auto byte = static_cast<uint8_t>(0x30 + graph.Below(16));
    LeaseOptions options = OnAnyDevice(graph, weather_);
    // A lease that is dropped once it has written in place does lose the version.
    options.in_place = move != 1 && graph.Below(2) == 0;
    if (move == 0) return Assign(byte, tenant);
    Future<DeviceLease> coming = runtime_.AcquireDeviceModify(variable_, options);
    may_be_in_place_ |= options.in_place;
    if (move == 2) return;
    absl::StatusOr<DeviceLease> lease = coming.Get(kPatience);
    ASSERT_TRUE(lease.ok() || IsExcused(lease.status(), weather_, tally_)) << lease.status();
    // One that is refused may never have waited for the writers before it.
    if (!lease.ok()) return;
    may_be_in_place_ = options.in_place;
    if (move == 3) return;
    if (!options.in_place) Check(graph);
    const LeasedMatrix& cells = lease->modifies()[0];
    tally_.in_place += cells.allocated ? 0 : 1;
    ExpectCommitted(ReadCells(lease->stream(), cells));
    SetBytes(lease->stream(), cells, byte);
    if (move == 1) return;
    const absl::Status committed = std::move(*lease).Commit().Get(kPatience);
    ExpectOkWhileRunning(committed, weather_);
    if (committed.ok()) byte_ = byte;
    may_be_in_place_ = false;
  }

  void Check(RandomGraph& graph) {
    const absl::StatusOr<HostMatrix> cells =
        runtime_.Submit(variable_.Snapshot() * 1, Anywhere(graph, weather_)).Get(kPatience);
    if (cells.ok()) return ExpectCommitted(*cells);
    EXPECT_TRUE(IsExcused(cells.status(), weather_, tally_) ||
                (may_be_in_place_ && absl::IsFailedPrecondition(cells.status())))
        << cells.status();
  }

  // Every lease that was dropped must give the version back in the end.
  void CheckAtRest(RandomGraph& graph) {
    const absl::Time end = absl::Now() + kPatience;
    const auto is_taken = [this] {
      return absl::IsFailedPrecondition(variable_.Snapshot().status());
    };
    while (is_taken() && absl::Now() < end) absl::SleepFor(absl::Microseconds(200));
    EXPECT_LT(absl::Now(), end);
    Check(graph);
  }

 private:
  void Assign(uint8_t byte, Tenant* tenant) {
    Matrix value = Uniformly(4, 4, OfBytes(byte));
    if (tenant != nullptr) value = tenant->Materialize(value * 1);
    if (tenant != nullptr && !runtime_.Ready(value).Get(kPatience).ok()) return;
    EXPECT_OK(variable_.Assign(std::move(value)).Get(kPatience));
    byte_ = byte;
  }

  void ExpectCommitted(const HostMatrix& cells) {
    EXPECT_THAT(CellsOf(cells), testing::Each(OfBytes(byte_)));
    ++tally_.versions;
  }

  Runtime& runtime_;
  const Weather weather_;
  Tally& tally_;
  uint8_t byte_ = 0x30;
  Variable variable_{Uniformly(4, 4, OfBytes(byte_))};
  bool may_be_in_place_ = false;  // A lease that was dropped may still have the version.
};

// What a tenant has materialised may never take more than its quota on any device.
void CheckQuota(Runtime& runtime, const std::vector<Matrix>& held, const Weather& weather,
                Tally& tally) {
  std::set<const Value*> values;
  std::string shapes;
  std::map<const ValueStore*, size_t> bytes;
  for (const Matrix& matrix : held) {
    if (!runtime.Ready(matrix).Get(kPatience).ok()) continue;
    const NodePtr& whole = NodeOf(matrix);
    for (const NodePtr& node : IsPanels(*whole) ? whole->inputs() : Nodes{whole}) {
      const std::shared_ptr<Value> value = node->FindAttachment(nullptr)->claims[0].value();
      shapes += value->provenance().name + " " + ToString(node->shape()) + "; ";
      if (values.insert(value.get()).second) bytes[&value->store()] += value->bytes();
    }
  }
  for (const auto& [store, total] : bytes) {
    EXPECT_LE(total, weather.quota) << shapes;
    tally.quota_bytes += static_cast<int64_t>(total);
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
  OwnVariable own(runtime, weather, tally);
  std::unique_ptr<Tenant> tenant;
  std::vector<Matrix> tenants_own;
  const auto submit = [&](const std::vector<Matrix>& results) {
    const SubmitOptions where = Anywhere(graph, weather);
    return tenant != nullptr && graph.Below(4) > 0 ? tenant->Submit(results, where)
                                                   : runtime.Submit(results, where);
  };
  for (int round = 0; round < 8; ++round) {
    if (weather.has_tenants && (tenant == nullptr || graph.Below(4) == 0)) {
      if (graph.Below(2) == 0) CheckQuota(runtime, tenants_own, weather, tally);
      tenants_own.clear();
      tenant = runtime.CreateTenant({.held_bytes = weather.quota, .when_full = WhenFull::kWait});
    }
    for (int64_t i = graph.Below(5); i > 0; --i) graph.Grow();
    std::vector<Term> terms;
    std::vector<Matrix> matrices;
    for (int64_t i = 1 + graph.Below(3); i > 0; --i) {
      matrices.push_back(terms.emplace_back(graph.Pick()).matrix);
    }
    if (graph.Below(2) == 0) UseVariable(runtime, variable, graph, weather, tally);
    if (graph.Below(2) == 0) own.Use(graph, tenant.get());
    if (graph.Below(4) == 0) own.Check(graph);
    if (graph.Below(16) == 0)
      runtime.AcquireDeviceRead(terms[0].matrix, OnAnyDevice(graph, weather)).IsReady();
    if (graph.Below(8) == 0)
      ReadThroughLease(runtime, terms[0], OnAnyDevice(graph, weather), weather, tally);
    if (graph.Below(16) == 0) {
      const SubmitOptions where = Anywhere(graph, weather);
      ExpectOkWhileRunning(runtime.Evict(graph.Below(20000), where).Get(kPatience).status(),
                           weather);
    }
    if (graph.Below(32) == 0) {
      ExpectOkWhileRunning(runtime.Trim(graph.Below(20000)).status(), weather);
    }
    if (weather.loses_device && graph.Below(6) == 0)
      tested.checker(weather.devices / 2).LoseDevice();
    if (weather.shuts_down && graph.Below(10) == 0)
      runtime.Shutdown(absl::Microseconds(graph.Below(2) * graph.Below(3000)));
    const int64_t move = graph.Below(12);
    if (move == 0) {
      submit(matrices);  // Nobody waits for these.
    } else if (move == 1) {
      ExpectOkWhileRunning(runtime.TrimCache(0.5).Get(kPatience), weather);
    } else if (move < 5) {
      const SubmitOptions where = Anywhere(graph, weather);
      const bool is_tenants = tenant != nullptr && graph.Below(4) > 0;
      const std::vector<Matrix> held =
          is_tenants ? tenant->Materialize(matrices, where) : runtime.Materialize(matrices, where);
      if (is_tenants) tenants_own.insert(tenants_own.end(), held.begin(), held.end());
      for (size_t i = 0; i < held.size(); ++i) {
        terms[i].matrix = held[i];
        if (held[i].status().ok()) graph.Add(terms[i]);
      }
    } else {
      std::vector<Future<HostMatrix>> futures = submit(matrices);
      for (size_t i = 0; i < futures.size(); ++i)
        pending.emplace_back(terms[i], std::move(futures[i]));
    }
    if (round < 7 && graph.Below(2) == 0) continue;
    for (auto& [term, future] : std::exchange(pending, {})) {
      Judge(term, future.Get(kPatience), weather, tally);
    }
  }
  CheckQuota(runtime, tenants_own, weather, tally);
  tally.on_disk += static_cast<int64_t>(runtime.stats().disk_bytes);
  tenant = nullptr;
  own.CheckAtRest(graph);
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
  weather.has_tenants = below(2) == 0;
  if (weather.has_tenants && below(2) == 0) weather.quota = 512 + below(least / 2);
  weather.shuts_down = below(5) == 0;
  weather.lacks_threads = device != TestDevice::kCuda && below(5) == 0;
  for (int i = 0; weather.has_faults && i < weather.devices; ++i) {
    for (Fault fault :
         {Fault::kAllocate, Fault::kAllocateHost, Fault::kCopy, Fault::kLaunch, Fault::kDisk}) {
      runtime.checker(i).FailRandomly(fault, 0.03);
    }
  }
  {
    const ThreadShortage shortage(weather.lacks_threads ? 0.5 : 0);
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
  if (weather.shuts_down) return;  // The checked device still looks for leaks.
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
  for (const auto* count :
       {&tally.closed, &tally.over_quota, &tally.shut_down, &tally.versions, &tally.quota_bytes})
    EXPECT_GT(*count, 0);
  EXPECT_EQ(tally.no_thread > 0, GetParam() != TestDevice::kCuda);
  EXPECT_EQ(tally.losses > 0, is_checked);
  EXPECT_EQ(tally.injected > 0, is_checked);
}

}  // namespace
}  // namespace weir
