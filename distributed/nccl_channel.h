// Cells in device memory, moved by NCCL.

#ifndef WEIR_DISTRIBUTED_NCCL_CHANNEL_H_
#define WEIR_DISTRIBUTED_NCCL_CHANNEL_H_

#include <memory>

#include "distributed/communicator.h"
#include "weir/distributed.h"

struct ncclComm;

namespace weir {

// Used by one thread at a time.
class NcclChannel final : private Channel {
 public:
  // A collective. Null if the ranks are to use MPI alone. An error is the same on all ranks.
  static absl::StatusOr<std::unique_ptr<NcclChannel>> Open(Communicator& ranks,
                                                           const DeviceInfo& device,
                                                           Transport wanted);
  ~NcclChannel() override;

  // Runs a collective on `stream`, and waits until it has ended on all ranks or failed on one.
  // After an error, which all ranks get, it must not be used again.
  absl::Status Run(absl::Span<const Collective> calls, const void* input, const View& result,
                   CUstream_st* stream);

 private:
  NcclChannel(Communicator& ranks, int ordinal) : ranks_(ranks), ordinal_(ordinal) {}

  absl::Status Sum(const void* from, const View& to) override;
  absl::Status Broadcast(const void* from, void* to, size_t bytes, int root) override;
  absl::StatusOr<bool> HasEnded() const;
  absl::Status AwaitAll(absl::Status enqueued);

  Communicator& ranks_;
  const int ordinal_;
  ncclComm* nccl_ = nullptr;
  CUstream_st* stream_ = nullptr;  // During Run().
};

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_NCCL_CHANNEL_H_
