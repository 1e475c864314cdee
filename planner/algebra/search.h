// Finding the cheapest way to a term's value.

#ifndef WEIR_PLANNER_ALGEBRA_SEARCH_H_
#define WEIR_PLANNER_ALGEBRA_SEARCH_H_

#include "planner/algebra/terms.h"

namespace weir {

// A term that is equal to `written` by the associative and distributive laws, and costs no more.
// Each chain of products gets its best order. A sum in a chain may be multiplied out, and a factor
// that the terms of a sum begin or end with may be taken out.
const Term* CheapestForm(const Term* written, Terms& terms);

}  // namespace weir

#endif  // WEIR_PLANNER_ALGEBRA_SEARCH_H_
