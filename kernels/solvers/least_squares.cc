#include "kernels/solvers/least_squares.h"

#include <cusolverDn.h>
#include <lapack.h>

#include <algorithm>
#include <vector>

#include "kernels/solvers/householder_cuda.h"
#include "kernels/solvers/solver.h"
#include "kernels/solvers/triangle_loops.h"
#include "kernels/solvers/triangular.h"
#include "kernels/solvers/vectors.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

enum class Method : uint8_t { kLapack, kOneBlock, kCusolver };

Method MethodFor(const KernelSpec& spec, DeviceKind device) {
  if (device == DeviceKind::kCpu) return Method::kLapack;
  const Shape& a = spec.inputs[0];
  return IsSmallQr(a.rows, a.cols, a.cols + spec.inputs[1].cols) ? Method::kOneBlock
                                                                 : Method::kCusolver;
}

using Params = std::unique_ptr<cusolverDnParams,
                               decltype([](cusolverDnParams_t p) { cusolverDnDestroyParams(p); })>;

absl::StatusOr<Params> CreateParams() {
  cusolverDnParams_t params = nullptr;
  WEIR_RETURN_IF_ERROR(ToStatus(cusolverDnCreateParams(&params), "cusolverDnCreateParams"));
  return Params(params);
}

// Lays [a b] out by columns and reflects it until a is the triangle R. The first n rows of b are
// then R x. The finding is n - k for the first lost column k.
template <typename T>
class QrSolve final : public SolverKernel {
 public:
  QrSolve(const KernelSpec& spec, Method method)
      : SolverKernel(spec, /*blocking=*/method == Method::kCusolver),
        method_(method),
        rows_(static_cast<int>(spec.inputs[0].rows)),
        n_(static_cast<int>(spec.inputs[0].cols)),
        sides_(static_cast<int>(spec.inputs[1].cols)) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (n_ == 0) return 0;
    WorkspaceCursor cursor;
    WEIR_RETURN_IF_ERROR(LayOut(context, cursor).status());
    return cursor.used();
  }

 private:
  static constexpr auto kType = static_cast<cudaDataType>(InfoOf(kDTypeOf<T>).cuda);

  struct Arrays {
    T* a;  // And b after it.
    int64_t* peaks;
    T* tau;
    T* inverse;
    T* norms;
    T* scratch;
    size_t scratch_bytes, host_bytes;
  };

  int64_t cols() const { return int64_t{n_} + sides_; }
  T* BOf(const Arrays& arrays) const { return arrays.a + int64_t{rows_} * n_; }

  absl::StatusOr<Arrays> LayOut(const StreamContext& context, WorkspaceCursor& cursor) const {
    size_t bytes = 0;
    size_t host_bytes = 0;
    if (method_ == Method::kLapack) {
      // Room for LAPACK's widest panels and their triangle. It makes do with less.
      constexpr size_t kPanel = 64;
      const size_t least = std::max(n_, sides_);
      bytes = std::max(least, std::min<size_t>((least + kPanel + 1) * kPanel, 1 << 24)) * sizeof(T);
    } else if (method_ == Method::kCusolver) {
      WEIR_ASSIGN_OR_RETURN(const Params params, CreateParams());
      WEIR_RETURN_IF_ERROR(ToStatus(
          cusolverDnXgeqrf_bufferSize(context.solver, params.get(), rows_, cols(), kType, nullptr,
                                      rows_, kType, nullptr, kType, &bytes, &host_bytes),
          "geqrf_bufferSize"));
    }
    return Arrays{cursor.Take<T>(rows_ * cols()),
                  cursor.Take<int64_t>(cols()),
                  cursor.Take<T>(cols()),
                  cursor.Take<T>(int64_t{n_} * n_),
                  cursor.Take<T>(n_),
                  cursor.Take<T>(CeilDiv(bytes, sizeof(T))),
                  bytes,
                  host_bytes};
  }

  absl::Status Solve(const StreamContext& context, const KernelArgs& args) const override {
    if (n_ == 0) return absl::OkStatus();
    WorkspaceCursor cursor(args.workspace);
    WEIR_ASSIGN_OR_RETURN(const Arrays arrays, LayOut(context, cursor));
    T* const b = BOf(arrays);
    WEIR_RETURN_IF_ERROR(TransposeInto(context, arrays.a, args.inputs[0]));
    WEIR_RETURN_IF_ERROR(TransposeInto(context, b, args.inputs[1]));
    WEIR_RETURN_IF_ERROR(Equilibrate<T>(context, {arrays.a, cols(), rows_, arrays.peaks}));
    WEIR_RETURN_IF_ERROR(Reflect(context, arrays, LibraryInfoIn(args.verdict, kLibraryInfo)));
    WEIR_RETURN_IF_ERROR(TestRank(context, arrays, WordOf(args.verdict, kFinding)));
    if (sides_ == 0) return absl::OkStatus();
    const Trsm<T> substitute = {arrays.a, rows_, b, rows_, n_, sides_};
    WEIR_RETURN_IF_ERROR(substitute.Run(context));
    return ForEach(
        context, n_, sides_,
        Unscale<T>{args.outputs[0].as<T>(), sides_, b, rows_, arrays.peaks + n_, arrays.peaks});
  }

  absl::Status Reflect(const StreamContext& context, const Arrays& arrays, int* info) const {
    if (method_ == Method::kOneBlock) {
      return ToStatus(CudaSmallQr(context.stream, arrays.a, rows_, n_, n_ + sides_), "reflecting");
    }
    if (method_ == Method::kCusolver) return ReflectWithCusolver(context, arrays, info);
    const int scratch = static_cast<int>(arrays.scratch_bytes / sizeof(T));
    ByType<T>(sgeqrf_, dgeqrf_)(&rows_, &n_, arrays.a, &rows_, arrays.tau, arrays.scratch, &scratch,
                                info);
    if (*info != 0 || sides_ == 0) return absl::OkStatus();
    ByType<T>(sormqr_, dormqr_)("L", "T", &rows_, &sides_, &n_, arrays.a, &rows_, arrays.tau,
                                BOf(arrays), &rows_, arrays.scratch, &scratch, info, 1, 1);
    return absl::OkStatus();
  }

  // Factors b's columns too, which changes only the rows below the first n. That avoids ormqr,
  // whose workspace is as large as a and is counted in 32 bits.
  absl::Status ReflectWithCusolver(const StreamContext& context, const Arrays& arrays,
                                   int* info) const {
    WEIR_ASSIGN_OR_RETURN(const Params params, CreateParams());
    std::vector<char> host(arrays.host_bytes);
    absl::Status status =
        ToStatus(cusolverDnXgeqrf(context.solver, params.get(), rows_, cols(), kType, arrays.a,
                                  rows_, kType, arrays.tau, kType, arrays.scratch,
                                  arrays.scratch_bytes, host.data(), host.size(), info),
                 "geqrf");
    if (!host.empty()) status.Update(ToStatus(cudaStreamSynchronize(context.stream), "geqrf"));
    return status;
  }

  absl::Status TestRank(const StreamContext& context, const Arrays& arrays,
                        int64_t* finding) const {
    const RankTest<T> test = {arrays.a, rows_, n_, arrays.inverse, arrays.norms, finding};
    WEIR_RETURN_IF_ERROR(ForEach(context, 1, n_, BeginRankTest<T>{test}, n_));
    const Trsm<T> invert = {arrays.a, rows_, arrays.inverse, n_, n_, n_};
    WEIR_RETURN_IF_ERROR(invert.Run(context));
    return ForEach(context, 1, n_, EndRankTest<T>{test}, n_);
  }

  std::string Explain(int64_t finding) const override {
    return absl::StrCat("the matrix is rank deficient: column ", n_ - finding + 1, " of ", n_,
                        " is zero or a combination of those before it, to working precision");
  }

  const Method method_;
  const int rows_, n_, sides_;
};

}  // namespace

std::unique_ptr<Kernel> MakeLeastSquares(const KernelSpec& spec, DeviceKind device) {
  return MakeSolver<QrSolve>(spec, MethodFor(spec, device));
}

}  // namespace weir
