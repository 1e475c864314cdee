// Exact search by inner product, and selection by itself.

#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/str_cat.h"
#include "bench/harness.h"
#include "examples/kmeans.h"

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
  // With kOwnFilters, each query wants other rows. With kSorted, the scores rise with the rows.
  enum : uint8_t { kPlain, kOwnFilters, kSorted } twist = kPlain;
};

void Search(benchmark::State& state, const Workload& work) {
  const auto runtime = CudaRuntime();
  Matrix corpus = Normal(*runtime, work.rows, work.width, work.dtype, 1);
  Matrix queries = Normal(*runtime, work.queries, work.width, work.dtype, 2);
  if (work.twist == Workload::kSorted) {
    const Matrix rising = weir::Sequence(work.rows, 0, 0.25 / static_cast<double>(work.rows));
    corpus = Resident(*runtime, corpus * 0 + Cast(rising, work.dtype));
    queries = Resident(*runtime, Abs(queries));
  }
  const Matrix attribute = Resident(
      *runtime, Cast(weir::RandomUniform(work.rows, 1, {.seed = 3, .high = 1000}), DType::kInt32));
  const Matrix lowest =
      Resident(*runtime, weir::Sequence(work.queries, 0, work.passing, DType::kInt32));
  const auto filtered = [&](const Matrix& scores, const Matrix& values, const Matrix& from) {
    if (work.passing == 0) return scores;
    return Where(work.twist == Workload::kOwnFilters
                     ? And(values >= from, values < from + work.passing)
                     : values < work.passing,
                 scores, -std::numeric_limits<double>::infinity());
  };
  const auto build = [&] {
    return weir::TopK(filtered(MatMul(queries, Transpose(corpus)), Transpose(attribute), lowest),
                      work.k, Axis::kEachRow);
  };
  MeasureBest(state, *runtime, build);

  const weir::Range last = {work.queries - 1, work.queries};
  const Matrix exact = Sum(
      Cast(corpus, DType::kDouble) * Cast(Slice(queries, last), DType::kDouble), Axis::kEachRow);
  CheckLastRow(*runtime, build(), filtered(exact, attribute, Slice(lowest, last)),
               work.dtype == DType::kHalf ? 0.07 : 1e-4);
}

// The assignment of k-means, for a million points.
void Nearest(benchmark::State& state, DType dtype, int64_t width, int64_t count) {
  constexpr int64_t kPoints = 1000000;
  const auto runtime = CudaRuntime();
  const Matrix points = Normal(*runtime, kPoints, width, dtype, 1);
  const Matrix centres = Normal(*runtime, count, width, dtype, 2);
  Measure(state,
          {OnWeir(*runtime, [&] { Resident(*runtime, examples::Nearest(points, centres)); })});

  const weir::Range last = {kPoints - 1, kPoints};
  const Matrix distances = SumOfSquares(
      Cast(centres, DType::kDouble) - Cast(Slice(points, last), DType::kDouble), Axis::kEachRow);
  const Matrix found = Slice(Resident(*runtime, examples::Nearest(points, centres)), last);
  CheckNear(Must(runtime->Submit(GatherRows(distances, found) / Min(distances)).Get()).at(0, 0), 1,
            dtype == DType::kHalf ? 5e-3 : 1e-5);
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
  constexpr DType kHalf = DType::kHalf;
  for (const Workload& work :
       std::initializer_list<Workload>{{1000000, 96, 16},
                                       {1000000, 100, 1},
                                       {1000000, 100, 16},
                                       {1000000, 100, 256},
                                       {1000000, 101, 16},
                                       {1000000, 768, 16},
                                       {1000000, 1536, 16},
                                       {1000000, 384, 16, kHalf, 10, 0, Workload::kSorted},
                                       {1000000, 384, 16, kHalf, 1000},
                                       {1000000, 384, 16, kHalf, 10000},
                                       {1000000, 384, 256, kHalf, 1000},
                                       {1000000, 384, 256, kHalf, 10000},
                                       {1000000, 384, 1, kHalf, 10, 900},
                                       {1000000, 384, 16, kHalf, 10, 10},
                                       {1000000, 384, 16, kHalf, 10, 400},
                                       {1000000, 384, 16, kHalf, 10, 740},
                                       {1000000, 384, 16, kHalf, 10, 900},
                                       {1000000, 384, 256, kHalf, 10, 100},
                                       {1000000, 384, 256, kHalf, 10, 740},
                                       {1000000, 384, 256, kHalf, 10, 900},
                                       {1000000, 384, 16, kHalf, 10, 10, Workload::kOwnFilters},
                                       {1000000, 384, 256, kHalf, 10, 3, Workload::kOwnFilters},
                                       {1000000, 384, 16, DType::kFloat},
                                       {1000000, 384, 16, DType::kFloat, 10, 100},
                                       {1000000, 384, 16, DType::kFloat, 10, 900},
                                       {1000000, 384, 256, DType::kFloat, 10, 100}}) {
    Register(absl::StrCat("search_", Name(work.dtype), "_", work.rows, "x", work.width, "_",
                          work.queries, "_", work.k, "_", work.passing,
                          std::array{"", "_own", "_sorted"}[work.twist]),
             31, [work](benchmark::State& state) { Search(state, work); });
  }
  for (const auto& [dtype, width, count] : {std::tuple{kHalf, 128, 33},
                                            {kHalf, 100, 1000},
                                            {kHalf, 128, 1024},
                                            {kHalf, 128, 65536},
                                            {DType::kFloat, 128, 33},
                                            {DType::kFloat, 128, 1024}}) {
    Register(absl::StrCat("nearest_", Name(dtype), "_", width, "_", count), 11,
             [=](benchmark::State& state) { Nearest(state, dtype, width, count); });
  }
  return true;
}();

}  // namespace
}  // namespace bench
