#include "memory/transfers.h"

#include <utility>

#include "async/parallel.h"
#include "base/host_memory.h"
#include "base/status.h"
#include "base/trace.h"

namespace weir {
namespace {

absl::Status CheckWhole(const SpillFile::Cursor& read, const DiskCopy& copy) {
  if (read.checksum() == copy.checksum) return absl::OkStatus();
  return absl::DataLossError("the spill file is damaged: a checksum differs");
}

template <typename Copy>
Transfers::Enqueued EnqueueUpload(Stream& stream, const Events& after, Copy copy) {
  absl::Status status = WaitForAll(stream, after);
  if (status.ok()) status = copy();
  return {Annotate(status, "uploading"), stream.Record()};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Transfers>> Transfers::Create(Device& device, Mailbox& actor,
                                                             size_t host_budget,
                                                             const DiskOptions& disk,
                                                             size_t chunk_bytes) {
  std::unique_ptr<Transfers> transfers(new Transfers(device, host_budget, chunk_bytes));
  std::vector workers = {std::pair{"upload", &transfers->uploader_},
                         {"evict", &transfers->evictor_},
                         {"reply", &transfers->replier_}};
  if (!disk.folder.empty()) {
    WEIR_ASSIGN_OR_RETURN(transfers->file_, SpillFile::Create(disk));
    workers.emplace_back("disk", &transfers->writer_);
  }
  for (const auto& [name, worker] : workers) {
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
        return EnqueueUpload(stream, after, [&] {
          return upload_staging_.Upload(
              stream, to, bytes, [&](void* chunk, size_t offset, size_t size) {
                ParallelCopy(chunk, static_cast<const char*>(from.get()) + offset, size);
                return absl::OkStatus();
              });
        });
      },
      std::move(done));
}

void Transfers::Reload(void* to, Pieces from, Events after, Done<Enqueued> done) {
  uploader_->Post(
      [to, from = std::move(from), after = std::move(after)](Stream& stream) {
        const TraceRange range("Reload");
        return EnqueueUpload(stream, after, [&] {
          char* next = static_cast<char*>(to);
          for (const Piece& piece : from) {
            WEIR_RETURN_IF_ERROR(stream.Copy(next, AddressOf(piece), piece.bytes));
            next += piece.bytes;
          }
          return absl::OkStatus();
        });
      },
      std::move(done));
}

void Transfers::Spill(Region from, Events after, Done<absl::StatusOr<Pieces>> done) {
  evictor_->Post(
      [this, from, after = std::move(after)](Stream& stream) -> absl::StatusOr<Pieces> {
        const TraceRange range("Evict");
        WEIR_ASSIGN_OR_RETURN(Pieces copy, host_cache_.Take(from.bytes));
        absl::Status status = RunToCompletion(stream, after, [&] {
          const char* next = static_cast<const char*>(from.data);
          for (const Piece& piece : copy) {
            WEIR_RETURN_IF_ERROR(stream.Copy(AddressOf(piece), next, piece.bytes));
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

void Transfers::Release(Pieces copy) {
  evictor_->Post([this, copy = std::move(copy)] { host_cache_.Give(copy); });
}

void Transfers::WriteOut(Region from, Events after, Done<absl::StatusOr<DiskCopy>> done) {
  writer_->Post(
      [this, from, after = std::move(after)](Stream& stream) -> absl::StatusOr<DiskCopy> {
        const TraceRange range("Evict to disk");
        const Pieces pieces = file_->Take(from.bytes);
        SpillFile::Cursor cursor(*file_, pieces);
        absl::Status status = RunToCompletion(stream, after, [&] {
          return disk_staging_.Download(stream, from, [&](void* chunk, size_t, size_t size) {
            return cursor.Write(chunk, size);
          });
        });
        if (status.ok()) return DiskCopy{pieces, cursor.checksum()};
        file_->Give(pieces);
        return status;
      },
      std::move(done));
}

void Transfers::ReadBack(void* to, DiskCopy from, size_t bytes, Events after, Done<Enqueued> done) {
  uploader_->Post(
      [this, to, from = std::move(from), bytes, after = std::move(after)](Stream& stream) {
        const TraceRange range("Reload from disk");
        return EnqueueUpload(stream, after, [&] {
          SpillFile::Cursor cursor(*file_, from.pieces);
          WEIR_RETURN_IF_ERROR(upload_staging_.Upload(
              stream, to, bytes,
              [&](void* chunk, size_t, size_t size) { return cursor.Read(chunk, size); }));
          return CheckWhole(cursor, from);
        });
      },
      std::move(done));
}

void Transfers::Release(DiskCopy copy) {
  writer_->Post([this, copy = std::move(copy)] { file_->Give(copy.pieces); });
}

void Transfers::ReadCopy(std::shared_ptr<const LentCopy> from, size_t offset, size_t bytes,
                         Done<absl::StatusOr<std::shared_ptr<void>>> done) {
  replier_->Post(
      [this, from = std::move(from), offset,
       bytes](Stream&) -> absl::StatusOr<std::shared_ptr<void>> {
        const TraceRange range("Read copy");
        WEIR_ASSIGN_OR_RETURN(std::shared_ptr<void> cells, AllocateHostMemory(bytes));
        if (from->on_disk.has_value()) {
          SpillFile::Cursor cursor(*file_, from->on_disk->pieces);
          WEIR_RETURN_IF_ERROR(cursor.Read(cells.get(), bytes));
          WEIR_RETURN_IF_ERROR(CheckWhole(cursor, *from->on_disk));
          return cells;
        }
        size_t start = 0;  // Of the piece, in the value.
        for (const Piece& piece : *from->on_host) {
          const size_t begin = std::max(start, offset);
          const size_t end = std::min(start + piece.bytes, offset + bytes);
          if (begin < end) {
            ParallelCopy(static_cast<char*>(cells.get()) + (begin - offset),
                         static_cast<const char*>(AddressOf(piece)) + (begin - start), end - begin);
          }
          start += piece.bytes;
        }
        return cells;
      },
      std::move(done));
}

void Transfers::Download(Region from, Events after,
                         Done<absl::StatusOr<std::shared_ptr<void>>> done) {
  replier_->Post(
      [this, from,
       after = std::move(after)](Stream& stream) -> absl::StatusOr<std::shared_ptr<void>> {
        const TraceRange range("Download");
        WEIR_ASSIGN_OR_RETURN(std::shared_ptr<void> cells, AllocateHostMemory(from.bytes));
        WEIR_RETURN_IF_ERROR(RunToCompletion(stream, after, [&] {
          return reply_staging_.Download(
              stream, from, [&](void* chunk, size_t offset, size_t size) {
                ParallelCopy(static_cast<char*>(cells.get()) + offset, chunk, size);
                return absl::OkStatus();
              });
        }));
        return cells;
      },
      std::move(done));
}

}  // namespace weir
