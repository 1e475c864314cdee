// A user's lease, as work that a message ends.

#ifndef WEIR_RUNTIME_ACTOR_LEASE_STEP_H_
#define WEIR_RUNTIME_ACTOR_LEASE_STEP_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include "absl/container/flat_hash_set.h"
#include "absl/functional/any_invocable.h"
#include "runtime/actor/step.h"
#include "weir/lease.h"

namespace weir {

// What a lease's step shares with its holder. It may outlive the runtime, and then keeps the
// memory.
class LeaseLink {
 public:
  // The holder works on `own`, or else on a stream that the device lends.
  static absl::StatusOr<std::shared_ptr<LeaseLink>> Create(std::shared_ptr<Device> device,
                                                           std::optional<CUstream_st*> own);
  // If it keeps memory, this waits for the holder's stream.
  ~LeaseLink();

  CUstream_st* stream() const { return stream_; }

  // For the holder, once the lease is granted. Only the first end counts.
  void NoteTouched() { is_touched_ = true; }
  bool is_touched() const { return is_touched_; }
  void End(absl::Status outcome);

 private:
  friend class LeaseStep;

  LeaseLink() = default;

  std::shared_ptr<Device> device_;
  std::shared_ptr<CUstream_st> lent_;
  CUstream_st* stream_ = nullptr;
  std::atomic<bool> is_touched_ = false;  // The holder has seen where it may write.
  // The actor sets this before it grants the lease, and the holder then takes it.
  absl::AnyInvocable<void(absl::Status, ForeignEventPtr)> report_end_;
  ForeignEventPtr last_use_;                   // The holder's.
  std::vector<std::shared_ptr<void>> memory_;  // The actor's.
};

// It is granted once its operands are launched or, without a CUDA stream, complete. It then holds
// no runner, and runs until its holder has ended it and that one's stream has passed. Its outputs
// are new versions, each of which starts as a copy of an input, in an input's own block, or
// unwritten.
class LeaseStep final : public Step {
 public:
  struct Terms {
    std::string label;
    size_t scratch_bytes = 0;
    bool awaits_operands = false;  // It is granted only once they are complete.
  };
  struct Grant {
    std::vector<LeasedMatrix> reads, modifies;
    void* scratch = nullptr;
  };
  // The actor calls both. `has_taken_over` says whether old versions have lost their blocks.
  using Granted = absl::AnyInvocable<void(Grant)>;
  using Ended = absl::AnyInvocable<void(absl::Status outcome, bool has_taken_over)>;

  LeaseStep(JobPtr job, Terms terms, std::shared_ptr<LeaseLink> link, Granted granted, Ended ended);

  // For the caller, and in this order. An output that is written in place stays valid if the lease
  // is dropped untouched.
  void AddRead(StepInput cells);
  void AddWrite(const Claim& version, std::optional<StepInput> old, bool is_in_place);

  const std::string& name() const override { return terms_.label; }
  bool runs_user_code() const override { return true; }
  bool is_open_ended() const override { return true; }
  bool MayFollow(Value& input, const ComputeStreams&) const override;
  bool NeedsRunner(const ComputeStreams&) const override;
  absl::StatusOr<LeaseRequest> Needs(const StreamContext& context, size_t budget) override;
  void Start(Scheduler& scheduler, const StepPtr& self, Lease lease) override;
  void Finish(const ActorParts& parts) override;

 private:
  friend class LiveLeases;

  struct Write {
    std::optional<size_t> old;  // An input.
    bool is_in_place = false;
  };

  void Bind();
  absl::Status Prepare(Stream& stream);
  void WhenPrepared(Scheduler& scheduler, const StepPtr& self);
  void GrantLease(Scheduler& scheduler, const StepPtr& self);
  void HearEnd(Scheduler& scheduler, const StepPtr& self, absl::Status outcome,
               ForeignEventPtr last_use);
  void CheckSparseOutputs(Scheduler& scheduler, const StepPtr& self);
  void Conclude(Scheduler& scheduler, const StepPtr& self, absl::Status outcome);
  void Surrender();

  const Terms terms_;
  const std::shared_ptr<LeaseLink> link_;
  Granted granted_;
  Ended ended_;
  size_t read_count_ = 0;
  std::vector<Write> writes_;

  std::vector<bool> was_loaded_;  // By input.
  bool must_clear_ = false;
  size_t verdict_bytes_ = 0;  // The scratch block starts with these.
  std::optional<Lease> lease_;
  Grant grant_;

  std::vector<View> versions_;
  Ticket prepared_;
  absl::Status cleared_;  // Written by the stream, before it passes that.
  Clock::time_point start_;
  bool is_cut_off_ = false;
  absl::Status outcome_;
};

// Owned by a device's actor: the leases that are granted, and that their holders have not ended.
class LiveLeases {
 public:
  void Add(std::shared_ptr<LeaseStep> step);
  // False if it has been cut off.
  bool Remove(const std::shared_ptr<LeaseStep>& step);
  // How many of them write nothing, and so have nothing to lose by a shutdown.
  int64_t readers() const { return readers_; }

  // Ends their steps, and fails those that write. Each keeps its memory.
  void CutOff(Scheduler& scheduler, const absl::Status& reason);
  // Once the device is idle for good: gives that memory to their holders.
  void Surrender();

 private:
  absl::flat_hash_set<std::shared_ptr<LeaseStep>> live_;
  int64_t readers_ = 0;
  std::vector<std::shared_ptr<LeaseStep>> cut_off_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_LEASE_STEP_H_
