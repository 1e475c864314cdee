#include "kernels/solvers/factors.h"

#include <cusolverDn.h>
#include <lapack.h>

#include <algorithm>

#include "kernels/solvers/factor_loops.h"
#include "kernels/solvers/solver.h"
#include "kernels/solvers/vectors.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

// Lays its input out by columns, and equilibrates those.
template <typename T>
class FactorKernel : public SolverKernel {
 public:
  FactorKernel(const KernelSpec& spec, bool blocking)
      : SolverKernel(spec, blocking),
        rows_(static_cast<int>(spec.inputs[0].rows)),
        cols_(static_cast<int>(spec.inputs[0].cols)) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const final {
    WorkspaceCursor cursor;
    WEIR_RETURN_IF_ERROR(LayOut(context, cursor).status());
    return cursor.used();
  }

 protected:
  struct Arrays {
    Vectors<T> columns;
    T* tau;
    int64_t* leaders;
    int* pivots;  // And one more word.
    T* scratch;
    int scratch_cells;
  };

  // Not asked if the matrix has no cells.
  virtual absl::StatusOr<int> ScratchCells(const StreamContext& context) const = 0;
  virtual absl::Status Factor(const StreamContext& context, const KernelArgs& args,
                              const Arrays& arrays) const = 0;

  const int rows_, cols_;
  const int k_ = std::min(rows_, cols_);

 private:
  absl::StatusOr<Arrays> LayOut(const StreamContext& context, WorkspaceCursor& cursor) const {
    if (k_ == 0) return Arrays{};
    WEIR_ASSIGN_OR_RETURN(const int scratch_cells, ScratchCells(context));
    return Arrays{
        {cursor.Take<T>(int64_t{rows_} * cols_), cols_, rows_, cursor.Take<int64_t>(cols_)},
        cursor.Take<T>(k_),
        cursor.Take<int64_t>(k_),
        cursor.Take<int>(k_ + 1),
        cursor.Take<T>(scratch_cells),
        scratch_cells};
  }

  absl::Status Solve(const StreamContext& context, const KernelArgs& args) const final {
    WorkspaceCursor cursor(args.workspace);
    WEIR_ASSIGN_OR_RETURN(const Arrays arrays, LayOut(context, cursor));
    if (k_ > 0) {
      WEIR_RETURN_IF_ERROR(TransposeInto(context, arrays.columns.cells, args.inputs[0]));
      WEIR_RETURN_IF_ERROR(Equilibrate(context, arrays.columns));
    }
    return Factor(context, args, arrays);
  }

  std::string Explain(int64_t) const final { return ""; }  // There are no findings.
};

template <typename T>
class QrKernel final : public FactorKernel<T> {
  using Base = FactorKernel<T>;
  using Base::rows_, Base::cols_, Base::k_;

 public:
  using Base::Base;

 private:
  absl::StatusOr<int> ScratchCells(const StreamContext& context) const override {
    // Room for LAPACK's panels. It makes do with a cell for each column.
    constexpr int kPanel = 64;
    if (context.stream == nullptr) return std::max(cols_, std::min(cols_, 1 << 18) * kPanel);
    int reflecting = 0;
    int forming = 0;
    absl::Status status =
        ToStatus(ByType<T>(cusolverDnSgeqrf_bufferSize, cusolverDnDgeqrf_bufferSize)(
                     context.solver, rows_, cols_, nullptr, rows_, &reflecting),
                 "geqrf_bufferSize");
    status.Update(ToStatus(ByType<T>(cusolverDnSorgqr_bufferSize, cusolverDnDorgqr_bufferSize)(
                               context.solver, rows_, k_, k_, nullptr, rows_, nullptr, &forming),
                           "orgqr_bufferSize"));
    WEIR_RETURN_IF_ERROR(CheckedScratch(status, std::min(reflecting, forming)).status());
    return std::max(reflecting, forming);
  }

