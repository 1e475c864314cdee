// What long loops cost the host: building a node, and a million calls of Materialize.

#include <malloc.h>

#include "bench/harness.h"

namespace bench {
namespace {

constexpr int kMillion = 1000000;

// Cell-wise operators and products over three inputs, each node built and then destroyed.
void BuildNodes(benchmark::State& state) {
  const weir::Matrix a = FromHost(Random(8, 8, weir::DType::kDouble, 1));
  const weir::Matrix b = FromHost(Random(8, 8, weir::DType::kDouble, 2));
  const weir::Matrix c = FromHost(Random(8, 8, weir::DType::kDouble, 3));
  Measure(state, {{"weir_ms", [&] {
                     for (int i = 0; i < kMillion / 4; ++i)
                       Must(Relu(MatMul(a, b) + c * a).status());
                   }}});
}

double HeapBytes() { return static_cast<double>(mallinfo().uordblks + mallinfo().hblkhd); }

void MaterializeLoop(benchmark::State& state) {
  const auto runtime = CudaRuntime();
  for ([[maybe_unused]] auto iteration : state) {
    const auto start = std::chrono::steady_clock::now();
    weir::Matrix x = weir::Fill(32, 1, 0);
    double early = 0;
    for (int i = 0; i < kMillion; ++i) {
      x = runtime->Materialize(x + 1);
      if (i == kMillion / 10) early = HeapBytes();
    }
    CheckNear(Must(runtime->GetScalar(Max(x))), kMillion, 0);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    state.SetIterationTime(elapsed.count());
    state.counters["weir_ms"] = elapsed.count() * 1e3;
    state.counters["heap_growth_mib"] = (HeapBytes() - early) / 0x1p20;
  }
}

const bool kRegistered =
    Register("million_nodes", 5, BuildNodes) && Register("million_steps", 1, MaterializeLoop);

}  // namespace
}  // namespace bench
