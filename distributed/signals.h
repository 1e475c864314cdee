// The messages by which ranks learn of a failure, apart from their collectives.

#ifndef WEIR_DISTRIBUTED_SIGNALS_H_
#define WEIR_DISTRIBUTED_SIGNALS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "distributed/collective.h"
#include "distributed/weak_mpi.h"

namespace weir {

// Heartbeats go round a ring, so each rank watches the one before it. A notice of a failure goes
// straight to all. No call waits, and one thread makes them at a time. MPI points into this object
// until StopListening() is true.
class Signals {
 public:
  Signals(MPI_Comm comm, int rank, int size) : comm_(comm), rank_(rank), size_(size) {}
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;

  int watched_rank() const { return (rank_ + size_ - 1) % size_; }

  // Comes before the other calls, except for those that send notices.
  absl::Status Listen();

  // Sends a heartbeat, unless the one before has yet to leave.
  absl::Status SendHeartbeat();
  // Whether any has come since the last call.
  absl::StatusOr<bool> TakeHeartbeats();
  // Marks the next heartbeat as this rank's last.
  void EndHeartbeats() { is_ending_ = true; }
  // Whether this rank's last has left, and the watched rank's has come.
  absl::StatusOr<bool> HaveHeartbeatsEnded();

  // At most once. A rank that cannot be told is skipped.
  void SendNotices(const absl::Status& failure);
  bool HaveNoticesLeft();
  // Sets `failure` if another rank has sent one.
  absl::Status TakeNotice(absl::Status& failure);

  // Once heartbeats have ended, and no rank will send a notice. Call it until it is true.
  absl::StatusOr<bool> StopListening();

 private:
  absl::Status ExpectHeartbeat();

  MPI_Comm comm_;
  const int rank_;
  const int size_;

  bool is_ending_ = false;
  // Each is a heartbeat's one byte, which says whether it is the last.
  char sent_last_ = 0;
  char came_last_ = 0;
  MPI_Request heartbeat_out_ = MPI_REQUEST_NULL;
  MPI_Request heartbeat_in_ = MPI_REQUEST_NULL;  // Null again after the last.

  SentStatus notice_sent_;
  SentStatus notice_taken_;
  std::vector<MPI_Request> notices_out_;
  MPI_Request notice_in_ = MPI_REQUEST_NULL;
  bool is_cancelled_ = false;  // Of that receive.
};

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_SIGNALS_H_
