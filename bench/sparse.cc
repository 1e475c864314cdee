// Conjugate gradients on a grid's Laplacian, and (S * U V') V beside direct calls to cuSPARSE.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusparse.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "bench/cuda_calls.h"
#include "bench/harness.h"
#include "examples/conjugate_gradients.h"

namespace bench {
namespace {

using weir::HostMatrix;
using weir::Matrix;

HostMatrix GridLaplacian(int64_t side) {
  std::vector<int64_t> offsets = {0};
  std::vector<int64_t> columns;
  std::vector<double> values;
  for (int64_t i = 0; i < side * side; ++i) {
    for (const int64_t j :
         {i - side, i % side > 0 ? i - 1 : -1, i, i % side < side - 1 ? i + 1 : -1, i + side}) {
      if (j < 0 || j >= side * side) continue;
      columns.push_back(j);
      values.push_back(i == j ? 4 : -1);
    }
    offsets.push_back(std::ssize(columns));
  }
  return HostMatrix::Csr(side * side, side * side, std::move(offsets), std::move(columns),
                         std::move(values));
}

std::vector<double> SolveOnHost(const HostMatrix& a, const HostMatrix& b, int steps) {
  std::vector<double> r(b.values<double>().begin(), b.values<double>().end());
  std::vector<double> p = r;
  std::vector<double> x(r.size());
  std::vector<double> image(r.size());
  const double* const values = a.values<double>().data();
  const auto sum = [&](auto term) {
    return ParallelSum(std::ssize(r), [&](int64_t begin, int64_t end) {
      double total = 0;
      for (int64_t i = begin; i < end; ++i) total += term(i);
      return std::vector{total};
    })[0];
  };
  double squares = sum([&](int64_t i) { return r[i] * r[i]; });
  for (int step = 0; step < steps; ++step) {
    const double length = squares / sum([&](int64_t i) {
                            image[i] = 0;
                            for (int64_t e = a.offset(i), end = a.offset(i + 1); e < end; ++e)
                              image[i] += values[e] * p[a.column(e)];
                            return image[i] * p[i];
                          });
    const double next = sum([&](int64_t i) {
      x[i] += length * p[i];
      r[i] -= length * image[i];
      return r[i] * r[i];
    });
    sum([&](int64_t i) { return p[i] = r[i] + next / squares * p[i]; });
    squares = next;
  }
  return x;
}

void SparseCg(benchmark::State& state) {
  constexpr int kSteps = 100;
  const auto runtime = CudaRuntime();
  const HostMatrix host_a = GridLaplacian(2000);
  const HostMatrix host_b = Random(host_a.rows(), 1, weir::DType::kDouble, 1);
  const Matrix a = Resident(*runtime, FromHost(host_a));
  const Matrix b = Resident(*runtime, FromHost(host_b));
  Matrix x;
  Measure(state, {{"weir_ms",
                   [&] {
                     examples::ConjugateGradients solver(b);
                     for (int i = 0; i < kSteps; ++i) solver.Step(a);
                     x = Resident(*runtime, solver.x);
                   },
                   [&] {
                     x = {};
                     Must(runtime->TrimCache().Get());
                   }}});
  const HostMatrix answer = Must(runtime->Submit(x).Get());
  const std::vector<double> expected = SolveOnHost(host_a, host_b, kSteps);
  for (size_t i = 0; i < expected.size(); ++i)
    CheckNear(answer.values<double>()[i], expected[i], 1e-8);
}

constexpr int64_t kSide = 1 << 20;
constexpr int64_t kPerRow = 32;
constexpr int64_t kRank = 64;

// One entry in each 32nd of every row.
HostMatrix ScatteredEntries() {
  std::mt19937_64 random(1);
  std::vector<int64_t> offsets(kSide + 1);
  for (int64_t row = 0; row <= kSide; ++row) offsets[row] = row * kPerRow;
  std::vector<int64_t> columns(kSide * kPerRow);
  constexpr int64_t kStretch = kSide / kPerRow;
  for (int64_t i = 0; i < std::ssize(columns); ++i)
    columns[i] = i % kPerRow * kStretch + static_cast<int64_t>(random() % kStretch);
  const HostMatrix values = Random(kSide, kPerRow, weir::DType::kFloat, 1);
  return HostMatrix::Csr(kSide, kSide, std::move(offsets), std::move(columns),
                         std::vector(values.values<float>().begin(), values.values<float>().end()));
}

// SDDMM, a scaling and SpMM, with every descriptor, buffer and preprocessing step made beforehand.
class DirectOuter {
 public:
  DirectOuter(const weir::View& s, const weir::View& u, const weir::View& v)
      : s_values_(static_cast<float*>(s.csr().values)),
        sampled_(Allocate(s.entries * sizeof(float))),
        out_(Allocate(u.bytes())) {
    Check(cusparseCreate(&sparse_));
    Check(cublasCreate(&blas_));
    Check(cudaMemset(sampled_, 0, s.entries * sizeof(float)));
    for (cusparseSpMatDescr_t* pattern : {&written_, &read_}) {
      Check(cusparseCreateCsr(pattern, kSide, kSide, s.entries, s.csr().offsets, s.csr().columns,
                              sampled_, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                              CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    }
    for (const auto& [matrix, data] : {std::pair{&u_, u.data}, {&v_, v.data}, {&result_, out_}}) {
      Check(cusparseCreateDnMat(matrix, kSide, kRank, kRank, data, CUDA_R_32F, CUSPARSE_ORDER_ROW));
    }
    size_t bytes = 0;
    Check(Sample(cusparseSDDMM_bufferSize, &bytes));
    sample_buffer_ = Allocate(bytes);
    Check(Sample(cusparseSDDMM_preprocess, sample_buffer_));
    Check(Multiply(cusparseSpMM_bufferSize, &bytes));
    multiply_buffer_ = Allocate(bytes);
    Check(Multiply(cusparseSpMM_preprocess, multiply_buffer_));
  }

  void Run() const {
    constexpr int kEntries = kSide * kPerRow;
    auto* const sampled = static_cast<float*>(sampled_);
    Check(Sample(cusparseSDDMM, sample_buffer_));
    Check(cublasSdgmm(blas_, CUBLAS_SIDE_LEFT, kEntries, 1, sampled, kEntries, s_values_, 1,
                      sampled, kEntries));
    Check(Multiply(cusparseSpMM, multiply_buffer_));
    Check(cudaStreamSynchronize(nullptr));
  }

  std::vector<float> Result() const {
    std::vector<float> cells(kSide * kRank);
    Check(cudaMemcpy(cells.data(), out_, cells.size() * sizeof(float), cudaMemcpyDefault));
    return cells;
  }

 private:
  static constexpr float kOne = 1;
  static constexpr float kZero = 0;
  static constexpr cusparseOperation_t kAsIs = CUSPARSE_OPERATION_NON_TRANSPOSE;

  // It lasts until the process ends, as the handles do.
  static void* Allocate(size_t bytes) {
    void* data = nullptr;
    Check(cudaMalloc(&data, bytes));
    return data;
  }

  cusparseStatus_t Sample(auto call, auto last) const {
    return call(sparse_, kAsIs, CUSPARSE_OPERATION_TRANSPOSE, &kOne, u_, v_, &kZero, written_,
                CUDA_R_32F, CUSPARSE_SDDMM_ALG_DEFAULT, last);
  }

  cusparseStatus_t Multiply(auto call, auto last) const {
    return call(sparse_, kAsIs, kAsIs, &kOne, read_, v_, &kZero, result_, CUDA_R_32F,
                CUSPARSE_SPMM_CSR_ALG2, last);
  }

  const float* const s_values_;
  void* const sampled_;
  void* const out_;
  void* sample_buffer_ = nullptr;
  void* multiply_buffer_ = nullptr;
  cusparseHandle_t sparse_ = nullptr;
  cublasHandle_t blas_ = nullptr;
  cusparseSpMatDescr_t written_ = nullptr, read_ = nullptr;
  cusparseDnMatDescr_t u_ = nullptr, v_ = nullptr, result_ = nullptr;
};

void SparseOuter(benchmark::State& state) {
  const auto runtime = CudaRuntime();
  const Matrix s = FromHost(ScatteredEntries());
  const Matrix u = FromHost(Random(kSide, kRank, weir::DType::kFloat, 2));
  const Matrix v = FromHost(Random(kSide, kRank, weir::DType::kFloat, 3));
  const weir::DeviceLease lease = Must(runtime->Pin({s, u, v}).Get());
  const DirectOuter direct(lease.reads()[0], lease.reads()[1], lease.reads()[2]);
  const auto formula = [&] { return MatMul(s * MatMul(u, Transpose(v)), v); };
  Measure(state, {OnWeir(*runtime,
                         [&] {
                           const Matrix result = formula();
                           Resident(*runtime, result);
                         }),
                  {"reference_ms", [&] { direct.Run(); }}});
  const HostMatrix answer = Must(runtime->Submit(formula()).Get());
  const std::vector<float> expected = direct.Result();
  for (size_t i = 0; i < expected.size(); ++i)
    CheckNear(answer.values<float>()[i], expected[i], 1e-4);
}

const bool kRegistered =
    Register("sparse_cg", 9, SparseCg) && Register("sparse_outer", 15, SparseOuter);

}  // namespace
}  // namespace bench
