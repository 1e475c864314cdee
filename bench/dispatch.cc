// 32,000 tiny custom tasks, beside a loop that only launches as many kernels on one stream.

#include <algorithm>
#include <numeric>

#include "bench/by_hand.h"
#include "bench/cuda_calls.h"
#include "bench/harness.h"

namespace bench {
namespace {

using weir::Matrix;

constexpr int kTasks = 32000;

weir::Task TinyTask(bool capturable) {
  return {{.name = "Tiny", .pure = true, .capturable = capturable},
          [](const weir::TaskContext& task) {
            const auto input = [&](size_t i) {
              return task.inputs[i % task.inputs.size()].as<double>();
            };
            LaunchTiny(task.stream, input(0), input(1), input(2), task.outputs[0].as<double>());
            return absl::OkStatus();
          }};
}

// Each task of a row reads its neighbours in the row before, or with a width of 1 just that task.
// The inputs are new every time, so nothing can come from the reuse cache.
void RunGraph(weir::Runtime& runtime, const weir::Task& task, int width, int depth) {
  std::vector<Matrix> row(width);
  for (int i = 0; i < width; ++i) {
    row[i] =
        weir::FromHost(weir::HostMatrix::Dense(1, kTinyCells, std::vector<double>(kTinyCells, i)));
  }
  std::vector<Matrix> next(width);
  for (int step = 0; step < depth; ++step) {
    for (int i = 0; i < width; ++i) {
      next[i] = width == 1
                    ? task.Apply(row, row[0].shape())
                    : task.Apply({row[(i + width - 1) % width], row[i], row[(i + 1) % width]},
                                 row[0].shape());
    }
    row.swap(next);
  }
  const weir::HostMatrix last = Must(runtime.Submit(RBind(row)).Get());
  // Averaging keeps the mean, and each row adds 1.
  const auto cells = last.values<double>();
  CheckNear(std::reduce(cells.begin(), cells.end()) / (width * kTinyCells),
            (width - 1) / 2.0 + depth, 1e-6);
}

void Dispatch(benchmark::State& state, int threads, int width) {
  const auto runtime = CudaRuntime();
  const auto run = [&](const weir::Task& task) {
    OnThreads(threads, [&](int) { RunGraph(*runtime, task, width, kTasks / threads / width); });
  };
  const weir::Task recurring = TinyTask(/*capturable=*/true);
  const weir::Task plain = TinyTask(/*capturable=*/false);
  for (int i = 0; i < 3; ++i) run(recurring);

  const CudaStream stream = NewStream();
  const auto cells = DeviceArray<double>(kTinyCells);
  const auto launch = [&] {
    for (int i = 0; i < kTasks; ++i)
      LaunchTiny(stream.get(), cells.get(), cells.get(), cells.get(), cells.get());
    Check(cudaStreamSynchronize(stream.get()));
  };
  Contender uncaptured = OnWeir(*runtime, [&] { run(plain); });
  uncaptured.counter = "uncaptured_ms";
  Measure(state, {OnWeir(*runtime, [&] { run(recurring); }), {"reference_ms", launch}, uncaptured});
}

const bool kRegistered =
    Register("dispatch_chain", 5, [](auto& state) { Dispatch(state, 1, 1); }) &&
    Register("dispatch_stencil", 5, [](auto& state) { Dispatch(state, 1, 16); }) &&
    Register("dispatch_threads", 5, [](auto& state) { Dispatch(state, 16, 1); });

}  // namespace
}  // namespace bench
