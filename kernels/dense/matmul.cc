#include "kernels/dense/matmul.h"

#include <cblas.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/move.h"
#include "kernels/dense/small_products_cuda.h"
#include "kernels/dense/small_shapes.h"
#include "kernels/dense/tall_products_cuda.h"
#include "kernels/function_kernel.h"

namespace weir {
namespace {

// c is m x n, and the inner size is k.
struct Gemm {
  Gemm(MatMulAttrs attrs, const KernelArgs& args)
      : a(args.inputs[0]),
        b(args.inputs[1]),
        c(args.outputs[0]),
        flip_a(attrs.is_flipped[0]),
        flip_b(attrs.is_flipped[1]),
        k(flip_a ? a.rows : a.cols) {}

  View a, b, c;
  bool flip_a, flip_b;
  int64_t k;
};

absl::Status RunOnCpu(MatMulAttrs attrs, const KernelArgs& args) {
  const Gemm gemm(attrs, args);
  if (gemm.c.cells() == 0) return absl::OkStatus();
  if (gemm.k == 0) {
    std::memset(gemm.c.data, 0, gemm.c.bytes());
    return absl::OkStatus();
  }
  WEIR_RETURN_IF_ERROR(
      ToInt(std::max({gemm.c.rows, gemm.c.cols, gemm.k}), "on the CPU, a side").status());
  const auto call = [&]<typename T>(auto function, T zero) {
    function(CblasRowMajor, gemm.flip_a ? CblasTrans : CblasNoTrans,
             gemm.flip_b ? CblasTrans : CblasNoTrans, gemm.c.rows, gemm.c.cols, gemm.k, T{1},
             gemm.a.as<T>(), gemm.a.cols, gemm.b.as<T>(), gemm.b.cols, zero, gemm.c.as<T>(),
             gemm.c.cols);
  };
  WithFloatType(gemm.c.dtype,
                [&]<typename T>(T zero) { call(ByType<T>(cblas_sgemm, cblas_dgemm), zero); });
  return absl::OkStatus();
}

// Nothing where cuBLAS is as fast.
std::optional<TallProduct> AsTall(const Gemm& gemm) {
  if (gemm.c.dtype != DType::kFloat || (gemm.flip_a && gemm.flip_b)) return std::nullopt;
  const bool is_b_tall = gemm.flip_a && gemm.b.cols > gemm.a.cols;
  const View& tall = is_b_tall ? gemm.b : gemm.a;
  const int64_t width = is_b_tall ? gemm.c.rows : gemm.c.cols;
  const auto addresses =
      reinterpret_cast<uintptr_t>(tall.data) | reinterpret_cast<uintptr_t>(gemm.c.data);
  const int widest =
      gemm.flip_a && tall.cols <= 1024 ? kWidestTallCrossProduct : kWidestTallProduct;
  if (width < 2 || width > widest || tall.rows < 1 << 17 || tall.cols < 64 || tall.cols > 1 << 12 ||
      tall.cols % 4 != 0 || addresses % 16 != 0) {
    return std::nullopt;
  }
  return TallProduct{.tall = tall.as<float>(),
                     .narrow = (is_b_tall ? gemm.a : gemm.b).as<float>(),
                     .result = gemm.c.as<float>(),
                     .rows = tall.rows,
                     .cols = static_cast<int>(tall.cols),
                     .width = static_cast<int>(width),
                     .is_flipped = gemm.flip_a ? !is_b_tall : gemm.flip_b};
}

// Two waves of blocks, or one if the workspace is small. 0 if it is too small for that.
int CrossPartsFor(const TallProduct& product, int multiprocessors, size_t workspace_bytes) {
  const int wave =
      std::max(1, kTallBlocksAtOnce * multiprocessors / CeilDiv(product.cols, kCrossTileCols));
  const size_t wave_bytes = sizeof(float) * wave * product.cols * product.width;
  return wave * static_cast<int>(std::min<size_t>(2, workspace_bytes / wave_bytes));
}

// cuBLAS is column-major, and so is asked for c' = b'a'. X'X goes this way too: syrk is up to 90
// times slower on a tall matrix.
absl::Status RunOnCuda(MatMulAttrs attrs, const StreamContext& context, const KernelArgs& args) {
  const Gemm gemm(attrs, args);
  if (gemm.c.cells() == 0) return absl::OkStatus();
  if (gemm.k == 0) return ZeroBytes(context, gemm.c.data, gemm.c.bytes());
  if (IsSmallProduct(attrs, gemm.a, gemm.c)) {
    const SmallProduct product = {gemm.a.data,
                                  gemm.b.data,
                                  gemm.c.data,
                                  static_cast<int>(gemm.c.rows),
                                  static_cast<int>(gemm.c.cols),
                                  static_cast<int>(gemm.k),
                                  gemm.flip_a,
                                  gemm.flip_b};
    return WithFloatType(gemm.c.dtype, [&]<typename T>(T) {
      return ToStatus(CudaSmallProduct<T>(context.stream, product), "multiplying");
    });
  }
  if (const std::optional<TallProduct> tall = AsTall(gemm);
      tall.has_value() && !attrs.allows_tf32) {
    if (!gemm.flip_a) return ToStatus(CudaTallProduct(context.stream, *tall), "multiplying");
    if (const int parts = CrossPartsFor(*tall, context.multiprocessors, args.workspace_bytes);
        parts > 0) {
      return ToStatus(
          CudaTallCrossProduct(context.stream, *tall, parts, static_cast<float*>(args.workspace)),
          "multiplying");
    }
  }
  WEIR_RETURN_IF_ERROR(SetBlasWorkspace(context, args.workspace, args.workspace_bytes));
  const auto type = static_cast<cudaDataType>(InfoOf(gemm.c.dtype).cuda);
  const cublasComputeType_t compute = ByFloatType(
      gemm.c.dtype, attrs.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
      CUBLAS_COMPUTE_64F);
  return WithFloatType(gemm.c.dtype, [&]<typename T>(T zero) {
    const T one = 1;
    return ToStatus(
        cublasGemmEx_64(context.blas, gemm.flip_b ? CUBLAS_OP_T : CUBLAS_OP_N,
                        gemm.flip_a ? CUBLAS_OP_T : CUBLAS_OP_N, gemm.c.cols, gemm.c.rows, gemm.k,
                        &one, gemm.b.data, type, gemm.b.cols, gemm.a.data, type, gemm.a.cols, &zero,
                        gemm.c.data, type, gemm.c.cols, compute, CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
  });
}

}  // namespace

// Calling cuBLAS takes three times as long as a plain launch.
bool IsSmallProduct(MatMulAttrs attrs, const Shape& a, const Shape& c) {
  const int64_t k = attrs.Terms(a);
  if (k > 2048) return false;
  if (IsTinyProduct(c, k)) return true;
  return c.cells() <= 1 << 16 && RoundUp<int64_t>(c.rows, kTileRows) *
                                         RoundUp<int64_t>(c.cols, kTileCols) *
                                         std::max<int64_t>(k, 64) <=
                                     1 << 23;
}

absl::Status SetBlasWorkspace(const StreamContext& context, void* workspace, size_t bytes) {
  constexpr size_t kLeastSafe = size_t{16} << 10;  // With less, a call may fail.
  return ToStatus(bytes >= kLeastSafe ? cublasSetWorkspace(context.blas, workspace, bytes)
                                      : cublasSetStream(context.blas, context.stream),
                  "cublasSetWorkspace");
}

absl::Status RunMatMul(MatMulAttrs attrs, const StreamContext& context, const KernelArgs& args) {
  return context.stream != nullptr ? RunOnCuda(attrs, context, args) : RunOnCpu(attrs, args);
}

std::unique_ptr<Kernel> MakeMatMul(const KernelSpec& spec, DeviceKind device) {
  if (IsSmallProduct(spec.attrs<MatMulAttrs>(), spec.inputs[0], spec.outputs[0]))
    return KernelOf(spec, RunMatMul);
  return KernelOf(spec, RunMatMul,
                  {.optional_workspace = device == DeviceKind::kCuda ? kBlasWorkspace : 0,
                   .recording = Recording::kCaptured});
}

}  // namespace weir
