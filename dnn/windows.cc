// The operators that slide a window over images: convolution and pooling.

#include <algorithm>
#include <memory>
#include <vector>

#include "dnn/checks.h"
#include "kernels/dnn/convolution.h"
#include "kernels/dnn/pooling.h"
#include "ops/cellwise.h"
#include "weir/cellwise.h"
#include "weir/structure.h"

namespace weir {
namespace {

constexpr int64_t kMostOption = 1 << 15;

bool IsWithin(Extent extent, int64_t least, int64_t most) {
  return std::min(extent.height, extent.width) >= least &&
         std::max(extent.height, extent.width) <= most;
}

// The sizes must have passed their checks.
Geometry Slide(Application& application, const Tensor& x, int64_t filters, Extent window,
               const ConvOptions& options) {
  const auto& [stride, padding, dilation, allow_tf32] = options;
  const Geometry geometry = {
      .channels = x.channels,
      .filters = filters,
      .down = {x.height, window.height, stride.height, padding.height, dilation.height},
      .across = {x.width, window.width, stride.width, padding.width, dilation.width}};
  application.Require(geometry.down.slack() >= 0 && geometry.across.slack() >= 0,
                      "the window is larger than the padded image");
  return geometry;
}

Tensor OutputOf(const Geometry& geometry) {
  return {{}, geometry.filters, geometry.down.outputs(), geometry.across.outputs()};
}

Tensor Failed(const Application& application) { return {ErrorMatrix(application.status())}; }

// A node's attribute is its pass, and its payload the rest.
template <typename Payload>
const Payload& PayloadOf(const Node& node) {
  return *static_cast<const Payload*>(node.payload().get());
}

// For all of the node's images, and each cell of a window.
double WindowCells(const Node& node, const Geometry& geometry) {
  return static_cast<double>(node.inputs()[0]->shape().rows) * geometry.filters *
         geometry.output_plane() * geometry.taps();
}

class ConvolutionOp final : public OpDef {
 public:
  constexpr ConvolutionOp() : OpDef({.name = "Conv2d"}) {}

  std::string_view Name(const Operator& op) const override {
    return weir::Name(op.attrs<ConvPass>());
  }
  std::string Describe(const Node& node) const override {
    const auto& convolution = PayloadOf<Convolution>(node);
    return absl::StrCat(" ", ToString(convolution.geometry),
                        convolution.allow_tf32 ? " in TF32" : "");
  }

  std::optional<double> Flops(const Node& node) const override {
    const Geometry& geometry = PayloadOf<Convolution>(node).geometry;
    return 2 * WindowCells(node, geometry) * geometry.channels;
  }
  // The library may lay each slab out anew.
  size_t WorkspaceBytes(const Node& node, int64_t slab_rows, size_t) const override {
    size_t bytes = 0;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (Rows(node, Side::kRows).Cuts(i))
        bytes += WithLength(node.inputs()[i]->shape(), Side::kRows, slab_rows).bytes();
    }
    return bytes;
  }
  bool UsesLibrary(const Node&) const override { return true; }

  RowRule Rows(const Node& node, Side side) const override {
    if (side == Side::kCols) return {};
    const bool is_summed = node.attrs<ConvPass>() == ConvPass::kFilterGradient;
    return {.form = is_summed ? Form::kSummed : Form::kByRows,
            .cut = RowRule::First(is_summed ? 2 : 1),
            .needs_slabs = true};
  }

  std::unique_ptr<Kernel> MakeKernel(const Node& node, const KernelSpec& spec,
                                     const Backend& backend) const override {
    const auto& convolution = PayloadOf<Convolution>(node);
    if (backend.device == DeviceKind::kCpu) return MakeCpuConvolution(convolution, spec);
    return MakeCudnnConvolution(convolution, spec, *backend.modules);
  }
};

class PoolingOp final : public OpDef {
 public:
  constexpr PoolingOp() : OpDef({.name = "Pool"}) {}

