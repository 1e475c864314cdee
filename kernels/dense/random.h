// RandomUniform and RandomNormal, with their standard parameters, on either device.

#ifndef WEIR_KERNELS_DENSE_RANDOM_H_
#define WEIR_KERNELS_DENSE_RANDOM_H_

#include "base/shape.h"
#include "kernels/dense/draws.h"
#include "kernels/for_each.h"
#include "kernels/kernel.h"

namespace weir {

struct RandomAttrs {
  uint64_t seed = 0;
  int64_t skipped = 0;  // The cells that come before these.
};

// It takes the seed as its one scalar, and not from the attributes.
template <bool kIsNormal>
absl::Status RunRandom(RandomAttrs attrs, const StreamContext& context, const KernelArgs& args) {
  constexpr int64_t kCost = 16;
  const View& out = args.outputs[0];
  return WithFloatType(out.dtype, [&]<typename T>(T) {
    const auto [seed, is_on_device] = args.scalars;
    const DrawPairs<T> draw = {out.as<T>(),
                               attrs.skipped,
                               out.cells(),
                               is_on_device ? 0 : *seed,
                               is_on_device ? seed : nullptr,
                               kIsNormal};
    return ForEach(context, 1, CeilDiv<int64_t>(attrs.skipped % 2 + out.cells(), 2), draw, kCost);
  });
}

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_RANDOM_H_
