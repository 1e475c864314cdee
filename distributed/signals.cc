#include "distributed/signals.h"

#include <utility>

#include "base/status.h"
#include "distributed/mpi_calls.h"

namespace weir {
namespace {

constexpr int kHeartbeatTag = 1;
constexpr int kNoticeTag = 2;

}  // namespace

absl::Status Signals::Listen() {
  WEIR_RETURN_IF_ERROR(MpiStatus(MPI_Irecv(&notice_taken_, sizeof notice_taken_, MPI_BYTE,
                                           MPI_ANY_SOURCE, kNoticeTag, comm_, &notice_in_),
                                 "MPI_Irecv"));
  return ExpectHeartbeat();
}

absl::Status Signals::ExpectHeartbeat() {
  return MpiStatus(
      MPI_Irecv(&came_last_, 1, MPI_BYTE, watched_rank(), kHeartbeatTag, comm_, &heartbeat_in_),
      "MPI_Irecv");
}

absl::Status Signals::SendHeartbeat() {
  WEIR_ASSIGN_OR_RETURN(const bool has_left, HasCompleted(heartbeat_out_, "MPI_Isend"));
  if (!has_left || sent_last_ != 0) return absl::OkStatus();
  sent_last_ = is_ending_ ? 1 : 0;
  return MpiStatus(MPI_Isend(&sent_last_, 1, MPI_BYTE, (rank_ + 1) % size_, kHeartbeatTag, comm_,
                             &heartbeat_out_),
                   "MPI_Isend");
}

absl::StatusOr<bool> Signals::TakeHeartbeats() {
  bool has_any = false;
  while (heartbeat_in_ != MPI_REQUEST_NULL) {
    WEIR_ASSIGN_OR_RETURN(const bool has_come, HasCompleted(heartbeat_in_, "MPI_Irecv"));
    if (!has_come) break;
    has_any = true;
    if (came_last_ == 0) WEIR_RETURN_IF_ERROR(ExpectHeartbeat());
  }
  return has_any;
}

absl::StatusOr<bool> Signals::HaveHeartbeatsEnded() {
  WEIR_RETURN_IF_ERROR(SendHeartbeat());
  WEIR_RETURN_IF_ERROR(TakeHeartbeats().status());
  return sent_last_ != 0 && heartbeat_out_ == MPI_REQUEST_NULL && heartbeat_in_ == MPI_REQUEST_NULL;
}

void Signals::SendNotices(const absl::Status& failure) {
  notice_sent_ = SentStatus(failure);
  for (int other = 0; other < size_; ++other) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (other != rank_ && MPI_Isend(&notice_sent_, sizeof notice_sent_, MPI_BYTE, other, kNoticeTag,
                                    comm_, &request) == MPI_SUCCESS) {
      notices_out_.push_back(request);
    }
  }
}

bool Signals::HaveNoticesLeft() {
  while (!notices_out_.empty() && HasCompleted(notices_out_.back(), "").value_or(true))
    notices_out_.pop_back();
  return notices_out_.empty();
}

absl::Status Signals::TakeNotice(absl::Status& failure) {
  WEIR_ASSIGN_OR_RETURN(const bool has_come, HasCompleted(notice_in_, "MPI_Irecv"));
  if (has_come) failure = notice_taken_.status();
  return absl::OkStatus();
}

absl::StatusOr<bool> Signals::StopListening() {
  if (!std::exchange(is_cancelled_, true))
    WEIR_RETURN_IF_ERROR(MpiStatus(MPI_Cancel(&notice_in_), "MPI_Cancel"));
  return HasCompleted(notice_in_, "MPI_Cancel");
}

}  // namespace weir
