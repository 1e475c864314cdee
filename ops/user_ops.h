// Users' cell and row operators.

#ifndef WEIR_OPS_USER_OPS_H_
#define WEIR_OPS_USER_OPS_H_

#include "kernels/fused/program.h"
#include "lineage/node.h"

namespace weir {

// Of (x, sides, scalars, row index, column index).
struct UserCellAttrs {
  int sides = 0;
};

UserCode UserCodeOf(const Node& node);

}  // namespace weir

#endif  // WEIR_OPS_USER_OPS_H_
