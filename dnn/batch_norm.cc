// Batch normalisation, as formulas that the planner fuses.
//
// Cells are computed in their own type or, if that has 16 bits, as floats, and each channel's
// numbers are columns of doubles. A channel is measured in a unit of its own, so that no
// difference, square or sum leaves the type's range.

#include <cmath>
#include <limits>
#include <optional>

#include "base/shape.h"
#include "dnn/channels.h"
#include "ops/cellwise.h"
#include "weir/cellwise.h"
#include "weir/reductions.h"
#include "weir/structure.h"

namespace weir {
namespace {

Application& RequireOptions(Application& checks, const BatchNormOptions& options) {
  return checks
      .Require(options.epsilon >= 0 && std::isfinite(options.epsilon),
               "epsilon must be finite, and not negative")
      .Require(options.momentum >= 0 && options.momentum <= 1, "momentum must be from 0 to 1");
}

double CellsPerChannel(const Tensor& x) {
  return static_cast<double>(x.matrix.rows() * x.height * x.width);
}

Matrix Wide(const Matrix& vector) { return Cast(AsColumn(vector), DType::kDouble); }
Matrix Rounded(const Tensor& x, const Matrix& cells) { return Cast(cells, x.matrix.dtype()); }

Tensor Widened(const Tensor& x) { return x.With(Widened(x.matrix)); }

int MaxExponent(const Tensor& x) {
  return WithFloatType(x.matrix.dtype(),
                       []<typename T>(T) { return std::numeric_limits<T>::max_exponent; });
}

double SmallestNormal(const Tensor& x) { return std::ldexp(1.0, 2 - MaxExponent(x)); }

Matrix LargestSizes(const Tensor& x) {
  if (x.matrix.rows() == 0) return Fill(x.channels, 1, 0);
  const Matrix by_place = Max(Abs(x.matrix), Axis::kEachCol);
  return Wide(Max(Reshape(by_place, x.channels, x.height * x.width), Axis::kEachRow));
}

// Powers of two that bring the sizes well inside the range of x's type. Most are 1.
Matrix ZoomsFor(const Tensor& x, const Matrix& sizes) {
  Matrix zoom = Fill(x.channels, 1, 1);
  for (const int part : {2, 4, 8}) {
    const double step = std::ldexp(1.0, MaxExponent(x) / part);
    const Matrix zoomed = sizes * zoom;
    zoom = Where(zoomed > step, zoom / step, Where(zoomed < 1 / step, zoom * step, zoom));
  }
  return zoom;
}

// `cells` times each channel's a b. Where that factor is out of range it is applied in two steps,
// which go the same way.
Matrix Scaled(const Tensor& x, const Matrix& cells, const Matrix& a, const Matrix& b) {
  const Matrix factor = a * b;
  const Matrix size = Minimum(Maximum(Abs(factor), SmallestNormal(x)), 1 / SmallestNormal(x));
  const Matrix fits = Equal(Abs(factor), size);
  return cells * OverChannels(x, Where(fits, factor, size)) *
         OverChannels(x, Where(fits, 1, a / size * b));
}

// Of x times `zoom`. The mean is `origin`, which x's type can hold, plus any `shift`.
struct Moments {
  Matrix zoom, origin;
  std::optional<Matrix> shift;
  Matrix variance;

  Matrix Mean() const { return shift.has_value() ? origin + *shift : origin; }

  Matrix Centred(const Tensor& x) const {
    const Matrix from_origin = x.matrix * OverChannels(x, zoom) - OverChannels(x, origin);
    return shift.has_value() ? from_origin - OverChannels(x, *shift) : from_origin;
  }

