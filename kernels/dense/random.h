// RandomUniform and RandomNormal, with their standard parameters, on either device.

#ifndef WEIR_KERNELS_DENSE_RANDOM_H_
#define WEIR_KERNELS_DENSE_RANDOM_H_

#include "base/shape.h"
#include "kernels/dense/draws.h"
#include "kernels/for_each.h"
#include "kernels/kernel.h"

namespace weir {

inline absl::Status RunRandom(const Operator& op, const StreamContext& context,
                              const KernelArgs& args) {
  constexpr int64_t kCost = 16;
  const View& out = args.outputs[0];
  return WithFloatType(out.dtype, [&]<typename T>(T) {
    const DrawPairs<T> draw = {out.as<T>(), op.ints[1], out.cells(),
                               static_cast<uint64_t>(op.ints[0]), op.op == Op::kRandomNormal};
    return ForEach(context, 1, CeilDiv<int64_t>(op.ints[1] % 2 + out.cells(), 2), draw, kCost);
  });
}

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_RANDOM_H_
