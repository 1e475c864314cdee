// How one call is to be run, and what a caller may learn of its routine.

#ifndef WEIR_RUNTIME_SUBMIT_SUBMISSION_H_
#define WEIR_RUNTIME_SUBMIT_SUBMISSION_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/executable/routine.h"
#include "runtime/jobs/job.h"

namespace weir {

struct Submission {
  const SubmitOptions& options;
  const std::shared_ptr<Account>& account;
  Job::Purpose purpose = Job::Purpose::kResults;
  Job::Arrivals served;  // For a kBatch.
};

// All besides a request's graph that decides how it is planned, or whether it is refused.
struct PlanSetting {
  friend bool operator==(const PlanSetting&, const PlanSetting&) = default;

  int device = 0;
  bool reuse = true;
  bool is_batch = false;
  size_t budget = 0;
  size_t quota = 0;
};

// A request that became a routine as it stood, with nothing rewritten. Any other with the same
// operators, shapes and setting can be given to that routine.
struct PackedRequest {
  PlanSetting setting;
  std::shared_ptr<Routine> routine;
  // As in Routine: those that go through its inbox, that it reads where they are, and whose scalars
  // it takes.
  std::vector<Key> staged, read, scalar_sources;
  std::vector<bool> are_leased;  // By users, of those that it reads.
};

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_SUBMISSION_H_
