#include "memory/staging.h"

#include <algorithm>
#include <utility>

#include "async/parallel.h"
#include "base/status.h"

namespace weir {

absl::StatusOr<Staging::Buffer*> Staging::Next() {
  Buffer& buffer = ring_[next_++ % ring_.size()];
  if (buffer.memory == nullptr) {
    WEIR_ASSIGN_OR_RETURN(buffer.memory, device_.AllocateHost(chunk_bytes_));
  }
  if (buffer.last_use != nullptr) WEIR_RETURN_IF_ERROR(buffer.last_use->Await());
  return &buffer;
}

absl::Status Staging::Upload(Stream& stream, void* to, const void* from, size_t bytes) {
  for (size_t done = 0; done < bytes; done += chunk_bytes_) {
    const size_t size = std::min(chunk_bytes_, bytes - done);
    WEIR_ASSIGN_OR_RETURN(Buffer * buffer, Next());
    ParallelCopy(buffer->memory.get(), static_cast<const char*>(from) + done, size);
    WEIR_RETURN_IF_ERROR(stream.Copy(static_cast<char*>(to) + done, buffer->memory.get(), size));
    WEIR_ASSIGN_OR_RETURN(buffer->last_use, stream.Record());
  }
  return absl::OkStatus();
}

absl::Status Staging::Download(Stream& stream, void* to, const void* from, size_t bytes) {
  // Each turn asks for one chunk, and then copies out the one before it.
  Buffer* previous = nullptr;
  for (size_t done = 0; done < bytes || previous != nullptr; done += chunk_bytes_) {
    Buffer* buffer = nullptr;
    if (done < bytes) {
      WEIR_ASSIGN_OR_RETURN(buffer, Next());
      WEIR_RETURN_IF_ERROR(stream.Copy(buffer->memory.get(), static_cast<const char*>(from) + done,
                                       std::min(chunk_bytes_, bytes - done)));
      WEIR_ASSIGN_OR_RETURN(buffer->last_use, stream.Record());
    }
    if (Buffer* arriving = std::exchange(previous, buffer)) {
      const size_t start = done - chunk_bytes_;
      WEIR_RETURN_IF_ERROR(arriving->last_use->Await());
      ParallelCopy(static_cast<char*>(to) + start, arriving->memory.get(),
                   std::min(chunk_bytes_, bytes - start));
    }
  }
  return absl::OkStatus();
}

}  // namespace weir
