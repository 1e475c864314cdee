// A group's private MPI communicator, and the watch that its ranks keep on each other.

#ifndef WEIR_DISTRIBUTED_CONNECTION_H_
#define WEIR_DISTRIBUTED_CONNECTION_H_

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "distributed/countdown.h"
#include "distributed/signals.h"
#include "distributed/weak_mpi.h"
#include "weir/distributed.h"

namespace weir {

// A connection is open until it fails or is closed, and then keeps that first cause for good.
//
// - A rank that fails tells the others. If it cannot, its heartbeats stop, and the next rank fails
//   on that silence and tells them.
// - Every MPI call is non-blocking, and is made under one lock while the connection is open. So a
//   rank that is stuck inside MPI falls silent too, and none calls MPI once Fail() has returned.
// - Only Close() frees the communicator. MPI would hand messages that are still on their way to
//   the next communicator that gets its number.
//
// Run() and Close() are for one thread at a time. The rest is thread-safe.
class Connection {
 public:
  // An operation in which all ranks take part.
  struct Operation {
    std::string_view name;
    absl::Duration limit;
    bool moves_cells = false;
    std::shared_ptr<const void> memory;  // What it touches. Never freed if it is abandoned.
  };

  // A collective that duplicates `users`.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(MPI_Comm users,
                                                          const GroupOptions& options);
  // Fails it, if it is still open.
  ~Connection();

  // Fails every connection of the process.
  static void FailAll(const absl::Status& cause);

  int rank() const { return rank_; }
  int size() const { return size_; }
  absl::Duration patience() const { return patience_; }

  // OK while it is open.
  absl::Status status() const;
  // Ends it on all ranks, with this rank's number before `cause`. Gives the first cause.
  absl::Status Fail(const absl::Status& cause);
  // Fails it once `check` has given nothing but errors for the length of the patience. That is
  // called under the lock, and only while the connection is open.
  void Monitor(std::function<absl::Status()> check);

  // Has `start` begin the operation, and waits for it. Any error fails the connection.
  absl::Status Run(const Operation& operation,
                   absl::FunctionRef<int(MPI_Comm, MPI_Request*)> start);
  // Polls `is_done`, without the lock, until it is true. If it gives an error, or `limit` passes,
  // the connection fails. It is not polled once the connection has.
  absl::Status Await(std::string_view name, absl::Duration limit,
                     absl::FunctionRef<absl::StatusOr<bool>()> is_done);

  // A collective, for ranks that have just agreed to end with `cause`.
  void Close(const absl::Status& cause);

 private:
  Connection(MPI_Comm own, int rank, int size, absl::Duration patience);

  // Calls `use_mpi` under the lock, if the connection is open.
  absl::StatusOr<bool> IfOpen(absl::FunctionRef<absl::StatusOr<bool>()> use_mpi);
  // The thread's loop.
  void Watch();

  // These need the lock.
  absl::Status FailHere(const absl::Status& cause);
  void End(const absl::Status& cause, bool tells_others);
  void TendIfDue();
  absl::Status Tend();

  MPI_Comm own_;
  const int rank_;
  const int size_;
  const absl::Duration patience_;

  mutable std::mutex mutex_;  // For all that follows, except the thread.
  std::condition_variable ended_;
  absl::Status status_;
  const std::shared_ptr<Signals> signals_;
  bool is_past_signals_ = false;  // In the last part of Close(), where it sends none.
  Clock::time_point next_tending_;
  Countdown silence_;
  std::function<absl::Status()> check_;
  Countdown failing_check_;

  std::thread thread_;
};

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_CONNECTION_H_
