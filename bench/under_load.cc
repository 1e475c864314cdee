// What a small request waits when the device is busy, the queue is full, or the weights change.

#include <sys/resource.h>

#include <atomic>

#include <random>
#include <thread>

#include "bench/small_model.h"

namespace bench {
namespace {

using weir::Matrix;

// A product of about a millisecond on an H200.
Matrix LargeOperand(weir::Runtime& runtime) {
  return Resident(runtime,
                  weir::RandomUniform(2880, 2880, {.seed = 1, .dtype = weir::DType::kFloat}));
}

// High-priority requests, a millisecond apart, beside as many low-priority products as will go.
void Urgent(benchmark::State& state) {
  const auto runtime = CudaRuntime();
  const SmallModel model(*runtime, 1);
  const std::vector<float> queries = Queries(16, 0);
  const std::vector<double> expected = model.Expected(queries);
  const Matrix large = LargeOperand(*runtime);
  Must(runtime->Prepare({model.Apply(queries, 16), Sum(MatMul(large, large))}).Get());
  const std::jthread background([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      runtime->Materialize(
          MatMul(large, large),
          {.reuse = false, .priority = weir::Priority::kLow, .label = "background"});
    }
  });
  std::vector<Latencies> latencies;
  const auto ask = [&] {
    latencies.assign(1, {});
    for (int i = 0; i < 500; ++i) {
      const weir::HostMatrix answer = latencies[0].Time([&] {
        return Must(
            runtime->Submit(model.Apply(queries, 16), {.priority = weir::Priority::kHigh}).Get());
      });
      CheckAnswer(answer.values<float>().data(), expected);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  };
  Measure(state, {{"weir_ms", ask}});
  Latencies::Report(state, "", latencies);
  const weir::WorkStats work = runtime->stats().labels["background"];
  state.counters["background_step_us"] = work.seconds * 1e6 / work.steps;
}

// 16 clients send batches of 1 to 64 rows, while both weights are replaced every 100 ms.
void Swap(benchmark::State& state) {
  constexpr int kClients = 16;
  struct Version {
    SmallModel model;
    std::vector<double> expected;
  };
  const auto runtime = CudaRuntime();
  const std::vector<float> queries = Queries(64, 0);
  const auto version = [&](uint64_t seed) {
    const SmallModel model(*runtime, seed);
    return std::make_shared<const Version>(model, model.Expected(queries));
  };
  std::atomic<std::shared_ptr<const Version>> current = version(1);

  for (int rows = 1; rows <= 64; ++rows)
    Must(runtime->Prepare({current.load()->model.Apply(queries, rows)}).Get());
  const std::jthread swapper([&](const std::stop_token& stop) {
    for (uint64_t seed = 2; !stop.stop_requested(); ++seed) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      current = version(seed);
    }
  });
  std::vector<Latencies> latencies;
  const auto ask = [&] {
    latencies.assign(kClients, {});
    OnThreads(kClients, [&](int client) {
      std::minstd_rand random(client + 1);
      for (int i = 0; i < 3000; ++i) {
        const std::shared_ptr<const Version> used = current;
        const weir::HostMatrix answer = latencies[client].Time([&] {
          return Must(runtime->Submit(used->model.Apply(queries, 1 + random() % 64)).Get());
        });
        CheckAnswer(answer.values<float>().data(), used->expected);
      }
    });
  };
  Measure(state, {{"weir_ms", ask}});
  Latencies::Report(state, "", latencies);
  const weir::RuntimeStats stats = runtime->stats();
  state.counters["replayed_percent"] = 100.0 * stats.replays / stats.requests;
  state.counters["planned_percent"] = 100.0 * stats.plans / stats.requests;
}

// For a second at a time, products arrive ten times as fast as the device can do them.
void Overload(benchmark::State& state) {
  const auto runtime = CudaRuntime(
      {.reuse = false, .queue = {.requests = 32, .when_full = weir::WhenFull::kRefuse}});
  const Matrix large = LargeOperand(*runtime);
  const double expected = Must(runtime->GetScalar(Sum(MatMul(large, large))));
  const Clock::time_point start = Clock::now();
  Must(runtime->GetScalar(Sum(MatMul(large, large))));
  const Clock::duration gap = (Clock::now() - start) / 10;

  std::vector<Latencies> calls;
  std::vector<double> peaks;  // Of the host and the device together.
  std::atomic<int64_t> wrong = 0;
  const auto flood = [&] {
    calls.assign(1, {});
    const Clock::time_point end = Clock::now() + std::chrono::seconds(1);
    for (Clock::time_point next = Clock::now(); next < end; next += gap) {
      while (Clock::now() < next) std::this_thread::yield();
      calls[0]
          .Time([&] { return runtime->Submit(Sum(MatMul(large, large))); })
          .OnReady(nullptr, [&](const absl::StatusOr<weir::HostMatrix>& sum) {
            if (sum.ok() ? sum->at(0, 0) != expected : !absl::IsResourceExhausted(sum.status()))
              ++wrong;
          });
    }
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    peaks.push_back(
        static_cast<double>(usage.ru_maxrss * 1024 + runtime->stats().peak_device_bytes) /
        (1 << 20));
  };
  Measure(state, {{"weir_ms", flood}});
  runtime->Shutdown(absl::InfiniteDuration());
  CheckNear(wrong, 0, 0);
  Latencies::Report(state, "call_", calls);
  const weir::RuntimeStats stats = runtime->stats();
  state.counters["refused_percent"] = 100.0 * stats.refused / stats.requests;
  state.counters["growth_mib"] = peaks.back() - peaks.front();
}

// One tenant's small requests, a millisecond apart, beside another that submits without pause:
// calls of 8,000 sorts, products of 8,192 x 8,192 floats with sums of 2^32 roots, results of 8 TiB,
// and then all of these at once. Both have normal priority and no quota.
void Flood(benchmark::State& state) {
  const auto runtime = CudaRuntime(
      {.reuse = false, .queue = {.requests = 256, .when_full = weir::WhenFull::kRefuse}});
  const auto quiet = runtime->CreateTenant({.name = "quiet"});
  const auto noisy = runtime->CreateTenant({.name = "noisy"});
  const SmallModel model(*runtime, 1);
  const std::vector<float> queries = Queries(16, 0);
  const std::vector<double> expected = model.Expected(queries);
  const Matrix table = Resident(*runtime, weir::RandomUniform(8000, 4096, {.seed = 1}));
  const Matrix large = Resident(
      *runtime, weir::RandomUniform(8192, 8192, {.seed = 2, .dtype = weir::DType::kFloat}));
  std::vector<Matrix> sorts(table.rows());
  for (int64_t i = 0; i < table.rows(); ++i) sorts[i] = Sort(Slice(table, {i, i + 1}));
  const std::vector<std::pair<std::string, std::vector<Matrix>>> floods = {
      {"wide_", sorts},
      {"huge_", {Sum(MatMul(large, large)), Sum(Sqrt(weir::Sequence(int64_t{1} << 32)))}},
      {"impossible_", {OneHot(weir::Fill(1, 1, 3, weir::DType::kInt64), int64_t{1} << 40)}}};
  Must(runtime->Prepare({model.Apply(queries, 16)}).Get());
  for (size_t kind = 0; kind < 2; ++kind) Must(runtime->Prepare(floods[kind].second).Get());

  const auto beside = [&](size_t first, size_t last, const std::string& prefix) {
    std::vector<std::jthread> flooders;
    for (size_t kind = first; kind <= last; ++kind) {
      // Each keeps two calls unfinished.
      flooders.emplace_back([&, kind](const std::stop_token& stop) {
        for (std::vector<weir::Future<weir::HostMatrix>> earlier; !stop.stop_requested();) {
          auto later = noisy->Submit(floods[kind].second, {.stop = stop});
          WhenAll(std::exchange(earlier, std::move(later))).Get().IgnoreError();
        }
      });
    }
    std::vector<Latencies> latencies(1);
    for (int i = 0; i < 1000; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      const weir::HostMatrix answer =
          latencies[0].Time([&] { return Must(quiet->Submit(model.Apply(queries, 16)).Get()); });
      CheckAnswer(answer.values<float>().data(), expected);
    }
    Latencies::Report(state, prefix, latencies);
  };
  for (size_t kind = 0; kind < floods.size(); ++kind) beside(kind, kind, floods[kind].first);
  Measure(state, {{"weir_ms", [&] { beside(0, floods.size() - 1, ""); }}});
  state.counters["flood_steps"] = runtime->stats().labels["noisy"].steps;
}

const bool kRegistered = Register("flood", 1, Flood) && Register("urgent", 1, Urgent) &&
                         Register("weight_swap", 1, Swap) && Register("overload", 1, Overload);

}  // namespace
}  // namespace bench
