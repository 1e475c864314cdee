// Several devices in one process: every card or, where there is one, two logical devices on it.

#include <atomic>

#include "bench/harness.h"

namespace bench {
namespace {

using weir::Matrix;

std::unique_ptr<weir::Runtime> OnSeveral(weir::RuntimeOptions options = {}) {
  options.device = weir::DeviceKind::kCuda;
  options.logical_devices = Must(weir::Runtime::Create(options))->devices().size() == 1 ? 2 : 1;
  return Must(weir::Runtime::Create(options));
}

// 16 clients multiply fresh rows by shared weights, beside the same on one device.
void Scaling(benchmark::State& state, int64_t side, int64_t requests) {
  const auto serve = [&](weir::Runtime& runtime, const Matrix& weights) {
    std::atomic<int64_t> next = 0;
    OnThreads(16, [&](int) {
      for (int64_t i = next++; i < requests; i = next++) {
        const auto cell = static_cast<float>(i % 8);
        const Matrix row = FromHost(weir::HostMatrix::Dense(1, side, std::vector(side, cell)));
        CheckNear(Must(runtime.GetScalar(Max(MatMul(weights + row, weights)))), (1.0 + cell) * side,
                  0);
      }
    });
  };
  const auto several = OnSeveral();
  const auto one = CudaRuntime();
  const Matrix ones = weir::Fill(side, side, 1, weir::DType::kFloat);
  const Matrix on_several = Resident(*several, ones);
  const Matrix on_one = Resident(*one, ones);
  Measure(state, {OnWeir(*several, [&] { serve(*several, on_several); }),
                  {"reference_ms", [&] { serve(*one, on_one); }}});
  state.counters["first_device_percent"] =
      100.0 * several->device_stats()[0].steps / several->stats().steps;
}

// Sums 256 MiB that another device holds, beside the same copy through the host.
void Crossing(benchmark::State& state) {
  const auto direct = OnSeveral();
  const auto staged = OnSeveral({.peer_copies = false});
  const auto contender = [](const char* counter, weir::Runtime& runtime) {
    const Matrix held = Resident(runtime, weir::Fill(1 << 12, 1 << 13, 1));
    Contender crossing = OnWeir(runtime, [&runtime, held] {
      CheckNear(Must(runtime.GetScalar(Sum(held), {.device = 1})), 1 << 25, 0);
    });
    crossing.counter = counter;
    return crossing;
  };
  Measure(state, {contender("weir_ms", *direct), contender("reference_ms", *staged)});
}

const bool kRegistered =
    Register("scaling/large", 5, [](benchmark::State& state) { Scaling(state, 2048, 500); }) &&
    Register("scaling/small", 5, [](benchmark::State& state) { Scaling(state, 64, 10000); }) &&
    Register("crossing", 5, Crossing);

}  // namespace
}  // namespace bench
