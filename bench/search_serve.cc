// One query a request, against a million vectors.

#include <algorithm>

#include "bench/clients.h"

namespace bench {
namespace {

using weir::DType;
using weir::Matrix;

void SearchServe(benchmark::State& state) {
  constexpr int64_t kWidth = 384;
  const auto runtime = CudaRuntime();
  const Matrix corpus = Resident(*runtime, weir::RandomNormal(1000000, kWidth, {1, DType::kHalf}));
  const auto search = [&](const Matrix& query) {
    return TopK(MatMul(query, Transpose(corpus)), 10, weir::Axis::kEachRow).indices;
  };
  std::vector<weir::HostMatrix> queries(512);
  for (size_t i = 0; i < queries.size(); ++i)
    queries[i] = Must(runtime->Submit(weir::RandomNormal(1, kWidth, {i + 2, DType::kHalf})).Get());
  const std::vector<weir::HostMatrix> expected = AnswersAlone(
      *runtime, queries.size(), [&](size_t i) { return search(FromHost(queries[i])); });

  const weir::HostMatrix exact = Must(
      runtime
          ->Submit(Sum(Cast(corpus, DType::kDouble) * Cast(FromHost(queries[0]), DType::kDouble),
                       weir::Axis::kEachRow))
          .Get());
  std::vector<double> ranked(10);
  std::ranges::partial_sort_copy(exact.values<double>(), ranked, std::greater());
  for (int rank = 0; rank < 10; ++rank)
    CheckNear(exact.at(expected[0].values<int64_t>()[rank], 0), ranked[rank], 0.07);

  const weir::Compiled compiled =
      Must(runtime->Compile({.inputs = {{weir::kAnyRows, kWidth, DType::kHalf}}},
                            [&](auto in) { return std::vector{search(in[0])}; }));
  MeasureClients(state, *runtime, {8, 32, 4000}, expected,
                 [&](size_t i) { return compiled({queries[i]}); });
}

const bool kRegistered = Register("search_serve", 5, SearchServe);

}  // namespace
}  // namespace bench
