// The payloads of user-defined operators' nodes.

#ifndef WEIR_LINEAGE_USER_CALL_H_
#define WEIR_LINEAGE_USER_CALL_H_

#include <memory>
#include <vector>

#include "lineage/node.h"
#include "weir/user_body.h"

namespace weir {

struct UserRowCall {
  std::shared_ptr<const RowBody> body;
  std::vector<double> scalars;
};

inline std::shared_ptr<const CellBody> CellBodyOf(const Node& node) {
  return std::static_pointer_cast<const CellBody>(node.payload());
}

inline const UserRowCall& UserRowCallOf(const Node& node) {
  return *static_cast<const UserRowCall*>(node.payload().get());
}

}  // namespace weir

#endif  // WEIR_LINEAGE_USER_CALL_H_
