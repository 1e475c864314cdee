// A result of a Function, copied so that it can be cached under the key of the call.

#ifndef WEIR_OPS_CALL_H_
#define WEIR_OPS_CALL_H_

#include <cstdint>
#include "lineage/op_def.h"

namespace weir {

struct CallAttrs {
  int64_t index = 0;
  int64_t results = 0;
  int64_t nanoseconds = 0;  // That the function's body took.
};

// Of (the result). Its payload is the function's name.
extern const OpDef& kCallOp;

}  // namespace weir

#endif  // WEIR_OPS_CALL_H_
