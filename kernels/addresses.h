// Views as the words that generated kernels take.

#ifndef WEIR_KERNELS_ADDRESSES_H_
#define WEIR_KERNELS_ADDRESSES_H_

#include <cstdint>

#include "weir/types.h"

namespace weir {

// What Csr::Tagged() takes or, for a dense view, just its address.
inline int64_t TaggedAddress(const View& view) {
  return reinterpret_cast<intptr_t>(view.data) +
         (view.is_sparse() && view.index_bytes() == 8 ? 1 : 0);
}

}  // namespace weir

#endif  // WEIR_KERNELS_ADDRESSES_H_
