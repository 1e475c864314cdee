#include "kernels/sparse/sampled_product.h"

#include <algorithm>
#include <array>

#include "async/parallel.h"
#include "base/shape.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/attrs.h"
#include "kernels/function_kernel.h"
#include "kernels/sparse/sampled_product_cuda.h"
#include "kernels/widest_vectors.h"

namespace weir {
namespace {

// On the CPU each sum takes its terms one by one. A piece of work has kPieceRows rows and one
// panel's columns, and goes through them kRowsAtOnce rows and kDepth terms at a time.
constexpr int64_t kPieceRows = 256;
constexpr int64_t kRowsAtOnce = 4;
constexpr int64_t kDepth = 256;
constexpr int64_t kVectorBytes = 32;
constexpr int64_t kPanelVectors = 2;

template <typename T>
constexpr int64_t kPanelCols = kPanelVectors * kVectorBytes / sizeof(T);

// Adds `depth` terms, from `first` on, to the sums of kRowsAtOnce rows of a panel.
template <typename T>
WEIR_WIDEST_VECTORS void AddTerms(const Factor<T>& left, int64_t top, int64_t first, int64_t depth,
                                  const T* panel, T* sums) {
  using Vector [[gnu::vector_size(kVectorBytes), gnu::aligned(sizeof(T)), gnu::may_alias]] = T;
  constexpr int64_t kVectors = kRowsAtOnce * kPanelVectors;
  Vector own[kVectors];  // NOLINT(modernize-avoid-c-arrays): a template would drop its attributes.
#pragma GCC unroll 8
  for (int64_t i = 0; i < kVectors; ++i) own[i] = reinterpret_cast<const Vector*>(sums)[i];
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kVectors; ++i) {
      const int64_t row = std::min(top + i / kPanelVectors, left.lines - 1);
      own[i] += left.cells[row * left.by_line + (first + k) * left.by_cell] *
                reinterpret_cast<const Vector*>(panel)[k * kPanelVectors + i % kPanelVectors];
    }
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < kVectors; ++i) reinterpret_cast<Vector*>(sums)[i] = own[i];
}

template <typename T>
void MultiplyPiece(const LineProducts<T>& product, int64_t top, int64_t side) {
  constexpr int64_t kCols = kPanelCols<T>;
  const auto& [left, right, inner, out] = product;
  const int64_t rows = std::min(kPieceRows, left.lines - top);
  const int64_t cols = std::min(kCols, right.lines - side);
  alignas(kVectorBytes) std::array<T, kPieceRows * kCols> sums = {};
  alignas(kVectorBytes) std::array<T, kDepth * kCols> panel = {};
  for (int64_t first = 0; first < inner; first += kDepth) {
    const int64_t depth = std::min(kDepth, inner - first);
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < cols; ++j)
        panel[k * kCols + j] =
            right.cells[(side + j) * right.by_line + (first + k) * right.by_cell];
    }
    for (int64_t row = 0; row < rows; row += kRowsAtOnce)
      AddTerms(left, top + row, first, depth, panel.data(), &sums[row * kCols]);
  }
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(&sums[row * kCols], cols, out + (top + row) * right.lines + side);
}

template <typename T>
void MultiplyOnCpu(const LineProducts<T>& product) {
  const auto panels = CeilDiv(product.right.lines, kPanelCols<T>);
  ParallelFor(CeilDiv(product.left.lines, kPieceRows) * panels, 1, [&](int64_t begin, int64_t end) {
    for (int64_t piece = begin; piece < end; ++piece)
      MultiplyPiece(product, piece / panels * kPieceRows, piece % panels * kPanelCols<T>);
  });
}

template <typename T>
Factor<T> LinesOf(const View& x, bool are_rows) {
  return are_rows ? Factor<T>{x.as<T>(), x.rows, x.cols, 1}
                  : Factor<T>{x.as<T>(), x.cols, 1, x.cols};
}

absl::Status Run(MatMulAttrs attrs, const StreamContext& context, const KernelArgs& args) {
  const View& a = args.inputs[0];
  const View& out = args.outputs[0];
  if (out.cells() == 0) return absl::OkStatus();
  const bool flip_a = attrs.is_flipped[0];
  return WithFloatType(out.dtype, [&]<typename T>(T) {
    const LineProducts<T> product = {LinesOf<T>(a, !flip_a),
                                     LinesOf<T>(args.inputs[1], attrs.is_flipped[1]),
                                     flip_a ? a.rows : a.cols, out.as<T>()};
    if (context.stream != nullptr)
      return ToStatus(CudaSampledOrderProduct(context.stream, product), "multiplying");
    MultiplyOnCpu(product);
    return absl::OkStatus();
  });
}

}  // namespace

std::unique_ptr<Kernel> MakeSampledOrderProduct(const KernelSpec& spec) {
  return KernelOf(spec, Run, {.recording = Recording::kCaptured});
}

}  // namespace weir
