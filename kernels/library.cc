#include "kernels/library.h"

#include <utility>

#include "kernels/dense/batches.h"
#include "kernels/dense/indexing.h"
#include "kernels/dense/matmul.h"
#include "kernels/dense/move.h"
#include "kernels/dense/random.h"
#include "kernels/dense/scan.h"
#include "kernels/dense/small_shapes.h"
#include "kernels/dense/sort.h"
#include "kernels/dense/states.h"
#include "kernels/function_kernel.h"
#include "kernels/fused/dots.h"
#include "kernels/solvers/least_squares.h"
#include "kernels/solvers/lu.h"
#include "kernels/solvers/spectral.h"
#include "kernels/solvers/triangular.h"
#include "kernels/sparse/sampled_product.h"
#include "kernels/sparse/structure.h"

namespace weir {

namespace {

std::unique_ptr<Kernel> MakeProduct(const KernelSpec& spec, DeviceKind device) {
  if (spec.op.method.kind == Method::Kind::kSampled) return MakeSampledOrderProduct(spec);
  if (spec.op.method.kind == Method::Kind::kStacked)
    return MakeStackedProducts({BatchSpec::Kind::kStacked, {spec}}, device);
  return IsDotProduct(spec) ? MakeDots(spec, 1, device) : MakeMatMul(spec, device);
}

}  // namespace

std::unique_ptr<Kernel> MakeLibraryKernel(const KernelSpec& spec, DeviceKind device) {
  switch (spec.op.op) {
    case Op::kSlice:
      return std::make_unique<FunctionKernel>(spec.op, RunSlice);
    case Op::kCall:
      if (spec.outputs[0].is_sparse()) return MakeSparseRows(spec);
      [[fallthrough]];
    case Op::kReshape:
      return std::make_unique<FunctionKernel>(spec.op, RunReshape);
    case Op::kTranspose:
      return std::make_unique<FunctionKernel>(spec.op, RunTranspose);
    case Op::kRBind:
    case Op::kCBind:
    case Op::kBlocks:
      return std::make_unique<FunctionKernel>(spec.op, RunBind);
    case Op::kMatMul:
      return MakeProduct(spec, device);
    case Op::kJoinStates:
    case Op::kFoldStates:
      return std::make_unique<FunctionKernel>(spec.op, RunStates);
    case Op::kSolve:
      return MakeSolve(spec, device);
    case Op::kSolveTriangular:
      return MakeSolveTriangular(spec);
    case Op::kCholesky:
      return MakeCholesky(spec);
    case Op::kLeastSquares:
      return MakeLeastSquares(spec, device);
    case Op::kSymmetricEigen:
      return MakeSymmetricEigen(spec, device);
    case Op::kSvd:
      return MakeSvd(spec, device);
    case Op::kCumSum:
    case Op::kCumProduct:
    case Op::kCumMin:
    case Op::kCumMax:
      return MakeScan(spec);
    case Op::kSort:
    case Op::kTopK:
      return MakeSort(spec);
    case Op::kDiag:
      return std::make_unique<FunctionKernel>(spec.op, RunDiag);
    case Op::kReplaceSlice:
      return std::make_unique<FunctionKernel>(spec.op, RunReplaceSlice);
    case Op::kGatherRows:
    case Op::kOneHot:
      return MakeIndexing(spec);
    case Op::kRandomUniform:
    case Op::kRandomNormal:
      return std::make_unique<FunctionKernel>(spec.op, RunRandom);
    case Op::kToDense:
      return std::make_unique<FunctionKernel>(spec.op, RunToDense);
    case Op::kToSparse:
      return MakeToSparse(spec);
    case Op::kSparseProduct:
      return MakeSparseProduct(spec, device);
    case Op::kSparseUnion:
      return MakeSparseUnion(spec);
    case Op::kSparseTranspose:
      return MakeSparseTranspose(spec);
    case Op::kSparseSlice:
    case Op::kSparseGather:
    case Op::kSparseRBind:
    case Op::kSparseCBind:
      return MakeSparseRows(spec);
    default:
      return nullptr;
  }
}

std::unique_ptr<Kernel> MakeBatchKernel(BatchSpec spec, DeviceKind device) {
  switch (spec.kind) {
    case BatchSpec::Kind::kBinds:
      return MakeBatchedBinds(std::move(spec));
    case BatchSpec::Kind::kSolves:
      return MakeBatchedSolves(spec, device);
    case BatchSpec::Kind::kSmallProducts:
      return MakeSmallProducts(std::move(spec));
    case BatchSpec::Kind::kDots:
      return MakeDots(spec.members[0], spec.members.size(), device);
    case BatchSpec::Kind::kStacked:
      return MakeStackedProducts(std::move(spec), device);
  }
  __builtin_unreachable();
}

}  // namespace weir
