// Running a formula, with no graph, key or plan once it has been a routine.

#ifndef WEIR_RUNTIME_BATCHING_FORMULA_RUNNER_H_
#define WEIR_RUNTIME_BATCHING_FORMULA_RUNNER_H_

#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/batching/formula.h"
#include "runtime/submit/submitter.h"

namespace weir {

// A settled graph that a caller has of the formula, which saves building one.
struct OwnGraph {
  absl::Span<const Matrix> results;
  const NodeRefs& nodes;  // By vertex.
};

// Thread-safe, and for one runtime. The first runs are ordinary requests. When one of those is
// packed into a routine, the runner notes which operand goes where: a *binding*. Later runs hand
// their operands straight to that routine.
class FormulaRunner {
 public:
  explicit FormulaRunner(Formula formula) : formula_(std::move(formula)) {}

  const Formula& formula() const { return formula_; }

  bool IsBound(Submitter& submitter, const Submission& submission) const {
    return Find(submitter, submission) != nullptr;
  }

  // Replays it, or else submits it as an ordinary request. `own` may be null.
  Answers Run(Submitter& submitter, const CallOperands& operands, const NodeRefs& residents,
              const Submission& submission, const OwnGraph* own) const;
  // Nothing if it has no binding that suits, or a resident is not ready. Brief, and never waits.
  std::optional<BoundCall> TryBinding(Submitter& submitter, const CallOperands& operands,
                                      const NodeRefs& residents,
                                      const Submission& submission) const;

 private:
  struct Binding;

  std::shared_ptr<const Binding> Find(Submitter& submitter, const Submission& submission) const;
  void Bind(const PackedRequest& packed, const NodeRefs& nodes) const;

  const Formula formula_;
  mutable std::mutex mutex_;  // Guards the next, which has the newest first.
  mutable std::vector<std::shared_ptr<const Binding>> bindings_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_BATCHING_FORMULA_RUNNER_H_
