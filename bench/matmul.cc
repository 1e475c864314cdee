// An 8192 x 8192 x 8192 product, beside the same call made directly to cuBLAS.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "bench/cuda_calls.h"
#include "bench/harness.h"

namespace bench {
namespace {

constexpr int kSide = 8192;

template <typename T, auto kGemm>
void MatMul(benchmark::State& state) {
  const auto runtime = CudaRuntime();
  const weir::HostMatrix host_a = Random(kSide, kSide, weir::kDTypeOf<T>, 1);
  const weir::HostMatrix host_b = Random(kSide, kSide, weir::kDTypeOf<T>, 2);
  const weir::Matrix a = Resident(*runtime, FromHost(host_a));
  const weir::Matrix b = Resident(*runtime, FromHost(host_b));

  const std::shared_ptr<T> raw_a = OnDevice<T>(host_a.values<T>());
  const std::shared_ptr<T> raw_b = OnDevice<T>(host_b.values<T>());
  const std::shared_ptr<T> raw_c = OnDevice<T>(host_b.values<T>());
  cublasHandle_t created = nullptr;
  Check(cublasCreate(&created));
  const std::shared_ptr<cublasContext> handle(created, cublasDestroy);
  const auto direct = [&] {
    const T one = 1;
    const T zero = 0;
    Check(kGemm(handle.get(), CUBLAS_OP_N, CUBLAS_OP_N, kSide, kSide, kSide, &one, raw_b.get(),
                kSide, raw_a.get(), kSide, &zero, raw_c.get(), kSide));
    Check(cudaStreamSynchronize(nullptr));
  };
  Measure(state, {OnWeir(*runtime, [&] { Resident(*runtime, weir::MatMul(a, b)); }),
                  {"reference_ms", direct}});

  const weir::HostMatrix product = Must(runtime->Submit(weir::MatMul(a, b)).Get());
  for (int64_t row = 0; row < kSide; row += 37) {
    const int64_t col = row * 101 % kSide;
    double expected = 0;
    for (int64_t k = 0; k < kSide; ++k) expected += host_a.at(row, k) * host_b.at(k, col);
    CheckNear(product.at(row, col), expected, sizeof(T) == 4 ? 2e-4 : 1e-11);
  }
}

const bool kRegistered = Register("matmul/float", 21, MatMul<float, cublasSgemm>) &&
                         Register("matmul/double", 21, MatMul<double, cublasDgemm>);

}  // namespace
}  // namespace bench
