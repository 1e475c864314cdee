// Running the requests that wait together as one.

#ifndef WEIR_RUNTIME_BATCHING_BATCHER_H_
#define WEIR_RUNTIME_BATCHING_BATCHER_H_

#include <deque>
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
// Requests of one family and company share a *queue*, which exists while any is unfinished. A queue
// has a few *turns*, each of which runs one batch at a time. A request that finds a turn free takes
// it at once, and so never waits for company. When a batch ends, its turn takes what has arrived
// meanwhile. So a queue with waiting requests always has a turn that will come back for them.
//
// A batch that fails is run again in halves, and in the end each request as it was written.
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
  Answers Run(Call call, const SubmitOptions& options, const std::shared_ptr<Account>& account);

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

  bool MayWait(const Call& call, const SubmitOptions& options) const;
  int TurnsFor(const SubmitOptions& options) const;
  Stacking::Limits LimitsFor(const Account& account) const;
  Future<void> OpenLanes(const SubmitOptions& options);
  void Withdraw(const Key& name);

  // Each of these has one of the queue's turns, and passes it on or ends it.
  void Continue(const QueuePtr& queue, std::unique_lock<std::mutex> lock, const Job* caller,
                const OwnGraph* own);
  void Start(const BatchPtr& batch, bool may_plan, const OwnGraph* own);
  bool TrySending(const BatchPtr& batch, bool may_plan, const OwnGraph* own);
  void Await(const BatchPtr& batch, Answers answers);
  void Finish(Batch& batch);

  // These two require the mutex.
  std::vector<Member> TakeWaiting(Queue& queue) const;
  void EndTurn(Queue& queue);

  // Moves as many of the first members into a batch as a bucket is ready for.
  BatchPtr Form(const QueuePtr& queue, std::vector<Member>& members);
  // No answers if it needs a plan, and may not make one.
  Answers Send(Batch& batch, bool may_plan, const OwnGraph* own) const;
  void Retry(const Batch& failed);
  void Release(QueuePtr queue) const;

  const std::shared_ptr<Submitter> submitter_;
  KnownFormulas formulas_;
  Planners planners_;
  Stackers stackers_;

  std::mutex mutex_;  // Guards the rest, and the queues.
  absl::flat_hash_map<Key, QueuePtr> queues_;
  std::vector<Promise<void>> when_idle_;
  bool is_stopped_ = false;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_BATCHING_BATCHER_H_
