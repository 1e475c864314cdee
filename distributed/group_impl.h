// What is inside a Group.

#ifndef WEIR_DISTRIBUTED_GROUP_IMPL_H_
#define WEIR_DISTRIBUTED_GROUP_IMPL_H_

#include <deque>
#include <memory>
#include <mutex>
#include <stop_token>

#include "async/worker.h"
#include "distributed/nccl_channel.h"
#include "weir/distributed.h"

namespace weir {

// One thread runs the calls, in the order in which they were made. Each starts with a vote, in
// which every rank says what it was asked and whether its input is good, and goes on only if all
// agree. The thread submits nothing, since the queue could be full of requests that wait for it.
struct Group::Impl {
  struct Call {
    Collective collective;
    absl::Status status;
    std::stop_token stop;
    // If this rank has cells to give: through MPI they come here, and through NCCL they are held.
    std::optional<Future<HostMatrix>> cells;
    std::optional<Matrix> held;
  };

  Impl(Runtime& runtime, int device, std::unique_ptr<Communicator> ranks,
       std::unique_ptr<NcclChannel> nccl)
      : runtime(runtime), device(device), ranks(std::move(ranks)), nccl(std::move(nccl)) {}

  // For callers.
  Matrix Start(Collective::Kind kind, const Matrix& x, int64_t argument,
               const SubmitOptions& options);
  Future<Matrix> Enqueue(Call call);

  // For the thread.
  absl::StatusOr<Matrix> ThroughHost(Call& call);
  absl::StatusOr<Matrix> ThroughNccl(Call& call);
  absl::StatusOr<std::vector<Collective>> Vote(Call& call);

  Runtime& runtime;
  const int device;
  const std::unique_ptr<Communicator> ranks;
  const std::unique_ptr<NcclChannel> nccl;  // May be null.
  absl::Status broken;                      // Why no more votes can be taken.

  std::mutex mutex;
  std::deque<Future<void>> latest;  // The ends of the last calls.
  Worker thread{"weir-group"};
};

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_GROUP_IMPL_H_