  std::string_view Name(const Operator& op) const override {
    return weir::Name(op.attrs<PoolPass>());
  }
  std::string Describe(const Node& node) const override {
    return " " + ToString(PayloadOf<Geometry>(node));
  }
  std::optional<double> Flops(const Node& node) const override {
    return WindowCells(node, PayloadOf<Geometry>(node));
  }
  // The position of each window's largest cell.
  size_t WorkspaceBytes(const Node& node, int64_t, size_t) const override {
    const bool finds_largest = node.attrs<PoolPass>() == PoolPass::kMaxGradient;
    return finds_largest ? node.inputs()[0]->shape().cells() * sizeof(int32_t) : 0;
  }
  RowRule Rows(const Node&, Side side) const override {
    return {.form = side == Side::kRows ? Form::kByRows : Form::kWhole};
  }
  std::unique_ptr<Kernel> MakeKernel(const Node& node, const KernelSpec& spec,
                                     const Backend&) const override {
    return MakePooling(spec.attrs<PoolPass>(), PayloadOf<Geometry>(node), spec);
  }
};

constexpr ConvolutionOp kConvolution;
constexpr PoolingOp kPooling;

// The kernels get 16-bit cells as floats.
template <typename Payload>
Matrix Build(const Operator& op, const Payload& payload, const Nodes& inputs, const Shape& shape) {
  std::vector<Matrix> wide;
  for (const NodePtr& input : inputs) wide.push_back(Widened(MatrixOf(input)));
  return Cast(Application(op, NodesOf(wide))
                  .With(std::make_shared<const Payload>(payload), Key::Digest(ToString(payload)))
                  .Build({shape.rows, shape.cols, wide[0].dtype()}),
              shape.dtype);
}

// `dy` is null for the forward pass.
Tensor Convolve(ConvPass pass, const Tensor& x, const Tensor& filters, const Tensor* dy,
                const ConvOptions& options) {
  Nodes operands = {NodeOf(x.matrix), NodeOf(filters.matrix)};
  if (dy != nullptr) operands.push_back(NodeOf(dy->matrix));
  const Operator op(kConvolution, pass);
  Application checks(Name(op), operands);
  RequireTensor(checks.RequireType(kAllFloatingTypes), x);
  RequireTensor(checks, filters);
  checks
      .Require(filters.channels == x.channels,
               "the filters and the images differ in their channels")
      .Require(filters.matrix.rows() > 0, "there are no filters")
      .Require(
          IsWithin(options.stride, 1, kMostOption) && IsWithin(options.dilation, 1, kMostOption),
          "strides and dilations must be from 1 to 32768")
      .Require(IsWithin(options.padding, 0, kMostOption), "padding must be from 0 to 32768");
  if (!checks.ok()) return Failed(checks);
  const Convolution convolution = {
      Slide(checks, x, filters.matrix.rows(), {filters.height, filters.width}, options), pass,
      options.allow_tf32};
  const Tensor output = OutputOf(convolution.geometry);
  const int64_t images = x.matrix.rows();
  checks.Require(
      std::max(x.matrix.shape().cells(), filters.matrix.shape().cells()) <= kMostTensorCells &&
          ImageCells(output) * static_cast<double>(std::max<int64_t>(images, 1)) <=
              kMostTensorCells,
      "an operand or the result has more than 2^31 - 1 cells");
  if (dy != nullptr) RequireGradient(checks, *dy, images, output);
  if (!checks.ok()) return Failed(checks);

  Tensor result = output;
  Shape shape = {images, static_cast<int64_t>(ImageCells(output)), x.matrix.dtype()};
  if (pass == ConvPass::kInputGradient) {
    operands = {operands[2], operands[1]};
    result = x;
    shape = x.matrix.shape();
  } else if (pass == ConvPass::kFilterGradient) {
    operands = {operands[0], operands[2]};
    result = filters;
    shape = filters.matrix.shape();
  }
  if (images == 0) return result.With(Fill(shape.rows, shape.cols, 0, shape.dtype));
  return result.With(Build(op, convolution, operands, shape));
}

Tensor Pool(PoolPass pass, const Tensor& x, const Tensor* dy, const PoolOptions& options) {
  Nodes operands = {NodeOf(x.matrix)};
  if (dy != nullptr) operands.insert(operands.begin(), NodeOf(dy->matrix));
  const Operator op(kPooling, pass);
  Application checks(Name(op), operands);
  RequireTensor(checks.RequireType(kAllFloatingTypes), x);
  const auto& [window, stride, padding] = options;
  checks
      .Require(IsWithin(window, 1, kMostTensorCells) &&
                   IsWithin(stride.value_or(window), 1, kMostTensorCells),
               "windows and strides must be from 1 to 2^31 - 1")
      .Require(IsWithin(padding, 0, kMostOption) && padding.height <= window.height / 2 &&
                   padding.width <= window.width / 2,
               "padding must be from 0 to half the window, and at most 32768");
  if (!checks.ok()) return Failed(checks);
  const Geometry geometry =
      Slide(checks, x, x.channels, window, {.stride = stride.value_or(window), .padding = padding});
  const Tensor output = OutputOf(geometry);
  if (dy != nullptr) RequireGradient(checks, *dy, x.matrix.rows(), output);
  if (!checks.ok()) return Failed(checks);

  if (pass == PoolPass::kAverageGradient) operands.pop_back();
  const Tensor& result = dy != nullptr ? x : output;
  return result.With(
      Build(op, geometry, operands,
            {x.matrix.rows(), static_cast<int64_t>(ImageCells(result)), x.matrix.dtype()}));
}

}  // namespace

Tensor Conv2d(const Tensor& x, const Tensor& filters, const ConvOptions& options) {
  return Convolve(ConvPass::kForward, x, filters, nullptr, options);
}

Tensor Conv2dInputGradient(const Tensor& x, const Tensor& filters, const Tensor& dy,
                           const ConvOptions& options) {
  return Convolve(ConvPass::kInputGradient, x, filters, &dy, options);
}

Tensor Conv2dFilterGradient(const Tensor& x, const Tensor& filters, const Tensor& dy,
                            const ConvOptions& options) {
  return Convolve(ConvPass::kFilterGradient, x, filters, &dy, options);
}

Tensor MaxPool(const Tensor& x, const PoolOptions& options) {
  return Pool(PoolPass::kMax, x, nullptr, options);
}

Tensor MaxPoolGradient(const Tensor& x, const Tensor& dy, const PoolOptions& options) {
  return Pool(PoolPass::kMaxGradient, x, &dy, options);
}

Tensor AveragePool(const Tensor& x, const PoolOptions& options) {
  return Pool(PoolPass::kAverage, x, nullptr, options);
}

Tensor AveragePoolGradient(const Tensor& x, const Tensor& dy, const PoolOptions& options) {
  return Pool(PoolPass::kAverageGradient, x, &dy, options);
}

}  // namespace weir
