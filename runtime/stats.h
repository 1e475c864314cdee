#ifndef WEIR_RUNTIME_STATS_H_
#define WEIR_RUNTIME_STATS_H_

#include "weir/runtime.h"

namespace weir {

// Adds each of `part`'s figures to `total`'s.
void Accumulate(RuntimeStats& total, const RuntimeStats& part);

}  // namespace weir

#endif  // WEIR_RUNTIME_STATS_H_
