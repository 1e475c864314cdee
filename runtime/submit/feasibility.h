// Finding what can never run, before it is counted or displaces anything.

#ifndef WEIR_RUNTIME_SUBMIT_FEASIBILITY_H_
#define WEIR_RUNTIME_SUBMIT_FEASIBILITY_H_

#include <cstddef>
#include <optional>
#include <vector>
#include "absl/types/span.h"
#include "planner/plan.h"
#include "runtime/jobs/account.h"
#include "weir/matrix.h"

namespace weir {

// Of the runtime's largest device.
struct Room {
  size_t budget = 0;
  size_t all_tiers = 0;
};

// Of a result that is sent in panels. On the host, those and the whole exist at once.
size_t MostJoinedReplyBytes();

// The results, with an error in place of each that could not be sent to the host or, if they
// `are_held`, kept beside those before it. Nothing if there is none such.
std::optional<std::vector<Matrix>> RefuseOversized(absl::Span<const Matrix> results, bool are_held,
                                                   const Room& room, const Account& account);

// Fails each root that needs a step whose operands alone are larger than `budget`.
void FailUnfitRoots(Graph& graph, const Plan& plan, size_t budget,
                    absl::FunctionRef<const std::string&(size_t step)> name_of);

// Whether the plan's dense values, taken step by step, keep within a tenant's quota: each by
// itself, and together those that wait while a step runs on others.
absl::Status CheckWorkingBytes(const Graph& graph, const Plan& plan, const Account& account);

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_FEASIBILITY_H_
