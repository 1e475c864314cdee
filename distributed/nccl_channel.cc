#include "distributed/nccl_channel.h"

#include <nccl.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "async/spin.h"
#include "base/dtype.h"
#include "device/cuda/cuda_status.h"

namespace weir {
namespace {

using Uuid = std::array<char, sizeof(cudaUUID_t)>;

absl::Status Check(ncclResult_t result, std::string_view call) {
  return result == ncclSuccess
             ? absl::OkStatus()
             : absl::InternalError(absl::StrCat(call, ": ", ncclGetErrorString(result)));
}

// Two communicators that run at once on a card can wait for each other for ever.
struct Cards {
  std::mutex mutex;
  std::set<int> taken;
};
Cards& CardsInUse() {
  static auto* const cards = new Cards;
  return *cards;
}

}  // namespace

absl::StatusOr<std::unique_ptr<NcclChannel>> NcclChannel::Open(Communicator& ranks,
                                                               const DeviceInfo& device,
                                                               Transport wanted) {
  WEIR_ASSIGN_OR_RETURN(const std::vector<Transport> wishes, ranks.Poll(wanted));
  if (std::ranges::count(wishes, wanted) < ranks.size())
    return absl::InvalidArgumentError("the ranks ask for different transports");
  if (wanted == Transport::kMpi) return nullptr;
  std::unique_ptr<NcclChannel> channel;
  cudaDeviceProp properties = {};  // A UUID of zeros says that this rank has no card to offer.
  if (const std::scoped_lock lock(CardsInUse().mutex);
      device.kind == DeviceKind::kCuda && CardsInUse().taken.insert(device.ordinal).second) {
    channel.reset(new NcclChannel(ranks, device.ordinal));
    ToStatus(cudaGetDeviceProperties(&properties, device.ordinal), "").IgnoreError();
  }
  WEIR_ASSIGN_OR_RETURN(const std::vector<Uuid> uuids,
                        ranks.Poll(std::bit_cast<Uuid>(properties.uuid)));
  if (const std::set cards(uuids.begin(), uuids.end());
      cards.size() < uuids.size() || cards.contains(Uuid())) {
    if (wanted == Transport::kAuto) return nullptr;
    return absl::FailedPreconditionError(
        "NCCL needs every rank to have a GPU of its own, which no other group uses NCCL on");
  }
  const ScopedCudaThread scope(device.ordinal);
  ncclUniqueId id = {};
  WEIR_RETURN_IF_ERROR(ranks.Agree(
      ranks.rank() == 0 ? Check(ncclGetUniqueId(&id), "ncclGetUniqueId") : absl::OkStatus()));
  WEIR_ASSIGN_OR_RETURN(const std::vector<ncclUniqueId> ids, ranks.Poll(id));

  WEIR_RETURN_IF_ERROR(ranks.Agree(Check(
      ncclCommInitRank(&channel->nccl_, ranks.size(), ids[0], ranks.rank()), "ncclCommInitRank")));
  return channel;
}

// Nothing is in flight, and aborting waits for no other rank.
NcclChannel::~NcclChannel() {
  const ScopedCudaThread scope(ordinal_);
  if (nccl_ != nullptr) ncclCommAbort(nccl_);
  const std::scoped_lock lock(CardsInUse().mutex);
  CardsInUse().taken.erase(ordinal_);
}

absl::Status NcclChannel::Run(absl::Span<const Collective> calls, const void* input,
                              const View& result, CUstream_st* stream) {
  const ScopedCudaThread scope(ordinal_);
  stream_ = stream;
  absl::Status status = Check(ncclGroupStart(), "ncclGroupStart");
  if (status.ok()) {
    status = Exchange(*this, calls, input, result);
    status.Update(Check(ncclGroupEnd(), "ncclGroupEnd"));
  }
  status = AwaitAll(std::move(status));
  if (!status.ok()) ncclCommAbort(std::exchange(nccl_, nullptr));  // This ends its kernels.
  return status;
}

absl::StatusOr<bool> NcclChannel::HasEnded() const {
  ncclResult_t state = ncclSuccess;
  WEIR_RETURN_IF_ERROR(Check(ncclCommGetAsyncError(nccl_, &state), "ncclCommGetAsyncError"));
  WEIR_RETURN_IF_ERROR(Check(state, "NCCL"));
  const cudaError_t error = cudaStreamQuery(stream_);
  if (error == cudaSuccess || error == cudaErrorNotReady) return error == cudaSuccess;
  return ToStatus(error, "the device was lost");
}

// A kernel of NCCL's waits for ever for a rank that has failed. So the ranks compare notes in
// rounds.
absl::Status NcclChannel::AwaitAll(absl::Status enqueued) {
  enum class Progress : uint8_t { kRunning, kEnded, kFailed };
  absl::StatusOr<bool> ended = false;
  const auto is_over = [&] {
    ended = enqueued.ok() ? HasEnded() : enqueued;
    return ended.value_or(true);
  };
  const Clock::time_point start = Clock::now();
  for (SpinUntil(is_over);; is_over()) {
    const Progress own = !ended.ok() ? Progress::kFailed
                         : *ended    ? Progress::kEnded
                                     : Progress::kRunning;
    WEIR_ASSIGN_OR_RETURN(const std::vector<Progress> all, ranks_.Poll(own));
    if (std::ranges::count(all, Progress::kEnded) == ranks_.size()) return absl::OkStatus();
    if (std::ranges::count(all, Progress::kFailed) > 0) return ranks_.Agree(ended.status());
    std::this_thread::sleep_for(NapAfter(Clock::now() - start));
  }
}

absl::Status NcclChannel::Sum(const void* from, const View& to) {
  return Check(ncclAllReduce(from, to.data, to.cells(),
                             ByFloatType(to.dtype, ncclFloat, ncclDouble), ncclSum, nccl_, stream_),
               "ncclAllReduce");
}

absl::Status NcclChannel::Broadcast(const void* from, void* to, size_t bytes, int root) {
  return Check(
      ncclBroadcast(root == ranks_.rank() ? from : to, to, bytes, ncclChar, root, nccl_, stream_),
      "ncclBroadcast");
}

}  // namespace weir
