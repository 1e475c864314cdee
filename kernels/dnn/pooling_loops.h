// Pooling's loop bodies. A row is one channel of one image. Gradients gather, so that their sums
// have a fixed order.

#ifndef WEIR_KERNELS_DNN_POOLING_LOOPS_H_
#define WEIR_KERNELS_DNN_POOLING_LOOPS_H_

#include "kernels/dnn/geometry.h"
#include "kernels/loop_body.h"

namespace weir {

struct Interval {
  int64_t begin, end;
};

// The cells of the image in an output's window. There is at least one.
WEIR_INLINE Interval WindowOf(const Sweep& sweep, int64_t output) {
  const int64_t begin = sweep.Input(output, 0);
  const int64_t end = begin + sweep.window;
  return {begin < 0 ? 0 : begin, end < sweep.size ? end : sweep.size};
}

// The outputs whose windows have this cell.
WEIR_INLINE Interval OutputsOver(const Sweep& sweep, int64_t input) {
  const int64_t padded = input + sweep.padding;
  const int64_t end = padded / sweep.stride + 1;
  const int64_t outputs = sweep.outputs();
  return {padded < sweep.window ? 0 : (padded - sweep.window) / sweep.stride + 1,
          end < outputs ? end : outputs};
}

// Calls `visit` with each position in a rectangle of a plane that is `width` wide.
template <typename Visit>
WEIR_INLINE void ForEachIn(Interval down, Interval across, int64_t width, Visit visit) {
  for (int64_t i = down.begin; i < down.end; ++i) {
    for (int64_t j = across.begin; j < across.end; ++j) visit(i * width + j);
  }
}

// The sum of the cells that `each` passes to its argument, over `divisor`. If that sum overflows,
// it is taken again in a larger unit.
template <typename T, typename Each>
WEIR_INLINE T SumOver(int64_t divisor, Each each) {
  constexpr double kLargeUnit = 0x1p64;
  double sum = 0;
  each([&](T cell) { sum += cell; });
  if (sizeof(T) < sizeof sum || isfinite(sum))
    return static_cast<T>(divisor == 1 ? sum : sum / static_cast<double>(divisor));
  sum = 0;
  each([&](T cell) { sum += cell / kLargeUnit; });
  return static_cast<T>(sum / static_cast<double>(divisor) * kLargeUnit);
}

// Either result may be null.
template <typename T>
struct FindLargest {
  Geometry geometry;
  int64_t outputs_across, output_plane;
  const T* x;
  T* largest;
  int32_t* winners;

  WEIR_INLINE void operator()(int64_t row, int64_t output) const {
    const Interval down = WindowOf(geometry.down, output / outputs_across);
    const Interval across = WindowOf(geometry.across, output % outputs_across);
    const T* const plane = x + row * geometry.input_plane();
    int64_t winner = down.begin * geometry.across.size + across.begin;
    T best = plane[winner];
    ForEachIn(down, across, geometry.across.size, [&](int64_t at) {
      if (plane[at] <= best || (scalar::IsNotANumber(best) && !scalar::IsNotANumber(plane[at])))
        return;
      best = plane[at];
      winner = at;
    });
    if (largest != nullptr) largest[row * output_plane + output] = best;
    if (winners != nullptr) winners[row * output_plane + output] = static_cast<int32_t>(winner);
  }
};

template <typename T>
struct AverageWindows {
  Geometry geometry;
  int64_t outputs_across, output_plane;
  const T* x;
  T* averages;

  WEIR_INLINE void operator()(int64_t row, int64_t output) const {
    const T* const plane = x + row * geometry.input_plane();
    averages[row * output_plane + output] = SumOver<T>(geometry.taps(), [&](auto add) {
      ForEachIn(WindowOf(geometry.down, output / outputs_across),
                WindowOf(geometry.across, output % outputs_across), geometry.across.size,
                [&](int64_t at) { add(plane[at]); });
    });
  }
};

// Without `winners`, every cell of a window gets an equal share.
template <typename T>
struct GatherGradients {
  Geometry geometry;
  int64_t outputs_across, output_plane;
  const T* dy;
  const int32_t* winners;
  T* dx;

  WEIR_INLINE void operator()(int64_t row, int64_t input) const {
    const int64_t first = row * output_plane;
    const int64_t shares = winners == nullptr ? geometry.taps() : 1;
    dx[row * geometry.input_plane() + input] = SumOver<T>(shares, [&](auto add) {
      ForEachIn(OutputsOver(geometry.down, input / geometry.across.size),
                OutputsOver(geometry.across, input % geometry.across.size), outputs_across,
                [&](int64_t at) {
                  if (winners == nullptr || winners[first + at] == input) add(dy[first + at]);
                });
    });
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_DNN_POOLING_LOOPS_H_
