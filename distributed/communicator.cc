#include "distributed/communicator.h"

#include <algorithm>
#include <array>

#include "async/parallel.h"
#include "base/dtype.h"
#include "distributed/tuning.h"

namespace weir {

absl::Status Communicator::GatherInPlace(const std::shared_ptr<void>& all, int bytes,
                                         absl::Duration limit) {
  return connection_->Run({.name = "MPI_Iallgather", .limit = limit, .memory = all},
                          [&](MPI_Comm comm, MPI_Request* request) {
                            return MPI_Iallgather(MPI_IN_PLACE, bytes, MPI_BYTE, all.get(), bytes,
                                                  MPI_BYTE, comm, request);
                          });
}

absl::Status Communicator::Agree(const absl::Status& own, absl::Duration limit) {
  WEIR_ASSIGN_OR_RETURN(const std::vector<Collective> calls,
                        Poll(Collective{.outcome = SentStatus(own)}, limit));
  return Judge(calls);
}

absl::Status Communicator::Run(absl::Span<const Collective> calls,
                               const std::shared_ptr<const void>& input, const Shape& shape,
                               const std::shared_ptr<void>& result) {
  using Operands = std::array<std::shared_ptr<const void>, 2>;
  operands_ = std::make_shared<Operands>(Operands{input, result});
  const absl::Status status = Exchange(*this, calls, input.get(), {shape, result.get()});
  operands_.reset();
  return status;
}

Connection::Operation Communicator::Piece(std::string_view name) const {
  return {.name = name, .limit = connection_->patience(), .moves_cells = true, .memory = operands_};
}

absl::Status Communicator::Sum(const void* from, const View& to) {
  for (size_t done = 0; done < to.bytes(); done += kPieceBytes) {
    const auto count =
        static_cast<int>(std::min(kPieceBytes, to.bytes() - done) / SizeOf(to.dtype));
    WEIR_RETURN_IF_ERROR(
        connection_->Run(Piece("MPI_Iallreduce"), [&](MPI_Comm comm, MPI_Request* request) {
          return MPI_Iallreduce(
              static_cast<const char*>(from) + done, static_cast<char*>(to.data) + done, count,
              BySummedType(to.dtype, MPI_FLOAT, MPI_DOUBLE, MPI_UINT32_T, MPI_UINT64_T), MPI_SUM,
              comm, request);
        }));
  }
  return absl::OkStatus();
}

absl::Status Communicator::Broadcast(const void* from, void* to, size_t bytes, int root) {
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    const size_t count = std::min(kPieceBytes, bytes - done);
    char* const piece = static_cast<char*>(to) + done;
    if (rank() == root) ParallelCopy(piece, static_cast<const char*>(from) + done, count);
    WEIR_RETURN_IF_ERROR(
        connection_->Run(Piece("MPI_Ibcast"), [&](MPI_Comm comm, MPI_Request* request) {
          return MPI_Ibcast(piece, static_cast<int>(count), MPI_BYTE, root, comm, request);
        }));
  }
  return absl::OkStatus();
}

}  // namespace weir
