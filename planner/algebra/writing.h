// From a term to nodes, and to words.

#ifndef WEIR_PLANNER_ALGEBRA_WRITING_H_
#define WEIR_PLANNER_ALGEBRA_WRITING_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "planner/algebra/terms.h"

namespace weir {

// A matrix of `root`'s shape and type, on what `matrix_for` gives for the nodes in the term. It
// carries an error if an operand, such as the diagonal matrix of some factors, has too many cells.
Matrix BuildTerm(const Term& term, const Node& root,
                 absl::FunctionRef<Matrix(const NodePtr&)> matrix_for);

// For example "(A B) C as A (B C), where A is 9x9 double, B is 9x9 double, C is 9x1 double".
std::string DescribeRewrite(const Term& written, const Term& chosen);

}  // namespace weir

#endif  // WEIR_PLANNER_ALGEBRA_WRITING_H_
