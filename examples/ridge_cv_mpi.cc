// ridge_cv under mpirun. Each rank reads only its rows, and computes each fold's part of X'X once.

#include <cuda_runtime_api.h>

#include <algorithm>

#include "absl/flags/flag.h"
#include "examples/folds.h"
#include "weir/distributed.h"
#include "weir/npy.h"

ABSL_FLAG(int, share, 1, "This rank's share of the rows, from 0 to 1024, beside the other ranks'");

namespace examples {
namespace {

using weir::Matrix;
using weir::RowPartitioned;

Matrix HeldOutError(const RowPartitioned& x, const RowPartitioned& y, int folds, int held_out,
                    double lambda) {
  std::vector<weir::Range> others(folds);
  for (int fold = 0; fold < folds; ++fold)
    others[fold] = {fold * x.rows() / folds, (fold + 1) * x.rows() / folds};
  const weir::Range test = others[held_out];
  others.erase(others.begin() + held_out);
  const RowPartitioned train = x.Rows(others);
  const Matrix gram = Gram(train);
  const Matrix beta =
      Solve(gram + lambda * weir::Eye(x.cols()), CrossProduct(train, y.Rows(others)));
  const RowPartitioned truth = y.Rows({test});
  const Matrix error = MatMul(x.Rows({test}).local(), beta) - truth.local();
  return Sum(truth.With(error * error));
}

absl::StatusOr<Regression> ReadOwnRows() {
  const int64_t share = absl::GetFlag(FLAGS_share);
  int64_t through = 0;
  int64_t total = 0;
  MPI_Scan(&share, &through, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  MPI_Allreduce(&share, &total, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  if (share < 0 || share > 1024 || total <= 0)
    return absl::InvalidArgumentError("--share must be from 0 to 1024, and not 0 on every rank");
  const auto own_of = [&](int64_t rows) {
    return weir::Range{(through - share) * rows / total, through * rows / total};
  };
  if (DataPath().empty()) {
    const Matrix sample = weir::FromHost(SampleRegression());
    return SplitTarget(Slice(sample, own_of(sample.rows())));
  }
  const absl::StatusOr<weir::Shape> shape = weir::ReadNpyShape(DataPath());
  if (!shape.ok()) return shape.status();
  const auto [begin, end] = own_of(shape->rows);
  const absl::StatusOr<weir::HostMatrix> rows = weir::ReadNpy(
      DataPath(), {.dtype = weir::DType::kDouble, .first_row = begin, .rows = end - begin});
  if (!rows.ok()) return rows.status();
  return SplitTarget(weir::FromHost(*rows));
}

absl::StatusOr<Report> CrossValidate(weir::Runtime& runtime, weir::Group& world) {
  const absl::StatusOr<Regression> own = ReadOwnRows();
  if (absl::Status read = world.Agree(own.status()).Get(); !read.ok()) return read;
  const absl::StatusOr<RowPartitioned> whole = RowPartitioned::Create(world, own->x);
  if (!whole.ok()) return whole.status();
  const absl::StatusOr<Trials> trials = Trials::FromFlags(whole->rows());
  if (absl::Status parsed = world.Agree(trials.status()).Get(); !parsed.ok()) return parsed;

  // Threads would reach one group in a different order on each rank.
  std::vector<std::unique_ptr<weir::Group>> groups;
  std::vector<RowPartitioned> xs = {*whole};
  while (xs.size() < std::min<size_t>(trials->clients, trials->folds * trials->lambdas.size())) {
    absl::StatusOr<std::unique_ptr<weir::Group>> group =
        weir::Group::Create(runtime, MPI_COMM_WORLD);
    if (!group.ok()) return group.status();
    absl::StatusOr<RowPartitioned> x =
        RowPartitioned::Create(*groups.emplace_back(*std::move(group)), own->x);
    if (!x.ok()) return x.status();
    xs.push_back(*std::move(x));
  }
  return trials->Run([&](int client, int fold, double lambda) {
    return runtime.Submit(
        HeldOutError(xs[client], xs[client].With(own->y), trials->folds, fold, lambda));
  });
}

// The ranks of one machine take its cards in turn.
std::vector<int> OwnGpu() {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  int position = 0;
  MPI_Comm_rank(machine, &position);
  MPI_Comm_free(&machine);
  int cards = 0;
  return cudaGetDeviceCount(&cards) == cudaSuccess && cards > 0 ? std::vector{position % cards}
                                                                : std::vector<int>();
}

absl::Status Run(weir::Runtime& runtime) {
  const absl::StatusOr<std::unique_ptr<weir::Group>> world =
      weir::Group::Create(runtime, MPI_COMM_WORLD);
  if (!world.ok()) return world.status();
  const auto body = [&] { return CrossValidate(runtime, **world); };
  return (*world)->rank() > 0 ? body().status() : TraceAndPrint(runtime, body);
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  const int code = examples::WithRuntime(
      argc, argv, "Cross-validates a ridge regression whose rows are shared among MPI's ranks.",
      {.gpus = examples::OwnGpu()}, examples::Run);
  // After a failure the other ranks may be waiting for this one, and mpirun ends them.
  if (code == 0) MPI_Finalize();
  return code;
}
