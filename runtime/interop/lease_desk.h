// Users' leases, as blocking tasks whose callback lasts until the user lets go.

#ifndef WEIR_RUNTIME_INTEROP_LEASE_DESK_H_
#define WEIR_RUNTIME_INTEROP_LEASE_DESK_H_

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "weir/lease.h"
#include "weir/task.h"

namespace weir {

struct Destination;

// Thread-safe; own it by shared_ptr, since writers may still be waiting their turn when the runtime
// goes. As a task, a lease gets its operands all at once, a stream of its own, and the scheduler's
// rules about waiting for memory.
class LeaseDesk : public std::enable_shared_from_this<LeaseDesk> {
 public:
  struct Held {
    std::vector<Matrix> matrices;
    Future<void> ready;
  };
  // Materialises without waiting.
  using Hold = std::function<Held(const std::vector<Matrix>&, int device)>;

  LeaseDesk(std::shared_ptr<Executor> executor, Hold hold)
      : executor_(std::move(executor)), hold_(std::move(hold)) {}

  // With `awaits_uploads`, the operands have arrived by the time the lease is granted.
  Future<DeviceLease> Acquire(std::vector<Matrix> reads, std::vector<Variable> modifies,
                              const LeaseOptions& options, const Destination& destination,
                              bool awaits_uploads);

  // Ends every lease, and refuses new ones.
  void Close();

 private:
  struct Loan;

  void Start(const std::shared_ptr<Loan>& loan);
  absl::Status Lend(const std::shared_ptr<Loan>& loan, const TaskContext& context);
  static void Finish(Loan& loan, const absl::Status& status);

  const std::shared_ptr<Executor> executor_;
  std::mutex mutex_;
  Hold hold_;  // Null once closed.
  absl::flat_hash_set<std::shared_ptr<Loan>> lent_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_INTEROP_LEASE_DESK_H_
