// Cells in device memory, moved by NCCL.

#ifndef WEIR_DISTRIBUTED_NCCL_CHANNEL_H_
#define WEIR_DISTRIBUTED_NCCL_CHANNEL_H_

#include <array>
#include <future>
#include <memory>

#include "distributed/communicator.h"
#include "weir/distributed.h"

struct ncclComm;

namespace weir {

// Where a rank's GPU is. A UUID of zeros says that it has none to offer.
struct CardPlace {
  std::array<char, 16> uuid = {};
  std::array<char, MPI_MAX_PROCESSOR_NAME> host = {};
  std::array<int, 3> bus = {};  // The PCI domain, bus and device.
};

// Whether each rank has a card of its own. The MIG slices of one card differ in UUID, but NCCL goes
// by the bus.
bool AreDistinctCards(absl::Span<const CardPlace> places);

// Used by one thread at a time. NCCL's communicator is non-blocking, so a rank that waits for it
// sees the connection fail, and any error of NCCL's fails the connection.
class NcclChannel final : private Channel {
 public:
  // A collective. Null if the ranks are to use MPI alone. All ranks get an error if one does.
  static absl::StatusOr<std::unique_ptr<NcclChannel>> Open(Communicator& ranks,
                                                           const DeviceInfo& device,
                                                           const GroupOptions& options);
  // Waits for NCCL to let go of the card, for at most the connection's patience.
  ~NcclChannel() override;

  // Runs a collective on `stream`, and waits until it has ended on all ranks or failed on one.
  // After an error it must not be used again, and keeps `owner` until NCCL can enqueue nothing
  // more. That must keep the stream, and free the operands only after the stream's work.
  absl::Status Run(absl::Span<const Collective> calls, const void* input, const View& result,
                   CUstream_st* stream, const std::shared_ptr<void>& owner);

  // Waits until no channel of the process is running a collective or being aborted.
  static void AwaitAllIdle();

 private:
  NcclChannel(Communicator& ranks, int ordinal) : ranks_(ranks), ordinal_(ordinal) {}

  absl::Status Connect(absl::Duration limit);
  absl::Status Enqueue(absl::Span<const Collective> calls, const void* input, const View& result);
  absl::Status Sum(const void* from, const View& to) override;
  absl::Status Broadcast(const void* from, void* to, size_t bytes, int root) override;
  absl::StatusOr<bool> HasLastCallReturned() const;
  absl::StatusOr<bool> HasEnded() const;
  void StartAbort(std::shared_ptr<void> owner);

  Communicator& ranks_;
  const int ordinal_;
  ncclComm* nccl_ = nullptr;
  CUstream_st* stream_ = nullptr;  // During Run().
  std::future<void> aborted_;      // Valid from StartAbort() on.
};

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_NCCL_CHANNEL_H_
