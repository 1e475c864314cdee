#include "distributed/communicator.h"

#include <algorithm>
#include <array>

#include "async/parallel.h"
#include "async/spin.h"
#include "base/dtype.h"

namespace weir {
namespace {

constexpr size_t kPieceBytes = size_t{16} << 20;  // MPI counts in int, and buffers what it adds.

absl::Status Check(int error, std::string_view call) {
  if (error == MPI_SUCCESS) return absl::OkStatus();
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(error, text.data(), &length);
  return absl::InternalError(absl::StrCat(call, ": ", text.data()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::Duplicate(MPI_Comm users) {
  int has_begun = 0;
  int has_ended = 0;
  int threading = MPI_THREAD_SINGLE;
  MPI_Initialized(&has_begun);
  MPI_Finalized(&has_ended);
  if (has_begun != 0 && has_ended == 0) MPI_Query_thread(&threading);
  if (threading != MPI_THREAD_MULTIPLE)
    return absl::FailedPreconditionError(
        "MPI must be running, from MPI_Init_thread with MPI_THREAD_MULTIPLE");
  if (users == MPI_COMM_NULL)
    return absl::InvalidArgumentError("the communicator is MPI_COMM_NULL");
  MPI_Comm own = MPI_COMM_NULL;
  WEIR_RETURN_IF_ERROR(Check(MPI_Comm_dup(users, &own), "MPI_Comm_dup"));
  std::unique_ptr<Communicator> made(new Communicator(own));
  MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
  MPI_Comm_rank(own, &made->rank_);
  MPI_Comm_size(own, &made->size_);
  return made;
}

Communicator::~Communicator() { MPI_Comm_free(&own_); }

absl::Status Communicator::PollBytes(const void* own, void* all, int bytes) {
  MPI_Request request = MPI_REQUEST_NULL;
  WEIR_RETURN_IF_ERROR(
      Check(MPI_Iallgather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, own_, &request),
            "MPI_Iallgather"));
  int error = MPI_SUCCESS;
  PollUntil([&] {
    int is_complete = 0;
    error = MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
    return error != MPI_SUCCESS || is_complete != 0;
  });
  return Check(error, "MPI_Iallgather");
}

absl::Status Communicator::Agree(const absl::Status& own) {
  Collective call;
  call.SetStatus(own);
  WEIR_ASSIGN_OR_RETURN(const std::vector<Collective> calls, Poll(call));
  return Judge(calls);
}

absl::Status Communicator::Sum(const void* from, const View& to) {
  for (size_t done = 0; done < to.bytes(); done += kPieceBytes) {
    const auto count =
        static_cast<int>(std::min(kPieceBytes, to.bytes() - done) / SizeOf(to.dtype));
    WEIR_RETURN_IF_ERROR(Check(
        MPI_Allreduce(static_cast<const char*>(from) + done, static_cast<char*>(to.data) + done,
                      count, ByFloatType(to.dtype, MPI_FLOAT, MPI_DOUBLE), MPI_SUM, own_),
        "MPI_Allreduce"));
  }
  return absl::OkStatus();
}

absl::Status Communicator::Broadcast(const void* from, void* to, size_t bytes, int root) {
  if (rank_ == root) ParallelCopy(to, from, bytes);
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    const auto count = static_cast<int>(std::min(kPieceBytes, bytes - done));
    WEIR_RETURN_IF_ERROR(
        Check(MPI_Bcast(static_cast<char*>(to) + done, count, MPI_BYTE, root, own_), "MPI_Bcast"));
  }
  return absl::OkStatus();
}

}  // namespace weir
