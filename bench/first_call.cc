// An expression's first call in a fresh process, with the kernel folder empty and then filled.

#include <chrono>

#include "bench/formulas.h"
#include "bench/harness.h"

namespace bench {
namespace {

// Meaningful only as the one benchmark of its process. XDG_CACHE_HOME decides the kernel folder.
void FirstCall(benchmark::State& state, weir::Matrix (*formula)(const Operands&)) {
  const auto runtime = CudaRuntime();
  const auto input = [&](int64_t rows, int64_t cols, uint64_t seed) {
    return Resident(*runtime, FromHost(Random(rows, cols, weir::DType::kFloat, seed)));
  };
  const Operands operands = {input(4096, 1024, 1), input(4096, 1024, 2), input(4096, 1024, 3),
                             input(4096, 1, 4),    input(4096, 1, 5),    input(1024, 1, 6)};
  for ([[maybe_unused]] auto iteration : state) {
    const auto start = std::chrono::steady_clock::now();
    Resident(*runtime, formula(operands));
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    state.SetIterationTime(elapsed.count());
    state.counters["weir_ms"] = elapsed.count() * 1e3;
    state.counters["compilations"] = static_cast<double>(runtime->stats().compilations);
  }
}

const bool kRegistered =
    Register("first_call/cell_map", 1, [](auto& state) { FirstCall(state, CellMap); }) &&
    Register("first_call/row_softmax", 1, [](auto& state) { FirstCall(state, RowSoftmax); }) &&
    Register("first_call/logreg_gradient", 1,
             [](auto& state) { FirstCall(state, LogregGradient); });

}  // namespace
}  // namespace bench
