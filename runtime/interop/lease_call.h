// One call of Acquire, from its turn to its variables' new versions.

#ifndef WEIR_RUNTIME_INTEROP_LEASE_CALL_H_
#define WEIR_RUNTIME_INTEROP_LEASE_CALL_H_

#include <memory>
#include <optional>
#include <vector>
#include "runtime/actor/lease_step.h"
#include "runtime/interop/variable_state.h"
#include "runtime/submit/submitter.h"
#include "weir/lease.h"

namespace weir {

// It passes the queue, waits for earlier writers, becomes a LeaseStep, and publishes what that has
// written. One thread at a time has it: the caller, whoever ends the last writer ahead, the actor,
// and then the executor.
class LeaseCall : public std::enable_shared_from_this<LeaseCall> {
 public:
  // With `awaits_uploads`, the operands have arrived by the time the lease is granted.
  static Future<DeviceLease> Acquire(std::shared_ptr<Submitter> submitter,
                                     std::vector<Matrix> reads, std::vector<Variable> modifies,
                                     const LeaseOptions& options, bool awaits_uploads);

 private:
  struct Write {
    std::shared_ptr<Variable::State> variable;
    Shape shape;
    std::optional<VariableVersion> taken;  // The old version, if it is written in place.
    Claim after;
  };

  absl::Status Open(std::vector<Variable> modifies);
  bool WouldBeHeldUp() const;
  absl::Status Start();
  StepPtr MakeStep(std::vector<StepInput> operands, size_t read_count,
                   const std::shared_ptr<LeaseLink>& link);
  void Grant(LeaseStep::Grant grant, std::shared_ptr<LeaseLink> link);
  void Finish(const absl::Status& outcome, bool has_taken_over);

  std::shared_ptr<Submitter> submitter_;
  Destination* destination_ = nullptr;
  std::vector<Matrix> reads_;
  std::vector<Write> writes_;
  LeaseOptions options_;
  bool awaits_uploads_ = false;
  JobPtr job_;
  std::shared_ptr<WriterTurn> turn_;  // Null if it only reads.
  Promise<DeviceLease> granted_;
  Promise<void> published_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_INTEROP_LEASE_CALL_H_
