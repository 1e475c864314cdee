#include "kernels/solvers/spectral.h"

#include <cusolverDn.h>
#include <lapack.h>

#include <algorithm>

#include "kernels/solvers/solver.h"
#include "kernels/solvers/triangle_loops.h"
#include "kernels/solvers/vectors.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

// Beyond the least that LAPACK needs, scratch for this many columns lets it work in panels.
constexpr int64_t kPanel = 64;

// Both factorisations give k values and k vectors, from a scaled copy of the input.
template <typename T>
class Spectral : public SolverKernel {
 public:
  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const final {
    if (k_ == 0) return 0;
    WorkspaceCursor cursor;
    WEIR_RETURN_IF_ERROR(LayOut(context, cursor).status());
    return cursor.used();
  }

 protected:
  struct Arrays {
    T* a;
    T* extra;
    int64_t* scale;
    int64_t* peaks;
    int64_t* leaders;
    int* integers;  // 8 k, for LAPACK.
    T* scratch;
    int scratch_cells;
  };

  Spectral(const KernelSpec& spec, DeviceKind device)
      : SolverKernel(spec, /*blocking=*/device == DeviceKind::kCuda),
        k_(static_cast<int>(std::min(spec.inputs[0].rows, spec.inputs[0].cols))) {}

  // These are called only if there are cells.
  virtual absl::StatusOr<int> ScratchCells(const StreamContext& context) const = 0;
  virtual int64_t ExtraCells() const { return 0; }
  virtual absl::Status Factor(const StreamContext& context, const KernelArgs& args,
                              const Arrays& arrays) const = 0;

  absl::Status ScaleDown(const StreamContext& context, const Arrays& arrays) const {
    return Equilibrate<T>(context, {arrays.a, 1, spec().inputs[0].cells(), arrays.scale});
  }
  absl::Status ScaleUp(const StreamContext& context, const Arrays& arrays, T* values) const {
    return ForEach(context, k_, 1, Unscale<T>{values, 1, values, k_, arrays.scale});
  }
  static absl::Status ApplySigns(const StreamContext& context, const Arrays& arrays,
                                 const View& vectors, bool by_row) {
    return ForEach(context, vectors.rows, vectors.cols,
                   FollowLeaders<T>{vectors.as<T>(), vectors.cols, arrays.leaders, by_row});
  }

  int k() const { return k_; }

 private:
  absl::StatusOr<Arrays> LayOut(const StreamContext& context, WorkspaceCursor& cursor) const {
    WEIR_ASSIGN_OR_RETURN(const int scratch, ScratchCells(context));
    return Arrays{cursor.Take<T>(spec().inputs[0].cells()),
                  cursor.Take<T>(ExtraCells()),
                  cursor.Take<int64_t>(1),
                  cursor.Take<int64_t>(k_),
                  cursor.Take<int64_t>(k_),
                  cursor.Take<int>(size_t{8} * k_),
                  cursor.Take<T>(scratch),
                  scratch};
  }

  absl::Status Solve(const StreamContext& context, const KernelArgs& args) const final {
    if (k_ == 0) return absl::OkStatus();
    WorkspaceCursor cursor(args.workspace);
    WEIR_ASSIGN_OR_RETURN(const Arrays arrays, LayOut(context, cursor));
    return Factor(context, args, arrays);
  }

  // The finding is the library's `info`.
  std::string Explain(int64_t finding) const final {
    return absl::StrCat("the iteration did not converge (info ", static_cast<int>(finding), ")");
  }

  const int k_;
};

// The input's lower triangle is a column-major library's upper.
template <typename T>
class Eigen final : public Spectral<T> {
 public:
  Eigen(const KernelSpec& spec, DeviceKind device) : Spectral<T>(spec, device) {}

 private:
  using typename Spectral<T>::Arrays;

  absl::StatusOr<int> ScratchCells(const StreamContext& context) const override {
    const int n = this->k();
    if (context.stream == nullptr)
      return ToInt(1 + (6 + kPanel + int64_t{2} * n) * n, "the workspace");
    int scratch = 0;
    const cusolverStatus_t status =
        ByType<T>(cusolverDnSsyevd_bufferSize, cusolverDnDsyevd_bufferSize)(
            context.solver, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_UPPER, n, nullptr, n,
            nullptr, &scratch);
    return CheckedScratch(ToStatus(status, "syevd_bufferSize"), scratch);
  }

  absl::Status Factor(const StreamContext& context, const KernelArgs& args,
                      const Arrays& arrays) const override {
    const int n = this->k();
    T* const values = args.outputs[0].as<T>();
    const View& vectors = args.outputs[1];
    int* const info = LibraryInfoIn(args.verdict, SolverKernel::kFinding);
    WEIR_RETURN_IF_ERROR(ForEach(context, n, n, CopyLower<T>{arrays.a, args.inputs[0].as<T>(), n}));
    WEIR_RETURN_IF_ERROR(this->ScaleDown(context, arrays));
    if (context.stream == nullptr) {
      const int integers = 8 * n;
      ByType<T>(ssyevd_, dsyevd_)("V", "U", &n, arrays.a, &n, values, arrays.scratch,
                                  &arrays.scratch_cells, arrays.integers, &integers, info, 1, 1);
    } else {
      WEIR_RETURN_IF_ERROR(
          ToStatus(ByType<T>(cusolverDnSsyevd, cusolverDnDsyevd)(
                       context.solver, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_UPPER, n,
                       arrays.a, n, values, arrays.scratch, arrays.scratch_cells, info),
                   "syevd"));
    }
    WEIR_RETURN_IF_ERROR(this->ScaleUp(context, arrays, values));
    WEIR_RETURN_IF_ERROR(ChooseSigns<T>(context, {arrays.a, n, n, arrays.peaks}, arrays.leaders));
    WEIR_RETURN_IF_ERROR(TransposeInto(context, vectors.data, {Shape(vectors), arrays.a}));
    return this->ApplySigns(context, arrays, vectors, /*by_row=*/false);
  }
};

