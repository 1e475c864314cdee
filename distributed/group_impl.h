// What is inside a Group.

#ifndef WEIR_DISTRIBUTED_GROUP_IMPL_H_
#define WEIR_DISTRIBUTED_GROUP_IMPL_H_

#include <atomic>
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
// Once the connection has ended, each call fails at once with its cause.
struct Group::Impl {
  struct Call {
    Collective collective;
    absl::Status status;
    std::stop_token stop;
    // If this rank has cells to give: through MPI they come here, and through NCCL they are held.
    std::optional<Future<HostMatrix>> cells;
    std::optional<Matrix> held;
  };

  // Connect() must succeed before any call.
  Impl(Runtime& runtime, const GroupOptions& options, std::unique_ptr<Connection> connection)
      : runtime(runtime), settings(options), ranks(std::move(connection)) {}
  absl::Status Connect(const absl::Status& own);

  // For callers.
  Matrix Start(Collective::Kind kind, const Matrix& x, int64_t argument,
               const SubmitOptions& options);
  Future<Matrix> Enqueue(Call call);

  // For the thread.
  absl::StatusOr<Matrix> Run(Call& call);
  absl::StatusOr<Matrix> ThroughHost(Call& call);
  absl::StatusOr<Matrix> ThroughNccl(Call& call);
  absl::StatusOr<std::vector<Collective>> Vote(Call& call);

  Runtime& runtime;
  const GroupOptions settings;
  std::atomic<int> unfinished = 0;  // Calls. The connection reads it, and so is destroyed first.
  Communicator ranks;
  std::unique_ptr<NcclChannel> nccl;  // May be null.

  std::mutex mutex;
  std::deque<Future<void>> latest;  // The ends of the last calls.
  Worker thread{"weir-group"};
};

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_GROUP_IMPL_H_
