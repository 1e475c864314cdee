#include "kernels/dense/matmul.h"

#include <cblas.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "base/dtype.h"
#include "base/host_memory.h"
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

// One product, or the first of a batch. c is m x n, and the inner size is k.
struct Gemm {
  Gemm(MatMulAttrs attrs, const KernelArgs& args)
      : a(args.inputs[0]),
        b(args.inputs[1]),
        c(args.outputs[0]),
        flip_a(attrs.is_flipped[0]),
        flip_b(attrs.is_flipped[1]),
        k(attrs.Terms(a)) {
    for (View* view : {&a, &b, &c}) view->rows /= attrs.batches;
  }

  Gemm Member(int64_t index) const {
    Gemm member = *this;
    for (View* view : {&member.a, &member.b, &member.c})
      view->data = static_cast<char*>(view->data) + index * view->bytes();
    return member;
  }

  View a, b, c;
  bool flip_a, flip_b;
  int64_t k;
};

// Adds to c if `kept` is 1.
template <typename T>
void CallBlas(const Gemm& gemm, T kept) {
  ByType<T>(cblas_sgemm, cblas_dgemm)(
      CblasRowMajor, gemm.flip_a ? CblasTrans : CblasNoTrans,
      gemm.flip_b ? CblasTrans : CblasNoTrans, gemm.c.rows, gemm.c.cols, gemm.k, T{1},
      gemm.a.as<T>(), gemm.a.cols, gemm.b.as<T>(), gemm.b.cols, kept, gemm.c.as<T>(), gemm.c.cols);
}

struct Run {
  int64_t begin, end;
};

// Some lines and terms of a 16-bit operand as floats, laid out as the operand is.
View Widened(const View& from, bool is_by_lines, Run lines, Run terms, std::vector<float>& room) {
  const Run rows = is_by_lines ? lines : terms;
  const Run cols = is_by_lines ? terms : lines;
  const int64_t width = cols.end - cols.begin;
  room.resize((rows.end - rows.begin) * width);
  WithTypeIn<kSixteenBitTypes>(from.dtype, [&]<typename T>(T) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      std::copy_n(from.as<T>() + row * from.cols + cols.begin, width,
                  room.data() + (row - rows.begin) * width);
    }
  });
  return {{rows.end - rows.begin, width, DType::kFloat}, room.data()};
}

// BLAS gets floats, a block at a time.
void MultiplySixteenBit(const Gemm& gemm) {
  constexpr int64_t kSide = 1024;
  const auto run = [](int64_t begin, int64_t all) {
    return Run{begin, std::min(begin + kSide, all)};
  };
  std::vector<float> a, b, sums;
  Gemm block = gemm;
  for (int64_t top = 0; top < gemm.c.rows; top += kSide) {
    for (int64_t left = 0; left < gemm.c.cols; left += kSide) {
      const Run rows = run(top, gemm.c.rows);
      const Run cols = run(left, gemm.c.cols);
      sums.resize((rows.end - top) * (cols.end - left));
      block.c = {{rows.end - top, cols.end - left, DType::kFloat}, sums.data()};
      for (int64_t first = 0; first < gemm.k; first += kSide) {
        const Run terms = run(first, gemm.k);
        block.a = Widened(gemm.a, !gemm.flip_a, rows, terms, a);
        block.b = Widened(gemm.b, gemm.flip_b, cols, terms, b);
        block.k = terms.end - first;
        CallBlas(block, first == 0 ? 0.0F : 1.0F);
      }
      WithTypeIn<kAllFloatingTypes>(gemm.c.dtype, [&]<typename T>(T) {
        for (int64_t row = 0; row < block.c.rows; ++row) {
          const float* const line = sums.data() + row * block.c.cols;
          std::transform(line, line + block.c.cols,
                         gemm.c.as<T>() + (top + row) * gemm.c.cols + left,
                         scalar::Convert<T, float>);
        }
      });
    }
  }
}

absl::Status RunOnCpu(MatMulAttrs attrs, const Gemm& gemm) {
  WEIR_RETURN_IF_ERROR(
      ToInt(std::max({gemm.c.rows, gemm.c.cols, gemm.k}), "on the CPU, a side").status());
  for (int64_t index = 0; index < attrs.batches; ++index) {
    if (kSixteenBitTypes.Has(gemm.a.dtype)) {
      MultiplySixteenBit(gemm.Member(index));
    } else {
      WithFloatType(gemm.c.dtype, [&](auto zero) { CallBlas(gemm.Member(index), zero); });
    }
  }
  return absl::OkStatus();
}

