// Giving up the planning of a request that is no longer wanted.

#ifndef WEIR_PLANNER_CANCELLATION_H_
#define WEIR_PLANNER_CANCELLATION_H_

#include <cstddef>
#include "absl/status/status.h"
#include "planner/options.h"

namespace weir {

// Calls PlanOptions::check_wanted once in kNodesPerPoll nodes, and so never for a small request.
// For one thread. The options must outlive it.
class CancellationPoll {
 public:
  explicit CancellationPoll(const PlanOptions& options) : options_(options) {}

  // Counts the work on so many nodes. Once true, it stays true.
  bool IsCancelled(size_t nodes = 1) {
    unpolled_ += nodes;
    if (unpolled_ < kNodesPerPoll) return false;
    if (status_.ok() && options_.check_wanted != nullptr) status_ = options_.check_wanted();
    if (status_.ok()) unpolled_ = 0;
    return !status_.ok();
  }

  // The cause, once IsCancelled() has been true.
  const absl::Status& status() const { return status_; }

 private:
  const PlanOptions& options_;
  size_t unpolled_ = 0;
  absl::Status status_;
};

}  // namespace weir

#endif  // WEIR_PLANNER_CANCELLATION_H_