  absl::Status Factor(const StreamContext& context, const KernelArgs& args,
                      const typename Base::Arrays& arrays) const override {
    if (k_ == 0) return absl::OkStatus();
    T* const a = arrays.columns.cells;
    T* const q = args.outputs[0].as<T>();
    int* const info = LibraryInfoIn(args.verdict, Base::kLibraryInfo);
    if (context.stream == nullptr) {
      ByType<T>(sgeqrf_, dgeqrf_)(&rows_, &cols_, a, &rows_, arrays.tau, arrays.scratch,
                                  &arrays.scratch_cells, info);
    } else {
      WEIR_RETURN_IF_ERROR(ToStatus(ByType<T>(cusolverDnSgeqrf, cusolverDnDgeqrf)(
                                        context.solver, rows_, cols_, a, rows_, arrays.tau,
                                        arrays.scratch, arrays.scratch_cells, info),
                                    "geqrf"));
    }
    WEIR_RETURN_IF_ERROR(ForEach(
        context, k_, cols_, StoreR<T>{arrays.columns, args.outputs[1].as<T>(), arrays.leaders}));
    if (context.stream == nullptr) {
      ByType<T>(sorgqr_, dorgqr_)(&rows_, &k_, &k_, a, &rows_, arrays.tau, arrays.scratch,
                                  &arrays.scratch_cells, info);
    } else {
      WEIR_RETURN_IF_ERROR(ToStatus(ByType<T>(cusolverDnSorgqr, cusolverDnDorgqr)(
                                        context.solver, rows_, k_, k_, a, rows_, arrays.tau,
                                        arrays.scratch, arrays.scratch_cells, info),
                                    "orgqr"));
    }
    WEIR_RETURN_IF_ERROR(TransposeInto(context, q, View{{k_, rows_, kDTypeOf<T>}, a}));
    return ForEach(context, rows_, k_, FollowLeaders<T>{q, k_, arrays.leaders, /*by_row=*/false});
  }
};

template <typename T>
class LogDetKernel final : public FactorKernel<T> {
  using Base = FactorKernel<T>;
  using Base::k_;

 public:
  using Base::Base;

 private:
  absl::StatusOr<int> ScratchCells(const StreamContext& context) const override {
    if (context.stream == nullptr) return 0;
    int cells = 0;
    const absl::Status query =
        ToStatus(ByType<T>(cusolverDnSgetrf_bufferSize, cusolverDnDgetrf_bufferSize)(
                     context.solver, k_, k_, nullptr, k_, &cells),
                 "getrf_bufferSize");
    return CheckedScratch(query, cells);
  }

  absl::Status Factor(const StreamContext& context, const KernelArgs& args,
                      const typename Base::Arrays& arrays) const override {
    T* const a = arrays.columns.cells;
    int* const info = arrays.pivots + k_;  // Not the verdict's, since a pivot of 0 is no error.
    if (k_ > 0 && context.stream == nullptr) {
      ByType<T>(sgetrf_, dgetrf_)(&k_, &k_, a, &k_, arrays.pivots, info);
    } else if (k_ > 0) {
      WEIR_RETURN_IF_ERROR(
          ToStatus(ByType<T>(cusolverDnSgetrf, cusolverDnDgetrf)(
                       context.solver, k_, k_, a, k_, arrays.scratch, arrays.pivots, info),
                   "getrf"));
    }
    return ForEach(context, 1, 1,
                   StoreLogDet<T>{arrays.columns, arrays.pivots, args.outputs[0].as<T>(),
                                  args.outputs[1].as<T>()});
  }
};

}  // namespace

std::unique_ptr<Kernel> MakeQr(const KernelSpec& spec, DeviceKind device) {
  return MakeSolver<QrKernel>(spec, /*blocking=*/device == DeviceKind::kCuda);
}

std::unique_ptr<Kernel> MakeLogDet(const KernelSpec& spec, DeviceKind /*device*/) {
  return MakeSolver<LogDetKernel>(spec, /*blocking=*/false);
}

}  // namespace weir
