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

void Dispatch(benchmark::State& state, int threads, int width, bool capturable) {
  const auto runtime = CudaRuntime();
  const weir::Task task = TinyTask(capturable);
  const auto run = [&] {
    OnThreads(threads, [&](int) { RunGraph(*runtime, task, width, kTasks / threads / width); });
  };
  for (int i = 0; i < 3; ++i) run();

  const CudaStream stream = NewStream();
  const auto cells = DeviceArray<double>(kTinyCells);
  const auto launch = [&] {
    for (int i = 0; i < kTasks; ++i)
      LaunchTiny(stream.get(), cells.get(), cells.get(), cells.get(), cells.get());
    Check(cudaStreamSynchronize(stream.get()));
  };
  Measure(state, {OnWeir(*runtime, run), {"reference_ms", launch}});
}

// One small step, from the call to its being ready.
void SmallSum(benchmark::State& state) {
  const auto runtime = CudaRuntime();
  const weir::HostMatrix cells = Random(100, 100, weir::DType::kFloat, 1);
  const Matrix x = Resident(*runtime, weir::FromHost(cells));
  Matrix sum;
  Measure(state, {{"weir_ms",
                   [&] {
                     for (int i = 0; i < 1000; ++i) {
                       sum = runtime->Materialize(Sum(x), {.reuse = false});
                       Must(runtime->Ready(sum).Get());
                     }
                   }},
                  {"sent_ms", [&] {
                     for (int i = 0; i < 1000; ++i)
                       Must(runtime->GetScalar(Sum(x), {.reuse = false}));
                   }}});
  CheckNear(Must(runtime->GetScalar(sum)),
            std::reduce(cells.values<float>().begin(), cells.values<float>().end(), 0.0), 1e-3);
}

const bool kRegistered = [] {
  for (const auto& [name, threads, width] :
       {std::tuple("chain", 1, 1), {"stencil", 1, 16}, {"threads", 16, 1}}) {
    for (const bool capturable : {true, false}) {
      Register(std::string(capturable ? "dispatch_" : "dispatch_live/") + name, 5,
               [=](auto& state) { Dispatch(state, threads, width, capturable); });
    }
  }
  return Register("small_sum", 9, SmallSum);
}();

}  // namespace
}  // namespace bench
