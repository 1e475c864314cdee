#include "bench/harness.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"

namespace bench {
namespace {

template <typename T>
weir::HostMatrix RandomOf(int64_t rows, int64_t cols, uint64_t seed) {
  const std::shared_ptr<T[]> cells = std::make_unique_for_overwrite<T[]>(rows * cols);
  ParallelSum(rows * cols, [&](int64_t begin, int64_t end) {
    std::mt19937_64 random(seed << 48 ^ begin);
    std::generate(&cells[begin], &cells[end],
                  [&] { return static_cast<T>(static_cast<int64_t>(random())) * T{0x1p-64}; });
    return std::vector<double>();
  });
  return weir::HostMatrix::Shared({rows, cols, weir::kDTypeOf<T>}, cells);
}

double Seconds(const Contender& contender, bool is_traced) {
  if (contender.before != nullptr) contender.before();
  const nvtxRangeId_t range = is_traced ? nvtxRangeStartA("timed") : 0;
  const auto start = std::chrono::steady_clock::now();
  contender.work();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (is_traced) nvtxRangeEnd(range);
  return elapsed.count();
}

}  // namespace

void CheckNear(double actual, double expected, double tolerance) {
  if (std::abs(actual - expected) <= tolerance) return;
  throw std::runtime_error(absl::StrFormat("wrong answer: %.17g, not %.17g", actual, expected));
}

bool Register(const std::string& name, int repetitions,
              const std::function<void(benchmark::State&)>& body) {
  const auto guarded = [body](benchmark::State& state) {
    try {
      body(state);
    } catch (const std::exception& error) {
      state.SkipWithError(error.what());
    }
  };
  benchmark::RegisterBenchmark(name, guarded)
      ->Iterations(repetitions)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
  return true;
}

std::unique_ptr<weir::Runtime> CudaRuntime(weir::RuntimeOptions options) {
  options.device = weir::DeviceKind::kCuda;
  options.gpus = {0};
  return Must(weir::Runtime::Create(options));
}

weir::HostMatrix Random(int64_t rows, int64_t cols, weir::DType dtype, uint64_t seed) {
  return dtype == weir::DType::kFloat ? RandomOf<float>(rows, cols, seed)
                                      : RandomOf<double>(rows, cols, seed);
}

std::vector<double> Times(const std::vector<double>& row, const weir::HostMatrix& w) {
  std::vector<double> product(w.cols());
  const float* cell = w.values<float>().data();
  for (double factor : row) {
    for (double& sum : product) sum += factor * *cell++;
  }
  return product;
}

weir::Matrix Resident(weir::Runtime& runtime, const weir::Matrix& matrix) {
  weir::Matrix held = runtime.Materialize(matrix);
  Must(runtime.Ready(held).Get());
  return held;
}

void OnThreads(int count, const std::function<void(int)>& body) {
  if (count == 1) return body(0);
  std::vector<std::future<void>> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::async(std::launch::async, body, i);
  for (std::future<void>& thread : threads) thread.get();
}

std::vector<double> ParallelSum(int64_t count,
                                const std::function<std::vector<double>(int64_t, int64_t)>& body) {
  constexpr int64_t kPieces = 16;
  std::vector<std::vector<double>> parts(kPieces);
  OnThreads(kPieces,
            [&](int i) { parts[i] = body(count * i / kPieces, count * (i + 1) / kPieces); });
  std::vector<double> total(parts[0].size());
  for (const std::vector<double>& part : parts) {
    std::ranges::transform(total, part, total.begin(), std::plus());
  }
  return total;
}

Contender OnWeir(weir::Runtime& runtime, std::function<void()> work) {
  return {"weir_ms", std::move(work), [&runtime] { Must(runtime.TrimCache().Get()); }};
}

void Measure(benchmark::State& state, const std::vector<Contender>& contenders) {
  for (int warm_up = 0; warm_up < 2; ++warm_up) {
    for (const Contender& contender : contenders) Seconds(contender, /*is_traced=*/false);
  }
  std::vector<std::vector<double>> times(contenders.size());
  for ([[maybe_unused]] auto iteration : state) {
    for (size_t i = 0; i < contenders.size(); ++i)
      times[i].push_back(Seconds(contenders[i], i == 0));
    state.SetIterationTime(times[0].back());
  }
  for (size_t i = 0; i < contenders.size(); ++i) {
    std::ranges::sort(times[i]);
    state.counters[contenders[i].counter] = times[i][times[i].size() / 2] * 1e3;
  }
}

}  // namespace bench
