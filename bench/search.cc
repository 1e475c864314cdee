// Exact search by inner product, and selection by itself.

#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/str_cat.h"
#include "bench/harness.h"

namespace bench {
namespace {

using weir::Axis;
using weir::DType;
using weir::Matrix;

Matrix Normal(weir::Runtime& runtime, int64_t rows, int64_t cols, DType dtype, uint64_t seed) {
  return Resident(runtime, weir::RandomNormal(rows, cols, {seed, dtype}));
}

// `exact` is the last row's scores, as a column. Each answer must have the score that it claims,
// and no more rows may beat it than come before it.
void CheckLastRow(weir::Runtime& runtime, const weir::TopKResult& best, const Matrix& exact,
                  double tolerance) {
  const weir::Range last = {best.values.rows() - 1, best.values.rows()};
  const weir::HostMatrix values = Must(runtime.Submit(Slice(best.values, last)).Get());
  const weir::HostMatrix indices = Must(runtime.Submit(Slice(best.indices, last)).Get());
  const weir::HostMatrix all = Must(runtime.Submit(Cast(exact, DType::kDouble)).Get());
  std::vector<double> ranked(values.cols());
  std::ranges::partial_sort_copy(all.values<double>(), ranked, std::greater());
  for (int64_t rank = 0; rank < values.cols(); ++rank) {
    CheckNear(values.at(0, rank), all.at(indices.values<int64_t>()[rank], 0), tolerance);
    CheckNear(values.at(0, rank), ranked[rank], tolerance);
  }
}

void MeasureBest(benchmark::State& state, weir::Runtime& runtime,
                 const std::function<weir::TopKResult()>& build) {
  Measure(state, {OnWeir(runtime, [&] {
            const auto [values, indices] = build();
            Must(runtime.Ready(runtime.Materialize({values, indices})[1]).Get());
          })});
}

void TopK(benchmark::State& state, int64_t rows, int64_t cols, int64_t k) {
  const auto runtime = CudaRuntime();
  const Matrix x = Normal(*runtime, rows, cols, DType::kFloat, 1);
  const auto build = [&] { return weir::TopK(x, k, Axis::kEachRow); };
  MeasureBest(state, *runtime, build);
  CheckLastRow(*runtime, build(), Transpose(Slice(x, {rows - 1, rows})), 0);
}

struct Workload {
  int64_t rows, width, queries;
  DType dtype = DType::kHalf;
  int64_t k = 10;
  int passing = 0;  // Rows in a thousand, if there is a filter.
};

void Search(benchmark::State& state, const Workload& work) {
  const auto runtime = CudaRuntime();
  const Matrix corpus = Normal(*runtime, work.rows, work.width, work.dtype, 1);
  const Matrix queries = Normal(*runtime, work.queries, work.width, work.dtype, 2);
  const Matrix attribute = Resident(
      *runtime, Cast(weir::RandomUniform(work.rows, 1, {.seed = 3, .high = 1000}), DType::kInt32));
  constexpr double kNever = -std::numeric_limits<double>::infinity();
  const auto build = [&] {
    Matrix scores = MatMul(queries, Transpose(corpus));
    if (work.passing > 0) scores = Where(Transpose(attribute) < work.passing, scores, kNever);
    return weir::TopK(scores, work.k, Axis::kEachRow);
  };
  MeasureBest(state, *runtime, build);

  const Matrix last = Slice(queries, {work.queries - 1, work.queries});
  Matrix exact = Sum(Cast(corpus, DType::kDouble) * Cast(last, DType::kDouble), Axis::kEachRow);
  if (work.passing > 0) exact = Where(attribute < work.passing, exact, kNever);
  CheckLastRow(*runtime, build(), exact, work.dtype == DType::kHalf ? 0.07 : 1e-4);
}

const bool kRegistered = [] {
  const auto top_k = [](const std::string& name, int64_t rows, int64_t cols, int64_t k) {
    Register(name, 31, [=](benchmark::State& state) { TopK(state, rows, cols, k); });
  };
  top_k("top_k", 64, 1000000, 10);
  for (const auto [rows, cols, k] : {std::array<int64_t, 3>{1, 50000000, 100},
                                     {16, 3000001, 10000},
                                     {1, 20000000, 1000000},
                                     {1024, 50257, 50},
                                     {100000, 1000, 10},
                                     {1000000, 64, 4}})
    top_k(absl::StrCat("top_k_", rows, "x", cols, "_", k), rows, cols, k);
  const std::pair<std::string, Workload> searches[] = {
      {"search_1", {1000000, 384, 1}},
      {"search_16", {1000000, 384, 16}},
      {"search_256", {1000000, 384, 256}},
      {"search_wide", {10000000, 128, 256}},
      {"search_float", {1000000, 384, 256, DType::kFloat}},
      {"search_filtered", {15500000, 128, 16, DType::kHalf, 2000, 110}},
      {"search_rare", {15500000, 128, 16, DType::kHalf, 2000, 2}}};
  for (const auto& [name, work] : searches)
    Register(name, 31, [work](benchmark::State& state) { Search(state, work); });
  return true;
}();

}  // namespace
}  // namespace bench
