// The operators that slide a window over images: convolution and pooling.

#include <algorithm>
#include <utility>

#include "dnn/checks.h"
#include "kernels/dnn/convolution.h"
#include "kernels/dnn/pooling.h"
#include "lineage/extension.h"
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

struct Form {
  int64_t cut = 1;         // So many of the inputs have a row for each image.
  bool is_summed = false;  // The result is a sum over the images.

  double flops_per_image = 0;
};

Matrix Build(Extension extension, const std::string& identity, Nodes inputs, Form form,
             const Shape& shape) {
  const auto payload = std::make_shared<const Extension>(std::move(extension));
  const auto flops = static_cast<int64_t>(std::min(form.flops_per_image, 1e18));
  return Application(payload->name, std::move(inputs))
      .With(payload, Key::Digest(identity))
      .Build({Op::kExtension, {form.cut, form.is_summed ? 1 : 0, flops}}, shape);
}

// `dy` is null for the forward pass.
Tensor Convolve(ConvPass pass, const Tensor& x, const Tensor& filters, const Tensor* dy,
                const ConvOptions& options) {
  Nodes operands = {NodeOf(x.matrix), NodeOf(filters.matrix)};
  if (dy != nullptr) operands.push_back(NodeOf(dy->matrix));
  Application checks(Name(pass), operands);
  RequireTensor(checks.RequireFloating(), x);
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

  Form form = {.flops_per_image = 2 * ImageCells(output) * ImageCells(filters)};
  Tensor result = output;
  Shape shape = {images, static_cast<int64_t>(ImageCells(output)), x.matrix.dtype()};
  if (pass == ConvPass::kInputGradient) {
    operands = {operands[2], operands[1]};
    result = x;
    shape = x.matrix.shape();
  } else if (pass == ConvPass::kFilterGradient) {
    operands = {operands[0], operands[2]};
    form.cut = 2;
    form.is_summed = true;
    result = filters;
    shape = filters.matrix.shape();
  }
  if (images == 0) return result.With(Fill(shape.rows, shape.cols, 0, shape.dtype));
  const auto make_kernel = [convolution](const KernelSpec& spec, ModuleCache* modules) {
    if (modules == nullptr) return MakeCpuConvolution(convolution, spec);
    return MakeCudnnConvolution(convolution, spec, *modules);
  };
  return result.With(Build({std::string(Name(pass)), make_kernel}, ToString(convolution),
                           std::move(operands), form, shape));
}

Tensor Pool(PoolPass pass, const Tensor& x, const Tensor* dy, const PoolOptions& options) {
  Nodes operands = {NodeOf(x.matrix)};
  if (dy != nullptr) operands.insert(operands.begin(), NodeOf(dy->matrix));
  Application checks(Name(pass), operands);
  RequireTensor(checks.RequireFloating(), x);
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
  const Form form = {
      .cut = std::ssize(operands),
      .flops_per_image = ImageCells(output) * static_cast<double>(window.height * window.width)};
  const auto make_kernel = [pass, geometry](const KernelSpec& spec, ModuleCache*) {
    return MakePooling(pass, geometry, spec);
  };
  return result.With(
      Build({std::string(Name(pass)), make_kernel}, absl::StrCat(Name(pass), ToString(geometry)),
            std::move(operands), form,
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
