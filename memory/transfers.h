// The three threads that move data between the host and one device.

#ifndef WEIR_MEMORY_TRANSFERS_H_
#define WEIR_MEMORY_TRANSFERS_H_

#include <memory>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "async/mailbox.h"
#include "device/device.h"
#include "memory/host_cache.h"
#include "memory/staging.h"
#include "memory/stream_worker.h"

namespace weir {

// Uploads, evictions and replies each have a thread and a stream, so none queues behind another.
// They decide nothing and share no lock with the actor but its mailbox. The actor calls every
// method, and each `done` runs on it. A copy starts after the events given.
class Transfers {
 public:
  // An upload whose chunks are all enqueued. Even a failed one may have left some in the stream.
  struct Enqueued {
    absl::Status status;
    absl::StatusOr<std::shared_ptr<Event>> event;
  };
  template <typename T>
  using Done = absl::AnyInvocable<void(T)>;

  static absl::StatusOr<std::unique_ptr<Transfers>> Create(Device& device, Mailbox& actor,
                                                           size_t host_budget, size_t chunk_bytes);

  void Upload(void* to, std::shared_ptr<const void> from, size_t bytes, Events after,
              Done<Enqueued> done);
  void Reload(void* to, HostCopy from, Events after, Done<Enqueued> done);

  // The eviction executor. `done` runs once the copy is complete.
  void Spill(Region from, Events after, Done<absl::StatusOr<HostCopy>> done);
  // No stream may still be reading `copy`.
  void Release(HostCopy copy);

  // Copies a request's result into new pageable memory.
  void Download(Region from, Events after, Done<absl::StatusOr<std::shared_ptr<void>>> done);

 private:
  Transfers(Device& device, size_t host_budget, size_t chunk_bytes)
      : upload_staging_(device, chunk_bytes),
        reply_staging_(device, chunk_bytes),
        host_cache_(device, host_budget) {}

  // Each belongs to one of the threads below, and must outlive it.
  Staging upload_staging_;
  Staging reply_staging_;
  HostCache host_cache_;

  std::unique_ptr<StreamWorker> uploader_;
  std::unique_ptr<StreamWorker> evictor_;
  std::unique_ptr<StreamWorker> replier_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_TRANSFERS_H_
