// What the benchmarks share: a runtime, random data and timing.

#ifndef WEIR_BENCH_HARNESS_H_
#define WEIR_BENCH_HARNESS_H_

#include <benchmark/benchmark.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "weir/weir.h"

namespace bench {

// A benchmark that fails or gets a wrong answer throws, and is reported without a time.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}
void CheckNear(double actual, double expected, double tolerance);

// Returns a value, so that it can initialise a global.
bool Register(const std::string& name, int repetitions,
              const std::function<void(benchmark::State&)>& body);

// On the first GPU.
std::unique_ptr<weir::Runtime> CudaRuntime(weir::RuntimeOptions options = {});

// Uniform in [-0.5, 0.5).
weir::HostMatrix Random(int64_t rows, int64_t cols, weir::DType dtype, uint64_t seed);

// A row times a matrix of floats, on the host.
std::vector<double> Times(const std::vector<double>& row, const weir::HostMatrix& w);

// Computes `matrix`, leaves it on the device, and waits.
weir::Matrix Resident(weir::Runtime& runtime, const weir::Matrix& matrix);

// Calls `body(i)` for each i below `count`, each on a thread of its own unless there is only one.
void OnThreads(int count, const std::function<void(int)>& body);

// Calls `body(begin, end)` on every core, for pieces of [0, count), and adds up what it returns.
std::vector<double> ParallelSum(int64_t count,
                                const std::function<std::vector<double>(int64_t, int64_t)>& body);

struct Contender {
  std::string counter;  // Gets the median, in milliseconds.
  std::function<void()> work;
  std::function<void()> before;  // Not timed.
};

// `work`, starting from an empty reuse cache each time.
Contender OnWeir(weir::Runtime& runtime, std::function<void()> work);

// Warms each contender up, then times them by the wall clock, taking turns so that all see the same
// clocks and temperature. The first is the benchmark's own time, and has the NVTX range "timed".
void Measure(benchmark::State& state, const std::vector<Contender>& contenders);

}  // namespace bench

#endif  // WEIR_BENCH_HARNESS_H_
