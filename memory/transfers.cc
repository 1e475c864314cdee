#include "memory/transfers.h"

#include <utility>

#include "base/host_memory.h"
#include "base/status.h"
#include "base/trace.h"

namespace weir {
namespace {

template <typename Copy>
Transfers::Enqueued EnqueueUpload(Stream& stream, const Events& after, Copy copy) {
  absl::Status status = WaitForAll(stream, after);
  if (status.ok()) status = copy();
  return {Annotate(status, "uploading"), stream.Record()};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Transfers>> Transfers::Create(Device& device, Mailbox& actor,
                                                             size_t host_budget,
                                                             size_t chunk_bytes) {
  std::unique_ptr<Transfers> transfers(new Transfers(device, host_budget, chunk_bytes));
  for (const auto& [name, worker] :
       {std::pair{"upload", &transfers->uploader_}, std::pair{"evict", &transfers->evictor_},
        std::pair{"reply", &transfers->replier_}}) {
    WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, device.CreateStream({.name = name}));
    *worker = std::make_unique<StreamWorker>(device, name, std::move(stream), actor);
  }
  return transfers;
}

void Transfers::Upload(void* to, std::shared_ptr<const void> from, size_t bytes, Events after,
                       Done<Enqueued> done) {
  uploader_->Post(
      [this, to, from = std::move(from), bytes, after = std::move(after)](Stream& stream) {
        const TraceRange range("Upload");
        return EnqueueUpload(stream, after,
                             [&] { return upload_staging_.Upload(stream, to, from.get(), bytes); });
      },
      std::move(done));
}

void Transfers::Reload(void* to, HostCopy from, Events after, Done<Enqueued> done) {
  uploader_->Post(
      [to, from = std::move(from), after = std::move(after)](Stream& stream) {
        const TraceRange range("Reload");
        return EnqueueUpload(stream, after, [&] {
          char* next = static_cast<char*>(to);
          for (const HostPiece& piece : from) {
            WEIR_RETURN_IF_ERROR(stream.Copy(next, piece.data, piece.bytes));
            next += piece.bytes;
          }
          return absl::OkStatus();
        });
      },
      std::move(done));
}

void Transfers::Spill(Region from, Events after, Done<absl::StatusOr<HostCopy>> done) {
  evictor_->Post(
      [this, from, after = std::move(after)](Stream& stream) -> absl::StatusOr<HostCopy> {
        const TraceRange range("Evict");
        WEIR_ASSIGN_OR_RETURN(HostCopy copy, host_cache_.Take(from.bytes));
        absl::Status status = RunToCompletion(stream, after, [&] {
          const char* next = static_cast<const char*>(from.data);
          for (const HostPiece& piece : copy) {
            WEIR_RETURN_IF_ERROR(stream.Copy(piece.data, next, piece.bytes));
            next += piece.bytes;
          }
          return absl::OkStatus();
        });
        if (status.ok()) return copy;
        host_cache_.Give(copy);
        return status;
      },
      std::move(done));
}

void Transfers::Release(HostCopy copy) {
  evictor_->Post([this, copy = std::move(copy)] { host_cache_.Give(copy); });
}

void Transfers::Download(Region from, Events after,
                         Done<absl::StatusOr<std::shared_ptr<void>>> done) {
  replier_->Post(
      [this, from,
       after = std::move(after)](Stream& stream) -> absl::StatusOr<std::shared_ptr<void>> {
        const TraceRange range("Download");
        WEIR_ASSIGN_OR_RETURN(std::shared_ptr<void> cells, AllocateHostMemory(from.bytes));
        WEIR_RETURN_IF_ERROR(RunToCompletion(stream, after, [&] {
          return reply_staging_.Download(stream, cells.get(), from.data, from.bytes);
        }));
        return cells;
      },
      std::move(done));
}

}  // namespace weir
