// Work that is larger than the device budget.

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstring>

#include "bench/formulas.h"
#include "bench/harness.h"

namespace bench {
namespace {

using weir::DType;
using weir::HostMatrix;
using weir::Matrix;

constexpr size_t kGiB = size_t{1} << 30;
constexpr weir::Shape kBlock = {131072, 256, DType::kDouble};  // 256 MiB.

double GiB(size_t bytes) { return static_cast<double>(bytes) / kGiB; }

std::vector<double> GradientOnHost(const std::vector<HostMatrix>& blocks, const HostMatrix& signs,
                                   const std::vector<double>& beta) {
  return ParallelSum(std::ssize(blocks) * kBlock.rows, [&](int64_t begin, int64_t end) {
    std::vector<double> sums(kBlock.cols);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = i % kBlock.rows;
      const double* x = &blocks[i / kBlock.rows].values<double>()[row * kBlock.cols];
      double product = 0;
      for (int64_t col = 0; col < kBlock.cols; ++col) product += x[col] * beta[col];
      const double error = 1 / (1 + std::exp(-product)) - (signs.at(row, 0) > 0 ? 1 : 0);
      for (int64_t col = 0; col < kBlock.cols; ++col) sums[col] += error * x[col];
    }
    return sums;
  });
}

// Ten passes of the logistic gradient over 24 pinned blocks, with room for 16.
void OutOfCore(benchmark::State& state) {
  constexpr int kBlocks = 24;
  constexpr int kPasses = 10;
  constexpr size_t kBudget = 17 * kGiB / 4;
  const auto runtime = CudaRuntime({.device_memory = kBudget});
  std::vector<HostMatrix> host;
  std::vector<Matrix> blocks;
  for (int i = 0; i < kBlocks; ++i) {
    const HostMatrix cells = Random(kBlock.rows, kBlock.cols, DType::kDouble, i);
    host.push_back(Must(runtime->MakePinned(kBlock, [&](const weir::View& view) {
      std::memcpy(view.data, cells.cells().get(), view.bytes());
    })));
    blocks.push_back(FromHost(host.back()));
  }
  const HostMatrix signs = Random(kBlock.rows, 1, DType::kDouble, 99);
  const Matrix labels = Resident(*runtime, FromHost(signs) > 0);

  HostMatrix trained;
  size_t uploaded_before = 0;
  const auto train = [&] {
    trained = HostMatrix::Dense(kBlock.cols, 1, std::vector<double>(kBlock.cols));
    for (int pass = 0; pass < kPasses; ++pass) {
      const Matrix beta = FromHost(trained);
      Matrix total = weir::Fill(kBlock.cols, 1, 0);
      for (const Matrix& x : blocks)
        total = total + LogregGradient({.x = x, .labels = labels, .v = beta});
      trained = Must(runtime->Submit(beta - 1e-7 * total).Get());
    }
  };
  Measure(state, {{"weir_ms", train, [&] { uploaded_before = runtime->stats().uploaded_bytes; }}});

  // The labels leave room for 16 blocks. Each pass must load the rest, and LRU misses on all 24.
  const size_t fitting = (kBudget - labels.shape().bytes()) / kBlock.bytes();
  state.counters["uploaded_gib"] = GiB(runtime->stats().uploaded_bytes - uploaded_before);
  state.counters["optimum_gib"] = GiB(kPasses * (kBlocks - fitting) * kBlock.bytes());
  state.counters["lru_gib"] = GiB(kPasses * kBlocks * kBlock.bytes());

  std::vector<double> beta(kBlock.cols);
  for (int pass = 0; pass < kPasses; ++pass) {
    const std::vector<double> gradient = GradientOnHost(host, signs, beta);
    for (int64_t col = 0; col < kBlock.cols; ++col) beta[col] -= 1e-7 * gradient[col];
  }
  for (int64_t col = 0; col < kBlock.cols; ++col) CheckNear(trained.at(col, 0), beta[col], 1e-13);
}

template <typename Allocate>
std::shared_ptr<void> Raw(Allocate allocate, cudaError_t (*release)(void*)) {
  void* data = nullptr;
  if (allocate(&data, kBlock.bytes()) != cudaSuccess) throw std::runtime_error("out of memory");
  return {data, release};
}

// 12 GiB of held results under a budget of 4, beside a download of the 8 that have to leave. The
// warm-up runs pin the host cache.
void Spill(benchmark::State& state) {
  constexpr int kResults = 48;
  constexpr int kLeaving = 32;
  const auto runtime = CudaRuntime({.device_memory = 4 * kGiB, .host_memory = 12 * kGiB});
  std::vector<Matrix> held;
  const auto produce = [&] {
    std::vector<weir::Future<void>> ready;
    for (uint64_t i = 0; i < kResults; ++i) {
      held.push_back(
          runtime->Materialize(weir::RandomUniform(kBlock.rows, kBlock.cols, {.seed = i})));
      ready.push_back(runtime->Ready(held.back()));
    }
    Must(WhenAll(std::move(ready)).Get());
  };
  const auto clear = [&] {
    held.clear();
    do {
      Must(runtime->TrimCache().Get());
    } while (runtime->stats().host_bytes > 0);
  };
  const auto device =
      Raw([](void** data, size_t bytes) { return cudaMalloc(data, bytes); }, cudaFree);
  const auto pinned =
      Raw([](void** data, size_t bytes) { return cudaMallocHost(data, bytes); }, cudaFreeHost);
  const auto download = [&] {
    for (int i = 0; i < kLeaving; ++i) {
      cudaMemcpyAsync(pinned.get(), device.get(), kBlock.bytes(), cudaMemcpyDeviceToHost);
    }
    if (cudaStreamSynchronize(nullptr) != cudaSuccess)
      throw std::runtime_error("the download failed");
  };
  Measure(state, {{"weir_ms", produce, clear}, {"reference_ms", download, clear}});

  produce();
  const auto fresh = CudaRuntime();
  for (uint64_t i = 0; i < kResults; ++i) {
    const Matrix again = weir::RandomUniform(kBlock.rows, kBlock.cols, {.seed = i});
    CheckNear(Must(runtime->GetScalar(Sum(held[i]))), Must(fresh->GetScalar(Sum(again))), 1e-4);
  }
}

// Live blocks that fill their budget, so that new steps have to choose and evict some. A replayed
// request would take no block.
class FullDevice {
 public:
  explicit FullDevice(size_t blocks)
      : runtime_(CudaRuntime({.device_memory = blocks * 256, .reuse = false, .replay = false})) {
    const auto count = static_cast<int>(blocks + blocks / 4);
    for (int i = 0; i < count; ++i) {
      inputs_.push_back(
          runtime_->Materialize(FromHost(HostMatrix::Dense<double>(1, 1, {1.0 * i}))));
    }
  }

