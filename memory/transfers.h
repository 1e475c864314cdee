// The threads that move data between the host and one device.

#ifndef WEIR_MEMORY_TRANSFERS_H_
#define WEIR_MEMORY_TRANSFERS_H_

#include <memory>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "async/mailbox.h"
#include "device/device.h"
#include "memory/host_cache.h"
#include "memory/resident.h"
#include "memory/spill_file.h"
#include "memory/staging.h"
#include "memory/stream_worker.h"

namespace weir {

// Uploads, evictions, replies and the disk each have a thread and a stream, so none queues behind
// another. They decide nothing and share no lock with the actor but its mailbox. The actor calls
// every method, and each `done` runs on it. A copy starts after the events given.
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
                                                           size_t host_budget,
                                                           const DiskOptions& disk,
                                                           size_t chunk_bytes);

  void Upload(void* to, std::shared_ptr<const void> from, size_t bytes, Events after,
              Done<Enqueued> done);
  void Reload(void* to, Pieces from, Events after, Done<Enqueued> done);

  // The eviction executor. `done` runs once the copy is complete.
  void Spill(Region from, Events after, Done<absl::StatusOr<Pieces>> done);
  // No stream may still be reading `copy`.
  void Release(Pieces copy);

  // The disk tier. Reading back fails with DataLoss if the copy is not as it was written.
  void WriteOut(Region from, Events after, Done<absl::StatusOr<DiskCopy>> done);
  void ReadBack(void* to, DiskCopy from, size_t bytes, Events after, Done<Enqueued> done);
  void Release(DiskCopy copy);

  // Copies a request's result into new pageable memory.
  void Download(Region from, Events after, Done<absl::StatusOr<std::shared_ptr<void>>> done);

  // The same from a copy below the device, starting at `offset`. One on disk is read whole.
  void ReadCopy(std::shared_ptr<const LentCopy> from, size_t offset, size_t bytes,
                Done<absl::StatusOr<std::shared_ptr<void>>> done);
  std::shared_ptr<const void> host_cache_memory() const { return host_cache_.memory(); }

 private:
  Transfers(Device& device, size_t host_budget, size_t chunk_bytes)
      : upload_staging_(device, chunk_bytes),
        reply_staging_(device, chunk_bytes),
        disk_staging_(device, chunk_bytes),
        host_cache_(device, host_budget) {}

  // Each belongs to one of the threads below, and must outlive it.
  Staging upload_staging_;
  Staging reply_staging_;
  Staging disk_staging_;
  HostCache host_cache_;
  std::unique_ptr<SpillFile> file_;

  std::unique_ptr<StreamWorker> uploader_;
  std::unique_ptr<StreamWorker> evictor_;
  std::unique_ptr<StreamWorker> replier_;
  std::unique_ptr<StreamWorker> writer_;  // Null without a disk tier.
};

}  // namespace weir

#endif  // WEIR_MEMORY_TRANSFERS_H_
