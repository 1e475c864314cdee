// Under mpirun: AllReduce by size, and X'X with 1M x 256 doubles on each rank, beside the same with
// no collective. Each rank takes the first card that it sees. Rank 0 prints.

#include "bench/harness.h"
#include "weir/distributed.h"

namespace bench {
namespace {

using weir::Matrix;

void AllReduce(benchmark::State& state, int64_t cells) {
  const auto runtime = CudaRuntime();
  const auto group = Must(weir::Group::Create(*runtime, MPI_COMM_WORLD));
  const Matrix x = Resident(*runtime, weir::Fill(cells, 1, 1));
  Matrix sum;
  Measure(state, {{"weir_ms", [&] { Must(runtime->Ready(sum = group->AllReduce(x)).Get()); }}});
  CheckNear(Must(runtime->GetScalar(Mean(sum))), group->size(), 0);
  state.SetLabel(group->transport() == weir::Transport::kNccl ? "NCCL" : "MPI");
}

void Gram(benchmark::State& state) {
  const auto runtime = CudaRuntime({.reuse = false});
  const auto group = Must(weir::Group::Create(*runtime, MPI_COMM_WORLD));
  const Matrix local = Resident(*runtime, weir::Fill(1 << 20, 256, 1));
  const weir::RowPartitioned x = Must(weir::RowPartitioned::Create(*group, local));
  const auto check = [&](const Matrix& gram, int64_t rows) {
    CheckNear(Must(runtime->GetScalar(Mean(gram))), rows, 0);
  };
  Measure(state, {{"weir_ms", [&] { check(weir::Gram(x), x.rows()); }},
                  {"reference_ms", [&] { check(MatMul(Transpose(local), local), local.rows()); }}});
}

const bool kRegistered =
    Register("all_reduce/8B", 101, [](benchmark::State& state) { AllReduce(state, 1); }) &&
    Register("all_reduce/512KiB", 101,
             [](benchmark::State& state) { AllReduce(state, 1 << 16); }) &&
    Register("all_reduce/64MiB", 11, [](benchmark::State& state) { AllReduce(state, 1 << 23); }) &&
    Register("gram", 21, Gram);

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  int provided = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  benchmark::Initialize(&argc, argv);
  benchmark::ConsoleReporter reporter(benchmark::ConsoleReporter::OO_None);
  std::ostream nowhere(nullptr);
  if (rank > 0) reporter.SetOutputStream(&nowhere);
  benchmark::RunSpecifiedBenchmarks(&reporter);
  MPI_Finalize();
}
