#include "tests/scaling/faulty_mpi.h"

#include <mpi.h>

#include <atomic>
#include <functional>

namespace weir {
namespace {

using enum MpiFault;

std::atomic<MpiFault> fault = kNone;
std::atomic<MPI_Request*> reduce_request = nullptr;
std::atomic<const void*> reduce_result = nullptr;
std::atomic<int> freed = 0;
std::function<int(MPI_Request*)> lost_reduce;

bool Refuses(MpiFault own) { return fault == own || fault == kAllCallsFail; }

}  // namespace

void SetMpiFault(MpiFault next) {
  fault = next;
  fault.notify_all();
}

bool FinishLostReduce() {
  MPI_Request request = MPI_REQUEST_NULL;
  return lost_reduce(&request) == MPI_SUCCESS &&
         MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS;
}

const void* LastReduceResult() { return reduce_result; }
int FreedCommunicators() { return freed; }

extern "C" {

int MPI_Iallgather(const void* from, int count, MPI_Datatype type, void* to, int to_count,
                   MPI_Datatype to_type, MPI_Comm comm, MPI_Request* request) {
  fault.wait(kGatherBlocks);
  if (Refuses(kGatherFails)) return MPI_ERR_OTHER;
  return PMPI_Iallgather(from, count, type, to, to_count, to_type, comm, request);
}

int MPI_Iallreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request* request) {
  if (Refuses(kReduceFails)) return MPI_ERR_OTHER;
  reduce_request = request;
  reduce_result = to;
  const auto begin = [=](MPI_Request* begun) {
    return PMPI_Iallreduce(from, to, count, type, op, comm, begun);
  };
  if (fault != kReduceIsLost) return begin(request);
  lost_reduce = begin;
  return MPI_SUCCESS;
}

int MPI_Ibcast(void* cells, int count, MPI_Datatype type, int root, MPI_Comm comm,
               MPI_Request* request) {
  if (Refuses(kBroadcastFails)) return MPI_ERR_OTHER;
  return PMPI_Ibcast(cells, count, type, root, comm, request);
}

int MPI_Ibarrier(MPI_Comm comm, MPI_Request* request) {
  return Refuses(kBarrierFails) ? MPI_ERR_OTHER : PMPI_Ibarrier(comm, request);
}

int MPI_Isend(const void* from, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request* request) {
  if (fault == kAllCallsFail) return MPI_ERR_OTHER;
  return PMPI_Isend(from, count, type, rank, tag, comm, request);
}

int MPI_Irecv(void* to, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request* request) {
  if (Refuses(kReceiveFails)) return MPI_ERR_OTHER;
  return PMPI_Irecv(to, count, type, rank, tag, comm, request);
}

int MPI_Test(MPI_Request* request, int* is_complete, MPI_Status* status) {
  const bool is_reduce = request == reduce_request;
  if (fault == kAllCallsFail || (is_reduce && fault == kReduceFailsLater)) return MPI_ERR_OTHER;
  if (!is_reduce || fault != kReduceIsLost) return PMPI_Test(request, is_complete, status);
  *is_complete = 0;
  return MPI_SUCCESS;
}

int MPI_Comm_free(MPI_Comm* comm) {
  ++freed;
  return PMPI_Comm_free(comm);
}

}  // extern "C"
}  // namespace weir