// cuSOLVER takes only a tall, column-major matrix: m x k. A wide input already is one, namely its
// own transpose, whose two factors are laid out just as vt and u are. A tall one is transposed on
// the way in, and its factors on the way out.
template <typename T>
class SingularValues final : public Spectral<T> {
 public:
  SingularValues(const KernelSpec& spec, DeviceKind device)
      : Spectral<T>(spec, device),
        is_tall_(spec.inputs[0].rows > spec.inputs[0].cols),
        m_(static_cast<int>(std::max(spec.inputs[0].rows, spec.inputs[0].cols))) {}

 private:
  using typename Spectral<T>::Arrays;

  absl::StatusOr<int> ScratchCells(const StreamContext& context) const override {
    const int k = this->k();
    if (context.stream == nullptr)
      return ToInt((7 + 2 * kPanel + int64_t{4} * k) * k, "the workspace");
    int scratch = 0;
    const cusolverStatus_t status = ByType<T>(
        cusolverDnSgesvd_bufferSize, cusolverDnDgesvd_bufferSize)(context.solver, m_, k, &scratch);
    return CheckedScratch(ToStatus(status, "gesvd_bufferSize"), scratch);
  }

  // The two factors, each aligned as a block is.
  int64_t ExtraCells() const override {
    return is_tall_ ? LeftCells() + int64_t{this->k()} * this->k() : 0;
  }
  int64_t LeftCells() const {
    return RoundUp<int64_t>(int64_t{m_} * this->k(), kBlockAlignment / sizeof(T));
  }

  absl::Status Factor(const StreamContext& context, const KernelArgs& args,
                      const Arrays& arrays) const override {
    const View& a = args.inputs[0];
    const View& u = args.outputs[0];
    T* const values = args.outputs[1].as<T>();
    const View& vt = args.outputs[2];
    T* const left = is_tall_ ? arrays.extra : vt.as<T>();
    T* const right = is_tall_ ? arrays.extra + LeftCells() : u.as<T>();
    WEIR_RETURN_IF_ERROR(
        is_tall_ ? TransposeInto(context, arrays.a, a)
                 : CopyRectangle(context, {View{Shape(a), arrays.a}}, {a}, a.rows, a.cols));
    WEIR_RETURN_IF_ERROR(this->ScaleDown(context, arrays));
    WEIR_RETURN_IF_ERROR(CallLibrary(context, arrays, left, values, right,
                                     LibraryInfoIn(args.verdict, SolverKernel::kFinding)));
    WEIR_RETURN_IF_ERROR(this->ScaleUp(context, arrays, values));
    if (is_tall_) {
      WEIR_RETURN_IF_ERROR(TransposeInto(context, u.data, {{u.cols, u.rows, u.dtype}, left}));
      WEIR_RETURN_IF_ERROR(TransposeInto(context, vt.data, {Shape(vt), right}));
    }
    WEIR_RETURN_IF_ERROR(
        ChooseSigns<T>(context, {vt.as<T>(), vt.rows, vt.cols, arrays.peaks}, arrays.leaders));
    WEIR_RETURN_IF_ERROR(this->ApplySigns(context, arrays, vt, /*by_row=*/true));
    return this->ApplySigns(context, arrays, u, /*by_row=*/false);
  }

  absl::Status CallLibrary(const StreamContext& context, const Arrays& arrays, T* left, T* values,
                           T* right, int* info) const {
    const int k = this->k();
    if (context.stream == nullptr) {
      ByType<T>(sgesdd_, dgesdd_)("S", &m_, &k, arrays.a, &m_, values, left, &m_, right, &k,
                                  arrays.scratch, &arrays.scratch_cells, arrays.integers, info, 1);
      return absl::OkStatus();
    }
    // It may report up to k - 1 cells that did not converge.
    T* const unconverged = reinterpret_cast<T*>(arrays.integers);
    return ToStatus(ByType<T>(cusolverDnSgesvd, cusolverDnDgesvd)(
                        context.solver, 'S', 'S', m_, k, arrays.a, m_, values, left, m_, right, k,
                        arrays.scratch, arrays.scratch_cells, unconverged, info),
                    "gesvd");
  }

  const bool is_tall_;
  const int m_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSymmetricEigen(const KernelSpec& spec, DeviceKind device) {
  return MakeSolver<Eigen>(spec, device);
}

std::unique_ptr<Kernel> MakeSvd(const KernelSpec& spec, DeviceKind device) {
  return MakeSolver<SingularValues>(spec, device);
}

}  // namespace weir
