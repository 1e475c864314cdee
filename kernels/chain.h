// Two kernels as one.

#ifndef WEIR_KERNELS_CHAIN_H_
#define WEIR_KERNELS_CHAIN_H_

#include <memory>
#include <string>
#include "kernels/kernel.h"

namespace weir {

// `first` takes that many inputs, and leaves its result in the workspace. `second` takes that and
// the other inputs.
std::unique_ptr<Kernel> MakeChain(std::string name, std::unique_ptr<Kernel> first, size_t inputs,
                                  const Shape& between, std::unique_ptr<Kernel> second);

}  // namespace weir

#endif  // WEIR_KERNELS_CHAIN_H_
