// Users' leases, as blocking tasks whose callback lasts until the user lets go.

#ifndef WEIR_RUNTIME_INTEROP_LEASE_MANAGER_H_
#define WEIR_RUNTIME_INTEROP_LEASE_MANAGER_H_

#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "runtime/submit/submitter.h"
#include "weir/lease.h"
#include "weir/task.h"

namespace weir {

// Thread-safe; own it by shared_ptr, since writers may still be waiting their turn when the runtime
// goes. As a task, a lease gets its operands all at once, a stream of its own, and the scheduler's
// rules about waiting for memory.
class LeaseManager : public std::enable_shared_from_this<LeaseManager> {
 public:
  // The submitter must last until Close().
  explicit LeaseManager(Submitter& submitter)
      : submitter_(submitter), executor_(submitter.options().executor) {}

  // With `awaits_uploads`, the operands have arrived by the time the lease is granted.
  Future<DeviceLease> Acquire(std::vector<Matrix> reads, std::vector<Variable> modifies,
                              const LeaseOptions& options, const Destination& destination,
                              bool awaits_uploads);

  // Ends every lease, and refuses new ones.
  void Close();

 private:
  struct Record;

  void Start(const std::shared_ptr<Record>& record);
  absl::Status Grant(const std::shared_ptr<Record>& record, const TaskContext& context);
  static void Finish(Record& record, const absl::Status& status);

  Submitter& submitter_;
  const std::shared_ptr<Executor> executor_;
  std::mutex mutex_;
  bool is_closed_ = false;  // Under that mutex, as is the next.
  absl::flat_hash_set<std::shared_ptr<Record>> granted_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_INTEROP_LEASE_MANAGER_H_
