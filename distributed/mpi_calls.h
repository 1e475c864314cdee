// MPI's errors as statuses, and the memory of operations that never complete.

#ifndef WEIR_DISTRIBUTED_MPI_CALLS_H_
#define WEIR_DISTRIBUTED_MPI_CALLS_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "distributed/weak_mpi.h"

namespace weir {

// `call` names what failed.
absl::Status MpiStatus(int error, std::string_view call);

// True also for MPI_REQUEST_NULL, which a request becomes when it completes.
absl::StatusOr<bool> HasCompleted(MPI_Request& request, std::string_view call);

// MPI cannot cancel a collective, and any later MPI call of the process may advance one that was
// abandoned. So what it reads or writes is never freed. Thread-safe.
void KeepForEver(std::shared_ptr<const void> memory);

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_MPI_CALLS_H_
