// Users' cell and row operators.

#ifndef WEIR_OPS_USER_OPS_H_
#define WEIR_OPS_USER_OPS_H_

#include <memory>
#include "lineage/node.h"
#include "weir/user_body.h"

namespace weir {

// Of (x, sides, scalars, row index, column index).
struct UserCellAttrs {
  int sides = 0;
};

inline std::shared_ptr<const CellBody> CellBodyOf(const Node& node) {
  return std::static_pointer_cast<const CellBody>(node.payload());
}

}  // namespace weir

#endif  // WEIR_OPS_USER_OPS_H_
