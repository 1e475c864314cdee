// From nodes to a term.

#ifndef WEIR_PLANNER_ALGEBRA_READING_H_
#define WEIR_PLANNER_ALGEBRA_READING_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "planner/algebra/terms.h"

namespace weir {

struct Reading {
  const Term* term;                 // Grouped as it was written.
  std::vector<const Node*> opened;  // The nodes below the root that it stands for too.
};

// For a node that invites algebra. It looks only through nodes that are `hidden`: nothing else can
// read them, so it does not matter that their values are never computed.
Reading ReadTerm(const Node& root, absl::FunctionRef<bool(const Node&)> is_hidden, Terms& terms);

}  // namespace weir

#endif  // WEIR_PLANNER_ALGEBRA_READING_H_
