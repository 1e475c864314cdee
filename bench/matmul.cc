// Dense products, each beside the same call made directly to cuBLAS.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "bench/cuda_calls.h"
#include "bench/harness.h"

namespace bench {
namespace {

struct Sides {
  int rows, cols, terms;
};

template <typename T>
constexpr cudaDataType kCudaType = std::same_as<T, double>       ? CUDA_R_64F
                                   : std::same_as<T, float>      ? CUDA_R_32F
                                   : std::same_as<T, weir::Half> ? CUDA_R_16F
                                                                 : CUDA_R_16BF;

// The size of the errors in some of the cells of a b, over the size of those cells.
template <typename T>
double ErrorOf(std::span<const T> product, const weir::HostMatrix& a, const weir::HostMatrix& b) {
  double errors = 0;
  double sizes = 0;
  for (int64_t sample = 0; sample < 300; ++sample) {
    const int64_t row = sample * 7919 % a.rows();
    const int64_t col = sample * 104729 % b.cols();
    double expected = 0;
    for (int64_t k = 0; k < a.cols(); ++k) expected += a.at(row, k) * b.at(k, col);
    errors += std::pow(product[row * b.cols() + col] - expected, 2);
    sizes += expected * expected;
  }
  return std::sqrt(errors / sizes);
}

template <typename T>
void MatMul(benchmark::State& state, Sides sides) {
  const auto [rows, cols, terms] = sides;
  const auto runtime = CudaRuntime();
  const auto draw = [&](int64_t height, int64_t width, uint64_t seed) {
    const weir::Matrix cells =
        weir::RandomUniform(height, width, {seed, weir::DType::kDouble, -0.5, 0.5});
    return Must(runtime->Submit(Cast(cells, weir::kDTypeOf<T>)).Get());
  };
  const weir::HostMatrix host_a = draw(rows, terms, 1);
  const weir::HostMatrix host_b = draw(terms, cols, 2);
  const weir::Matrix a = Resident(*runtime, FromHost(host_a));
  const weir::Matrix b = Resident(*runtime, FromHost(host_b));

  std::vector<T> theirs(static_cast<size_t>(rows) * cols);
  const std::shared_ptr<T> raw_a = OnDevice<T>(host_a.values<T>());
  const std::shared_ptr<T> raw_b = OnDevice<T>(host_b.values<T>());
  const std::shared_ptr<T> raw_c = DeviceArray<T>(theirs.size());
  cublasHandle_t created = nullptr;
  Check(cublasCreate(&created));
  const std::shared_ptr<cublasContext> handle(created, cublasDestroy);
  const auto direct = [&] {
    constexpr bool kIsDouble = std::same_as<T, double>;
    const std::conditional_t<kIsDouble, double, float> one = 1, zero = 0;
    Check(cublasGemmEx(handle.get(), CUBLAS_OP_N, CUBLAS_OP_N, cols, rows, terms, &one, raw_b.get(),
                       kCudaType<T>, cols, raw_a.get(), kCudaType<T>, terms, &zero, raw_c.get(),
                       kCudaType<T>, cols, kIsDouble ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                       CUBLAS_GEMM_DEFAULT));
    Check(cudaStreamSynchronize(nullptr));
  };
  Measure(state, {OnWeir(*runtime, [&] { Resident(*runtime, weir::MatMul(a, b)); }),
                  {"reference_ms", direct}});

  Check(cudaMemcpy(theirs.data(), raw_c.get(), theirs.size() * sizeof(T), cudaMemcpyDeviceToHost));
  const weir::HostMatrix ours = Must(runtime->Submit(weir::MatMul(a, b)).Get());
  const double error = state.counters["error"] = ErrorOf<T>(ours.values<T>(), host_a, host_b);
  const double their_error = state.counters["reference_error"] = ErrorOf<T>(theirs, host_a, host_b);
  // In the other types both sides round alike, and either may be ahead by chance. For a few rows
  // of floats, cuBLAS can have the smaller error.
  if constexpr (std::same_as<T, float>) {
    CheckNear(error, 0, rows < 64 ? 8 * std::numeric_limits<float>::epsilon() : their_error);
  } else {
    CheckNear(error, 0, 1.25 * their_error);
  }
}

template <typename T>
bool RegisterProduct(const std::string& name, Sides sides = {8192, 8192, 8192}) {
  return Register(name, 21, [sides](benchmark::State& state) { MatMul<T>(state, sides); });
}

const bool kRegistered = [] {
  for (const Sides sides : {Sides{3000, 3000, 3000},
                            {4097, 4099, 4095},
                            {16384, 3072, 768},
                            {256, 1000000, 384},
                            {1000000, 128, 128},
                            {16, 16384, 16384}}) {
    const std::string size = absl::StrCat(sides.rows, "x", sides.cols, "x", sides.terms);
    RegisterProduct<weir::Half>("matmul_shapes/half_" + size, sides);
    RegisterProduct<float>("matmul_shapes/float_" + size, sides);
  }
  return RegisterProduct<double>("matmul/double") && RegisterProduct<float>("matmul_float") &&
         RegisterProduct<weir::Half>("matmul_half/half") &&
         RegisterProduct<weir::BFloat16>("matmul_half/bfloat16");
}();

}  // namespace
}  // namespace bench