  ChannelMoments Unzoomed(const Tensor& x) const {
    return {Rounded(x, Mean() / zoom), Rounded(x, variance / zoom / zoom)};
  }
};

// The first pass finds the zoom and a rough mean, and the second measures from that mean.
Moments Measure(const Tensor& x, const BatchNormOptions& options) {
  const double count = CellsPerChannel(x);
  const Matrix sizes = LargestSizes(x);
  const Matrix half_mean = WideChannelSums(x, x.matrix * (0.5 / count));
  Moments moments = {.zoom = ZoomsFor(x, Maximum(sizes, std::sqrt(options.epsilon)))};
  moments.origin = Wide(Rounded(x, half_mean * (2 * moments.zoom)));
  const Matrix from_origin = moments.Centred(x);
  const Matrix shift = WideChannelSums(x, from_origin) / count;
  moments.shift = shift;
  moments.variance =
      Maximum(WideChannelSums(x, from_origin * from_origin) / count - shift * shift, 0);
  return moments;
}

// Nothing is known of the cells, but only a huge mean can make a difference from it overflow.
Moments Given(const Tensor& x, const ChannelMoments& given) {
  const Matrix mean = Wide(given.mean);
  const Matrix zoom =
      Where(Abs(mean) > std::ldexp(1.0, MaxExponent(x) / 2), Fill(x.channels, 1, 0.5), 1);
  return {zoom, mean * zoom, std::nullopt, Wide(given.variance) * zoom * zoom};
}

// In the zoomed unit. Epsilon may underflow there, but its root still counts in a constant channel.
Matrix InverseDeviation(const Moments& moments, const BatchNormOptions& options) {
  const Matrix root = std::sqrt(options.epsilon) * moments.zoom;
  return 1 / Where(Equal(moments.variance, 0), root,
                   Sqrt(moments.variance + options.epsilon * moments.zoom * moments.zoom));
}

Tensor Normalise(const Tensor& x, const Matrix& scale, const Matrix& bias, const Moments& moments,
                 const BatchNormOptions& options) {
  const Tensor wide = Widened(x);
  return x.With(Rounded(
      x, Scaled(wide, moments.Centred(wide), Wide(scale), InverseDeviation(moments, options)) +
             OverChannels(wide, bias)));
}

bool AreTheSame(const ChannelMoments& a, const ChannelMoments& b) {
  return NodeOf(a.mean)->key() == NodeOf(b.mean)->key() &&
         NodeOf(a.variance)->key() == NodeOf(b.variance)->key();
}

}  // namespace

Tensor BatchNorm(const Tensor& x, const Matrix& scale, const Matrix& bias,
                 const ChannelMoments& moments, const BatchNormOptions& options) {
  Application checks = CheckChannels("BatchNorm", x, {scale, bias, moments.mean, moments.variance});
  if (!RequireOptions(checks, options).ok()) return x.With(ErrorMatrix(checks.status()));
  return Normalise(x, scale, bias, Given(Widened(x), moments), options);
}

BatchNormResult BatchNormTraining(const Tensor& x, const Matrix& scale, const Matrix& bias,
                                  const ChannelMoments& running, const BatchNormOptions& options) {
  Application checks =
      CheckChannels("BatchNormTraining", x, {scale, bias, running.mean, running.variance});
  const double count = checks.ok() ? CellsPerChannel(x) : 0;
  if (!RequireOptions(checks, options)
           .Require(count > 1, "a channel needs two cells or more")
           .ok()) {
    const Matrix error = ErrorMatrix(checks.status());
    return {x.With(error), {error, error}, {error, error}};
  }
  const Moments moments = Measure(Widened(x), options);
  const auto blend = [&](const Matrix& old, const Matrix& share) {
    return Rounded(x, (1 - options.momentum) * Wide(old) + share);
  };
  const Matrix mean_share = options.momentum * moments.Mean() / moments.zoom;
  const Matrix variance_share =
      options.momentum * (moments.variance * (count / (count - 1))) / moments.zoom / moments.zoom;
  return {Normalise(x, scale, bias, moments, options),
          moments.Unzoomed(x),
          {blend(running.mean, mean_share), blend(running.variance, variance_share)}};
}

BatchNormGradients BatchNormGradient(const Tensor& x, const Matrix& scale,
                                     const ChannelMoments& batch, const Tensor& dy,
                                     const BatchNormOptions& options) {
  Application checks =
      CheckChannels("BatchNormGradient", x, {scale, batch.mean, batch.variance}, &dy);
  if (!RequireOptions(checks, options).ok()) {
    const Matrix error = ErrorMatrix(checks.status());
    return {x.With(error), error, error};
  }
  const Tensor wide = Widened(x);
  // Rounding to x's type may have lost much of the batch's own moments, so those are taken whole.
  Moments moments = Measure(wide, options);
  if (!AreTheSame(batch, moments.Unzoomed(x))) moments = Given(wide, batch);
  const Matrix inverse = InverseDeviation(moments, options);
  const Matrix normal = Scaled(wide, moments.Centred(wide), Fill(x.channels, 1, 1), inverse);
  const Matrix zoom = ZoomsFor(wide, LargestSizes(dy));
  const Matrix zoomed = Widened(dy.matrix) * OverChannels(wide, zoom);
  const Matrix by_bias = WideChannelSums(wide, zoomed);
  const Matrix by_scale = WideChannelSums(wide, zoomed * normal);
  const double count = CellsPerChannel(x);
  const Matrix direct =
      zoomed - OverChannels(wide, by_bias / count) - normal * OverChannels(wide, by_scale / count);
  return {x.With(Rounded(x, Scaled(wide, direct, Wide(scale), inverse * (moments.zoom / zoom)))),
          Rounded(x, by_scale / zoom), Rounded(x, by_bias / zoom)};
}

}  // namespace weir
