// Each function makes the same collective calls on every rank, whatever errors it meets there.

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/shape.h"
#include "distributed/group_impl.h"
#include "ops/application.h"
#include "ops/cellwise.h"
#include "ops/indexing.h"
#include "weir/cellwise.h"
#include "weir/linalg.h"

namespace weir {
namespace {

// `local`, or an error that says what is wrong with it.
Matrix Checked(std::string_view name, const Matrix& local, bool holds, std::string_view problem) {
  const absl::Status status = Application(name, {NodeOf(local)}).Require(holds, problem).status();
  return status.ok() ? local : ErrorMatrix(status);
}

Matrix ToAggregate(std::string_view name, const RowPartitioned& x, Axis axis) {
  return Checked(name, x.local(), axis != Axis::kEachRow, "a row lies on one rank; reduce local()");
}

double CountOf(const RowPartitioned& x, Axis axis) {
  return static_cast<double>(x.rows()) * static_cast<double>(axis == Axis::kAll ? x.cols() : 1);
}

DType MeanType(const RowPartitioned& x) {
  return IsFloating(x.local().dtype()) ? x.local().dtype() : DType::kDouble;
}

// One row whose cells are all the largest that `dtype` has, or the least.
Matrix Extremes(int64_t cols, bool are_largest, DType dtype) {
  return Cast(Fill(1, cols, are_largest ? INFINITY : -INFINITY), dtype);
}

// Neither MPI nor NCCL promises to keep a NaN, so every rank gets each rank's extremes.
Matrix Extreme(std::string_view name, Matrix (*reduce)(const Matrix&, Axis), bool is_least,
               const RowPartitioned& x, Axis axis, const SubmitOptions& options) {
  const Matrix local = ToAggregate(name, x, axis);
  const bool has_nothing_to_add = local.status().ok() && local.rows() == 0 && x.rows() > 0;
  const Matrix own =
      reduce(has_nothing_to_add ? Extremes(x.cols(), is_least, local.dtype()) : local, axis);
  return reduce(x.group().AllGather(own, std::nullopt, options), axis);
}

}  // namespace

absl::StatusOr<RowPartitioned> RowPartitioned::Create(Group& group, Matrix local) {
  const std::vector<int64_t> own = {local.rows(), local.cols(),
                                    static_cast<int64_t>(local.dtype())};
  const Matrix all =
      group.AllGather(local.status().ok() ? FromHost(HostMatrix::Dense(1, 3, own)) : local);
  WEIR_ASSIGN_OR_RETURN(const HostMatrix shapes, group.impl_->runtime.Submit(all).Get());
  const auto shape_of = [cells = shapes.values<int64_t>()](int rank) {
    return Shape{cells[3 * rank], cells[3 * rank + 1], static_cast<DType>(cells[3 * rank + 2])};
  };
  Range range;
  int64_t rows = 0;
  for (int rank = 0; rank < group.size(); ++rank) {
    const Shape shape = shape_of(rank);
    if (shape.cols != shape_of(0).cols || shape.dtype != shape_of(0).dtype) {
      return absl::InvalidArgumentError(absl::StrCat("RowPartitioned: rank 0 has ",
                                                     ToString(shape_of(0)), ", and rank ", rank,
                                                     " has ", ToString(shape)));
    }
    if (rank == group.rank()) range = {rows, rows + shape.rows};
    rows += shape.rows;
  }
  return RowPartitioned(group, std::move(local), range, rows);
}

RowPartitioned RowPartitioned::With(const Matrix& local) const {
  return {*group_,
          Checked("With", local, local.rows() == own_.end - own_.begin,
                  "this rank has another number of rows"),
          own_, rows_};
}

RowPartitioned RowPartitioned::Rows(absl::Span<const Range> ranges) const {
  std::vector<Matrix> parts;
  Range own;
  int64_t rows = 0;
  int64_t previous = 0;
  for (const auto& [begin, end] : ranges) {
    if (begin < std::exchange(previous, end) || end < begin || end > rows_)
      return With(
          Checked("Rows", local_, false, "the ranges must ascend, apart, inside the matrix"));
    const int64_t first = std::clamp(own_.begin, begin, end);
    const int64_t last = std::clamp(own_.end, begin, end);
    if (first < last) parts.push_back(Slice(local_, {first - own_.begin, last - own_.begin}));
    own = {own.begin + first - begin, own.end + last - begin};
    rows += end - begin;
  }
  if (parts.empty()) parts.push_back(Slice(local_, {0, 0}));
  return {*group_, parts.size() == 1 ? parts[0] : RBind(parts), own, rows};
}

Matrix Gather(const RowPartitioned& x, const SubmitOptions& options) {
  return x.group().AllGather(x.local(), x.rows(), options);
}

Matrix Gram(const RowPartitioned& x, const SubmitOptions& options) {
  return CrossProduct(x, x, options);
}

Matrix CrossProduct(const RowPartitioned& x, const RowPartitioned& y,
                    const SubmitOptions& options) {
  const DType dtype = x.local().dtype();
  // The ranks' parts of a 16-bit product are floats, so that it is rounded once.
  const Matrix part =
      MatMul(Transpose(x.local()), y.local(), {.result = InfoOf(dtype).compute_type});
  return Cast(x.group().AllReduce(part, options), dtype);
}

Matrix Gradient(const RowPartitioned& x, const Matrix& w,
                const std::function<Matrix(const Matrix&)>& slope, const SubmitOptions& options) {
  const auto slopes =
      CatchExceptions([&]() -> absl::StatusOr<Matrix> { return slope(MatMul(x.local(), w)); });
  return CrossProduct(x, x.With(slopes.ok() ? *slopes : ErrorMatrix(slopes.status())), options);
}

Matrix Sum(const RowPartitioned& x, Axis axis, const SubmitOptions& options) {
  const Matrix local = ToAggregate("Sum", x, axis);
  const Matrix total = x.group().AllReduce(Sum(Widened(local), axis), options);
  return IsFloating(local.dtype()) ? Cast(total, local.dtype()) : total;
}

Matrix Mean(const RowPartitioned& x, Axis axis, const SubmitOptions& options) {
  const DType dtype = MeanType(x);
  const RowPartitioned wide = x.With(Cast(x.local(), InfoOf(dtype).compute_type));
  return Cast(Sum(wide, axis, options) / CountOf(x, axis), dtype);
}

// Each rank's squares about its own mean, and that mean's distance from the whole's. Subtracting
// from the cells would make a sparse matrix dense.
Matrix Variance(const RowPartitioned& x, Axis axis, Estimator estimator,
                const SubmitOptions& options) {
  if (x.local().dtype() != DType::kDouble)
    return Cast(Variance(x.With(Cast(x.local(), DType::kDouble)), axis, estimator, options),
                MeanType(x));
  const Matrix mean = Mean(x, axis, options);
  const Matrix& local = x.local();
  const int64_t count = axis == Axis::kAll ? local.shape().cells() : local.rows();
  const Matrix shift = Mean(local, axis) - mean;
  const Matrix squares = count == 0 ? 0 * mean : count * (Variance(local, axis) + shift * shift);
  const double divisor = CountOf(x, axis) - (estimator == Estimator::kSample ? 1 : 0);
  return x.group().AllReduce(squares, options) / (divisor > 0 ? divisor : NAN);
}

Matrix Min(const RowPartitioned& x, Axis axis, const SubmitOptions& options) {
  return Extreme("Min", Min, /*is_least=*/true, x, axis, options);
}

Matrix Max(const RowPartitioned& x, Axis axis, const SubmitOptions& options) {
  return Extreme("Max", Max, /*is_least=*/false, x, axis, options);
}

TopKResult TopK(const RowPartitioned& x, int64_t k, const SubmitOptions& options) {
  const Matrix local =
      Checked("TopK", x.local(), k >= 0 && k <= x.rows(), "k must be from 0 to all ranks' rows");
  const TopKResult own = TopK(local, std::min(k, local.rows()), Axis::kEachCol);
  // A rank with fewer rows fills up with cells that have no index.
  const auto gather = [&](const Matrix& best, double filler) {
    const Matrix rest = Cast(Fill(k - best.rows(), best.cols(), filler), best.dtype());
    return x.group().AllGather(RBind({best, rest}), std::nullopt, options);
  };
  const Matrix values = gather(own.values, -INFINITY);
  const Matrix indices = gather(own.indices + x.local_rows().begin, -1);
  // Those go last, so that they lose every tie.
  const Matrix order = TopK(Sum(indices >= 0, Axis::kEachRow), indices.rows()).indices;
  const TopKResult best = TopK(GatherRows(values, order), k, Axis::kEachCol);
  return {best.values, GatherAlong(GatherRows(indices, order), Side::kRows, best.indices)};
}

}  // namespace weir