  // Each step reads a new input, which takes the place of the oldest handle.
  void RunSteps(int count) {
    std::vector<weir::Future<HostMatrix>> sums;
    sums.reserve(count);
    for (int i = 0; i < count; ++i) {
      const Matrix input = FromHost(HostMatrix::Dense<double>(1, 1, {1.0 * i}));
      sums.push_back(runtime_->Submit(input + 1));
      inputs_[next_++ % inputs_.size()] = input;
    }
    for (int i = 0; i < count; ++i) CheckNear(Must(std::move(sums[i]).Get()).at(0, 0), i + 1, 0);
  }

 private:
  std::unique_ptr<weir::Runtime> runtime_;
  std::vector<Matrix> inputs_;
  size_t next_ = 0;
};

// 10,000 steps among 100,000 live blocks, beside the same among 1,000.
void Bookkeeping(benchmark::State& state) {
  FullDevice many(100000);
  FullDevice few(1000);
  Measure(state, {{"weir_ms", [&] { many.RunSteps(10000); }},
                  {"reference_ms", [&] { few.RunSteps(10000); }}});
}

const bool kRegistered = Register("out_of_core", 5, OutOfCore) && Register("spill", 5, Spill) &&
                         Register("bookkeeping", 5, Bookkeeping);

}  // namespace
}  // namespace bench
