// Each pass is a product with an image's patches: a row for each cell of a filter, and a column for
// each output.

#include <cblas.h>

#include <algorithm>

#include "async/parallel.h"
#include "base/dtype.h"
#include "kernels/dnn/convolution.h"

namespace weir {
namespace {

// Whole rows of the output, from `top` up to `bottom`.
struct Band {
  int64_t top, bottom;
};

template <typename T>
class CpuConvolution final : public Kernel {
 public:
  CpuConvolution(const Convolution& convolution, int64_t images)
      : Kernel({.name = std::string(Name(convolution.pass))}),
        pass_(convolution.pass),
        geometry_(convolution.geometry),
        images_(images),
        depth_(geometry_.channels * geometry_.taps()),
        row_bytes_(depth_ * geometry_.across.outputs() * sizeof(T)) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override { return row_bytes_; }
  size_t OptionalWorkspaceBytes() const override {
    return std::min(row_bytes_ * geometry_.down.outputs(), size_t{2} << 20);
  }

  absl::Status Run(const StreamContext&, const KernelArgs& args) const override {
    if (pass_ != ConvPass::kForward)
      std::fill_n(args.outputs[0].as<T>(), args.outputs[0].cells(), 0);
    const ConvOperands all(pass_, args);
    const int64_t rows = geometry_.down.outputs();
    const auto band_rows = static_cast<int64_t>(args.workspace_bytes / row_bytes_);
    for (int64_t image = 0; image < images_; ++image) {
      T* const x = static_cast<T*>(all.x) + image * geometry_.channels * geometry_.input_plane();
      T* const y = static_cast<T*>(all.y) + image * geometry_.filters * geometry_.output_plane();
      for (int64_t top = 0; top < rows; top += band_rows) {
        RunBand({top, std::min(top + band_rows, rows)}, x, static_cast<T*>(all.filters),
                y + top * geometry_.across.outputs(), static_cast<T*>(args.workspace));
      }
    }
    return absl::OkStatus();
  }

 private:
  void RunBand(Band band, T* x, T* filters, T* y, T* patches) const {
    const int64_t width = (band.bottom - band.top) * geometry_.across.outputs();
    const int64_t count = geometry_.filters;
    const int64_t plane = geometry_.output_plane();
    if (pass_ == ConvPass::kInputGradient) {
      Gemm(CblasRowMajor, CblasTrans, CblasNoTrans, depth_, width, count, 1, filters, depth_, y,
           plane, 0, patches, width);
      return ForEachPair(band, x, patches, [](T* cell, T& patch) {
        if (cell != nullptr) *cell += patch;
      });
    }
    ForEachPair(band, x, patches, [](T* cell, T& patch) { patch = cell != nullptr ? *cell : 0; });
    if (pass_ == ConvPass::kForward) {
      Gemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, count, width, depth_, 1, filters, depth_,
           patches, width, 0, y, plane);
    } else {
      Gemm(CblasRowMajor, CblasNoTrans, CblasTrans, count, depth_, width, 1, y, plane, patches,
           width, 1, filters, depth_);
    }
  }

  static void Gemm(auto... arguments) { ByType<T>(cblas_sgemm, cblas_dgemm)(arguments...); }

  // Visits each cell of the patches with its cell of the image, which is null in the padding. One
  // thread visits all of a channel, in a fixed order.
  void ForEachPair(Band band, T* x, T* patches, auto visit) const {
    const Sweep& down = geometry_.down;
    const Sweep& across = geometry_.across;
    const int64_t outputs = across.outputs();
    const int64_t per_channel = geometry_.taps() * (band.bottom - band.top) * outputs;
    ParallelFor(geometry_.channels, (1 << 15) / per_channel + 1, [&](int64_t begin, int64_t end) {
      T* patch = patches + begin * per_channel;
      for (int64_t depth = begin * geometry_.taps(); depth < end * geometry_.taps(); ++depth) {
        T* const plane = x + depth / geometry_.taps() * geometry_.input_plane();
        const int64_t tap_down = depth / across.window % down.window;
        const int64_t tap_across = depth % across.window;
        for (int64_t row = band.top; row < band.bottom; ++row) {
          const int64_t i = down.Input(row, tap_down);
          for (int64_t col = 0; col < outputs; ++col) {
            const int64_t j = across.Input(col, tap_across);
            const bool is_inside = i >= 0 && i < down.size && j >= 0 && j < across.size;
            visit(is_inside ? plane + i * across.size + j : nullptr, *patch++);
          }
        }
      }
    });
  }

  const ConvPass pass_;
  const Geometry geometry_;
  const int64_t images_;
  const int64_t depth_;
  const size_t row_bytes_;  // Of the patches for one row of the output.
};

}  // namespace

std::unique_ptr<Kernel> MakeCpuConvolution(const Convolution& convolution, const KernelSpec& spec) {
  const Shape& first = spec.inputs[0];
  return WithFloatType(first.dtype, [&]<typename T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<CpuConvolution<T>>(convolution, first.rows);
  });
}

}  // namespace weir
