// A CUDA device's streams, and the events that they record.

#ifndef WEIR_DEVICE_CUDA_CUDA_STREAM_H_
#define WEIR_DEVICE_CUDA_CUDA_STREAM_H_

#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "device/device.h"

namespace weir {

template <auto kDestroy>
struct Destroyer {
  void operator()(auto handle) const { kDestroy(handle); }
};
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;
using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;

// `call` names what failed, if the device is lost.
inline absl::StatusOr<bool> HasPassed(cudaEvent_t event, std::string_view call) {
  const cudaError_t state = cudaEventQuery(event);
  if (state == cudaSuccess || state == cudaErrorNotReady) return state == cudaSuccess;
  return ToStatus(state, call);
}

// Events that nobody refers to any more. A wait already enqueued is not disturbed by reuse.
class EventPool {
 public:
  explicit EventPool(unsigned flags) : flags_(flags) {}

  absl::StatusOr<OwnedEvent> Take() {
    if (const std::scoped_lock lock(mutex_); !spare_.empty()) {
      OwnedEvent event = std::move(spare_.back());
      spare_.pop_back();
      return event;
    }
    cudaEvent_t event = nullptr;
    WEIR_RETURN_IF_ERROR(ToStatus(cudaEventCreateWithFlags(&event, flags_), "cudaEventCreate"));
    return OwnedEvent(event);
  }

  void Clear() { spare_.clear(); }

  void Return(OwnedEvent event) {
    const std::scoped_lock lock(mutex_);
    spare_.push_back(std::move(event));
  }

 private:
  const unsigned flags_;
  std::mutex mutex_;
  std::vector<OwnedEvent> spare_;
};

struct EventPools {
  EventPool plain{cudaEventDisableTiming};
  EventPool timed{cudaEventDefault};
};

// The pools must outlive it. `memory` is null if the card has none.
absl::StatusOr<std::unique_ptr<Stream>> CreateCudaStream(int ordinal, int multiprocessors,
                                                         cudaMemPool_t memory, EventPools& events,
                                                         const StreamOptions& options);

}  // namespace weir

#endif  // WEIR_DEVICE_CUDA_CUDA_STREAM_H_
