// Forward selection of 30 from 200 columns on 1M rows, beside the same with reuse and rewrites off.
// Both have the example's four client threads. Weir is timed with one as well.

#include "examples/stepwise.h"

#include <algorithm>

#include "bench/harness.h"

namespace bench {
namespace {

constexpr int64_t kRows = 1000000;
constexpr int64_t kCols = 200;
constexpr int64_t kChosen = 30;

// The target depends on these columns, on each less than on the one before.
int64_t Planted(int64_t rank) { return (rank * 37 + 11) % kCols; }

void Stepwise(benchmark::State& state) {
  std::vector<double> weights(kCols);
  for (int64_t rank = 0; rank < kChosen; ++rank)
    weights[Planted(rank)] = static_cast<double>(kChosen - rank);
  const weir::Matrix x = weir::RandomNormal(kRows, kCols, {.seed = 1});
  const weir::Matrix y =
      MatMul(x, FromHost(weir::HostMatrix::Dense(kCols, 1, std::move(weights)))) +
      weir::RandomNormal(kRows, 1, {.seed = 2});
  const auto work = [&](weir::Runtime& runtime, int clients) {
    return [&runtime, clients, x = Resident(runtime, x), y = Resident(runtime, y)] {
      const examples::Selection selection =
          Must(examples::SelectStepwise(runtime, x, y, kChosen, clients));
      for (int64_t rank = 0; rank < kChosen; ++rank) {
        CheckNear(static_cast<double>(selection.columns.at(rank)),
                  static_cast<double>(Planted(rank)), 0);
      }
    };
  };
  constexpr size_t kBudget = size_t{24} << 30;
  const auto runtime = CudaRuntime({.device_memory = kBudget});
  const auto plain = CudaRuntime({.device_memory = kBudget, .reuse = false, .rewrites = false});
  Contender alone = OnWeir(*runtime, work(*runtime, 1));
  alone.counter = "one_client_ms";
  Measure(state, {OnWeir(*runtime, work(*runtime, 4)), alone, {"reference_ms", work(*plain, 4)}});
}

const bool kRegistered = Register("stepwise", 3, Stepwise);

}  // namespace
}  // namespace bench
