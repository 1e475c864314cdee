// The results that a caller asked for, as roots that each fit the budget.

#ifndef WEIR_RUNTIME_SUBMIT_RESULTS_H_
#define WEIR_RUNTIME_SUBMIT_RESULTS_H_

#include <vector>

#include "absl/types/span.h"
#include "lineage/node.h"
#include "planner/options.h"
#include "weir/future.h"

namespace weir {

// A result that can exist on the device only in panels becomes a root for each.
class Results {
 public:
  // Unless they `are_held`, they are to be sent to the host, where an input is already.
  Results(absl::Span<const Matrix> asked, const PlanOptions& options, bool are_held);

  const std::vector<Matrix>& roots() const { return roots_; }

  // Each takes one item for each root, and gives one for each result.
  std::vector<Future<HostMatrix>> Join(std::vector<Future<HostMatrix>> replies) const;
  std::vector<Matrix> Join(std::vector<Matrix> held) const;

 private:
  const absl::Span<const Matrix> asked_;
  std::vector<Matrix> roots_;
  std::vector<size_t> counts_;  // Of each result's roots.
};

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_RESULTS_H_
