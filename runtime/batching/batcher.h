// Running the requests that wait together as one.

#ifndef WEIR_RUNTIME_BATCHING_BATCHER_H_
#define WEIR_RUNTIME_BATCHING_BATCHER_H_

#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "runtime/batching/known_formulas.h"
#include "runtime/batching/stackers.h"

namespace weir {

// The way in for results that are sent to the host. Thread-safe; own it by shared_ptr.
//
// Requests of one family and company share a few *turns*, each of which runs one batch at a time. A
// request that finds a turn free takes it at once, and so never waits for company. If its routine
// is known, it is then run *alone*: by its own job, with no batch. The others wait in a *queue*.
// When a batch ends, its turn takes what has arrived meanwhile. So a queue with waiting requests
// always has a turn that will come back for them.
//
// A batch that fails is run again in halves, and in the end each request as it was written. One
// that ran alone had no company and no padding, so its failure is its own.
class Batcher : public std::enable_shared_from_this<Batcher> {
 public:
  // One request, by its formula. `own` may be null.
  struct Call {
    KnownFormulaPtr known;
    CallOperands operands;
    NodeRefs residents;
    const OwnGraph* own = nullptr;
  };

  explicit Batcher(std::shared_ptr<Submitter> submitter);

  Submitter& submitter() const { return *submitter_; }

  Answers Submit(absl::Span<const Matrix> results, const SubmitOptions& options,
                 const std::shared_ptr<Account>& account);
  AllAnswers RunForAll(Call call, const SubmitOptions& options,
                       const std::shared_ptr<Account>& account);

  // Whether a resident waits for a future that was given to Defer().
  bool AwaitsProgram(const Call& call) const;

  // Starts the lanes, and gets ready for batches of requests like this one, if it can be in any.
  Future<void> Prepare(absl::Span<const Matrix> results, const SubmitOptions& options);
  Future<void> Prepare(const Call& call, const SubmitOptions& options);

  // Once the submitter refuses calls: gives those that wait until `end` to be run, fails the rest,
  // and starts no more batches.
  void Stop(absl::Time end);

 private:
  struct Queue;
  struct Batch;
  using QueuePtr = std::shared_ptr<Queue>;
  using BatchPtr = std::shared_ptr<Batch>;
  // It exists while any turn is taken.
  struct Turns {
    int taken = 0;
    QueuePtr queue;  // Null while all have run alone.
  };

  Answers Run(Call call, const SubmitOptions& options, const std::shared_ptr<Account>& account);
  bool MayWait(const Call& call, const SubmitOptions& options) const;
  // For a member whose answers are expected. Only `call`'s residents and graph are left to it.
  void Enter(const MemberPtr& member, const Call& call, const SubmitOptions& options,
             const std::shared_ptr<Account>& account);
  int TurnsFor(const Member& member, const SubmitOptions& options) const;
  Stacking::Limits LimitsFor(const Account& account) const;
  Future<void> OpenLanes(const SubmitOptions& options);
  void Withdraw(const Key& name);

  std::optional<BoundCall> TryBindingAlone(const MemberPtr& member, const NodeRefs& residents,
                                           const Submission& as_batch);

  // Each of these has one of the turns, and passes it on or ends it. The first keeps it if it
  // says no.
  bool TryRunningAlone(const MemberPtr& member, const Key& name, const NodeRefs& residents,
                       const Submission& as_batch);
  void Continue(const Key& name, std::unique_lock<std::mutex> lock, const Job* caller,
                const OwnGraph* own);
  void Start(const BatchPtr& batch, bool may_plan, const OwnGraph* own);
  bool TrySending(const BatchPtr& batch, bool may_plan, const OwnGraph* own);
  void Await(const BatchPtr& batch, Answers answers);
  void Finish(Batch& batch);

  void EndTurn(const Key& name, std::unique_lock<std::mutex> lock);

  // How many of the first members the limits allow in one batch. At least one.
  size_t MostInBatch(Members members) const;
  // Moves that many into a batch, or as many as a bucket is ready for.
  BatchPtr Form(const QueuePtr& queue, std::vector<MemberPtr>& members);
  // No answers if it needs a plan, and may not make one.
  Answers Send(Batch& batch, bool may_plan, const OwnGraph* own) const;
  void Retry(const Batch& failed);
  void Release(QueuePtr queue) const;

  const std::shared_ptr<Submitter> submitter_;
  KnownFormulas formulas_;
  Planners planners_;
  Stackers stackers_;

  alignas(64) std::mutex mutex_;           // Guards the rest, and the queues.
  absl::flat_hash_map<Key, Turns> turns_;  // By Company::NameOf().
  std::vector<Promise<void>> when_idle_;
  bool is_stopped_ = false;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_BATCHING_BATCHER_H_