// Nothing where cuBLAS is as fast.
std::optional<TallProduct> AsTall(const Gemm& gemm) {
  if (gemm.a.dtype != DType::kFloat || (gemm.flip_a && gemm.flip_b)) return std::nullopt;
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
absl::Status CallCublas(MatMulAttrs attrs, const StreamContext& context, const Gemm& gemm,
                        int64_t members) {
  const auto type = static_cast<cudaDataType>(InfoOf(gemm.a.dtype).cuda);
  const auto result = static_cast<cudaDataType>(InfoOf(gemm.c.dtype).cuda);
  const DType sums = InfoOf(gemm.a.dtype).compute_type;
  const cublasComputeType_t compute =
      ByFloatType(sums, attrs.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                  CUBLAS_COMPUTE_64F);
  const cublasOperation_t op_a = gemm.flip_a ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasOperation_t op_b = gemm.flip_b ? CUBLAS_OP_T : CUBLAS_OP_N;
  const auto& [a, b, c, flip_a, flip_b, k] = gemm;
  return WithFloatType(sums, [&]<typename T>(T zero) {
    const T one = 1;
    return ToStatus(members == 1
                        ? cublasGemmEx_64(context.blas, op_b, op_a, c.cols, c.rows, k, &one, b.data,
                                          type, b.cols, a.data, type, a.cols, &zero, c.data, result,
                                          c.cols, compute, CUBLAS_GEMM_DEFAULT)
                        : cublasGemmStridedBatchedEx_64(
                              context.blas, op_b, op_a, c.cols, c.rows, k, &one, b.data, type,
                              b.cols, b.cells(), a.data, type, a.cols, a.cells(), &zero, c.data,
                              result, c.cols, c.cells(), members, compute, CUBLAS_GEMM_DEFAULT),
                    "cublasGemmEx");
  });
}

absl::Status RunOnCuda(MatMulAttrs attrs, const StreamContext& context, const KernelArgs& args) {
  const Gemm gemm(attrs, args);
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
      tall.has_value() && !attrs.allows_tf32 && !attrs.is_batch) {
    if (!gemm.flip_a) return ToStatus(CudaTallProduct(context.stream, *tall), "multiplying");
    if (const int parts = CrossPartsFor(*tall, context.multiprocessors, args.workspace_bytes);
        parts > 0) {
      return ToStatus(
          CudaTallCrossProduct(context.stream, *tall, parts, static_cast<float*>(args.workspace)),
          "multiplying");
    }
  }
  WEIR_RETURN_IF_ERROR(SetBlasWorkspace(context, args.workspace, args.workspace_bytes));
  const int64_t group = MembersPerCall(attrs, args.inputs[0], args.inputs[1], args.outputs[0]);
  for (int64_t first = 0; first < attrs.batches; first += group) {
    WEIR_RETURN_IF_ERROR(
        CallCublas(attrs, context, gemm.Member(first), std::min(group, attrs.batches - first)));
  }
  return absl::OkStatus();
}

}  // namespace

// Calling cuBLAS takes three times as long as a plain launch.
bool IsSmallProduct(MatMulAttrs attrs, const Shape& a, const Shape& c) {
  const int64_t k = attrs.Terms(a);
  if (k > 2048 || attrs.is_batch || !kFloatTypes.Has(a.dtype)) return false;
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
  const View& c = args.outputs[0];
  if (c.cells() == 0) return absl::OkStatus();
  if (attrs.Terms(args.inputs[0]) == 0) return ZeroBytes(context, c.data, c.bytes());
  return context.stream != nullptr ? RunOnCuda(attrs, context, args)
                                   : RunOnCpu(attrs, Gemm(attrs, args));
}

// Each call starts as well aligned as the first.
int64_t MembersPerCall(MatMulAttrs attrs, const Shape& a, const Shape& b, const Shape& c) {
  constexpr size_t kCallBytes = size_t{64} << 20;
  size_t bytes = 1;
  size_t alignment = kBlockAlignment;
  for (const Shape* shape : {&a, &b, &c}) {
    bytes += shape->bytes() / attrs.batches;
    alignment = std::gcd(alignment, shape->bytes() / attrs.batches);
  }
  return static_cast<int64_t>(RoundUp(CeilDiv(kCallBytes, bytes), kBlockAlignment / alignment));
}

std::unique_ptr<Kernel> MakeMatMul(const KernelSpec& spec, DeviceKind device) {
  if (IsSmallProduct(spec.attrs<MatMulAttrs>(), spec.inputs[0], spec.outputs[0]))
    return KernelOf(spec, RunMatMul);
  return KernelOf(spec, RunMatMul,
                  {.optional_workspace = device == DeviceKind::kCuda ? kBlasWorkspace : 0,
                   .recording = Recording::kCaptured});
}

}  // namespace weir
