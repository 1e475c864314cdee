#include "distributed/nccl_channel.h"

#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <set>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "async/spin.h"
#include "base/dtype.h"
#include "device/cuda/cuda_libraries.h"
#include "device/cuda/cuda_status.h"

namespace weir {
namespace {

// A call that is in progress reports its outcome through ncclCommGetAsyncError.
absl::Status Check(ncclResult_t result, std::string_view call) {
  return result == ncclSuccess || result == ncclInProgress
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

constinit std::atomic<int> runs_and_aborts = 0;

CardPlace PlaceOf(int ordinal) {
  cudaDeviceProp properties = {};
  CardPlace place;
  int length = 0;
  if (!ToStatus(cudaGetDeviceProperties(&properties, ordinal), "").ok() ||
      MPI_Get_processor_name(place.host.data(), &length) != MPI_SUCCESS)
    return {};
  place.uuid = std::bit_cast<decltype(place.uuid)>(properties.uuid);
  place.bus = {properties.pciDomainID, properties.pciBusID, properties.pciDeviceID};
  return place;
}

}  // namespace

bool AreDistinctCards(absl::Span<const CardPlace> places) {
  std::set<decltype(CardPlace::uuid)> uuids = {CardPlace().uuid};
  std::set<std::pair<decltype(CardPlace::host), decltype(CardPlace::bus)>> slots;
  return std::ranges::all_of(places, [&](const CardPlace& place) {
    return uuids.insert(place.uuid).second && slots.emplace(place.host, place.bus).second;
  });
}

absl::StatusOr<std::unique_ptr<NcclChannel>> NcclChannel::Open(Communicator& ranks,
                                                               const DeviceInfo& device,
                                                               const GroupOptions& options) {
  const Transport wanted = options.transport;
  WEIR_ASSIGN_OR_RETURN(const std::vector<Transport> wishes,
                        ranks.Poll(wanted, options.create_timeout));
  if (std::ranges::count(wishes, wanted) < ranks.size())
    return absl::InvalidArgumentError("the ranks ask for different transports");
  if (wanted == Transport::kMpi) return nullptr;
  std::unique_ptr<NcclChannel> channel;
  CardPlace place;
  const absl::Status loaded = device.kind == DeviceKind::kCuda ? LoadNccl() : absl::OkStatus();
  if (const std::scoped_lock lock(CardsInUse().mutex);
      device.kind == DeviceKind::kCuda && loaded.ok() &&
      CardsInUse().taken.insert(device.ordinal).second) {
    channel.reset(new NcclChannel(ranks, device.ordinal));
    place = PlaceOf(device.ordinal);
  }
  WEIR_ASSIGN_OR_RETURN(const std::vector<CardPlace> places,
                        ranks.Poll(place, options.create_timeout));
  if (!AreDistinctCards(places)) {
    if (wanted == Transport::kAuto) return nullptr;
    WEIR_RETURN_IF_ERROR(loaded);
    return absl::FailedPreconditionError(
        "NCCL needs every rank to have a GPU of its own, which no other group uses NCCL on");
  }
  if (const absl::Status connected = channel->Connect(options.create_timeout); !connected.ok())
    return ranks.connection().Fail(connected);
  return channel;
}

absl::Status NcclChannel::Connect(absl::Duration limit) {
  const ScopedCudaThread scope(ordinal_);
  ncclUniqueId id = {};
  if (ranks_.rank() == 0) WEIR_RETURN_IF_ERROR(Check(ncclGetUniqueId(&id), "ncclGetUniqueId"));
  WEIR_ASSIGN_OR_RETURN(const std::vector<ncclUniqueId> ids, ranks_.Poll(id, limit));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  WEIR_RETURN_IF_ERROR(
      Check(ncclCommInitRankConfig(&nccl_, ranks_.size(), ids[0], ranks_.rank(), &config),
            "ncclCommInitRankConfig"));
  return ranks_.connection().Await("NCCL's set-up", limit, [&] { return HasLastCallReturned(); });
}

NcclChannel::~NcclChannel() {
  if (!aborted_.valid()) StartAbort(nullptr);
  Countdown countdown(ranks_.connection().patience());
  while (aborted_.wait_for(kHeartbeatPeriod) != std::future_status::ready) {
    if (countdown.HasRunOut()) return;
  }
}

// Aborting ends NCCL's threads and kernels. It may wait for other ranks or for the card, so it gets
// a thread that nothing has to join. The card stays taken until then.
void NcclChannel::StartAbort(std::shared_ptr<void> owner) {
  const auto abort = std::make_shared<std::packaged_task<void()>>(
      [nccl = std::exchange(nccl_, nullptr), ordinal = ordinal_,
       owner = std::move(owner)]() mutable {
        if (nccl != nullptr) {
          const ScopedCudaThread scope(ordinal);
          ncclCommAbort(nccl);
        }
        owner.reset();
        const std::scoped_lock lock(CardsInUse().mutex);
        CardsInUse().taken.erase(ordinal);
        --runs_and_aborts;
      });
  aborted_ = abort->get_future();
  ++runs_and_aborts;
  try {
    std::thread([abort] { (*abort)(); }).detach();
  } catch (const std::system_error&) {
    (*abort)();
  }
}

void NcclChannel::AwaitAllIdle() {
  PollUntil([] { return runs_and_aborts == 0; });
}

// A kernel that is aborted may send garbage to the others' before it ends. So a result counts only
// once every rank has said that its own kernel ended by itself.
absl::Status NcclChannel::Run(absl::Span<const Collective> calls, const void* input,
                              const View& result, CUstream_st* stream,
                              const std::shared_ptr<void>& owner) {
  ++runs_and_aborts;
  const absl::Cleanup leave = [] { --runs_and_aborts; };
  Connection& connection = ranks_.connection();
  const ScopedCudaThread scope(ordinal_);
  stream_ = stream;
  const absl::Status status = CatchExceptions([&] {
    WEIR_RETURN_IF_ERROR(Enqueue(calls, input, result));
    WEIR_RETURN_IF_ERROR(
        connection.Await("NCCL", connection.patience(), [&] { return HasEnded(); }));
    return ranks_.Poll(char{}, connection.patience()).status();
  });
  if (status.ok()) return absl::OkStatus();
  const absl::Status first = connection.Fail(status);
  StartAbort(owner);
  return first;
}

absl::Status NcclChannel::Enqueue(absl::Span<const Collective> calls, const void* input,
                                  const View& result) {
  WEIR_RETURN_IF_ERROR(Check(ncclGroupStart(), "ncclGroupStart"));
  absl::Status status = Exchange(*this, calls, input, result);
  status.Update(Check(ncclGroupEnd(), "ncclGroupEnd"));
  return status;
}

absl::StatusOr<bool> NcclChannel::HasLastCallReturned() const {
  ncclResult_t state = ncclSuccess;
  WEIR_RETURN_IF_ERROR(Check(ncclCommGetAsyncError(nccl_, &state), "ncclCommGetAsyncError"));
  WEIR_RETURN_IF_ERROR(Check(state, "NCCL"));
  return state == ncclSuccess;
}

// Until the call has returned, its kernel may not be in the stream.
absl::StatusOr<bool> NcclChannel::HasEnded() const {
  WEIR_ASSIGN_OR_RETURN(const bool has_returned, HasLastCallReturned());
  if (!has_returned) return false;
  const cudaError_t error = cudaStreamQuery(stream_);
  if (error == cudaErrorNotReady) return false;
  WEIR_RETURN_IF_ERROR(ToStatus(error, "the device was lost"));
  return HasLastCallReturned();  // An error may have been what ended the kernel.
}

absl::Status NcclChannel::Sum(const void* from, const View& to) {
  return Check(ncclAllReduce(from, to.data, to.cells(),
                             BySummedType(to.dtype, ncclFloat, ncclDouble, ncclUint32, ncclUint64),
                             ncclSum, nccl_, stream_),
               "ncclAllReduce");
}

absl::Status NcclChannel::Broadcast(const void* from, void* to, size_t bytes, int root) {
  return Check(
      ncclBroadcast(root == ranks_.rank() ? from : to, to, bytes, ncclChar, root, nccl_, stream_),
      "ncclBroadcast");
}

}  // namespace weir
