#include "memory/staging.h"

#include <algorithm>
#include <utility>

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

absl::Status Staging::Upload(Stream& stream, void* to, size_t bytes, Chunk fill) {
  for (size_t done = 0; done < bytes; done += chunk_bytes_) {
    const size_t size = std::min(chunk_bytes_, bytes - done);
    WEIR_ASSIGN_OR_RETURN(Buffer * buffer, Next());
    WEIR_RETURN_IF_ERROR(fill(buffer->memory.get(), done, size));
    WEIR_RETURN_IF_ERROR(stream.Copy(static_cast<char*>(to) + done, buffer->memory.get(), size));
    WEIR_ASSIGN_OR_RETURN(buffer->last_use, stream.Record());
  }
  return absl::OkStatus();
}

absl::Status Staging::Download(Stream& stream, Region from, Chunk take) {
  const size_t bytes = from.bytes;
  // Each turn asks for one chunk, and then copies out the one before it.
  Buffer* previous = nullptr;
  for (size_t done = 0; done < bytes || previous != nullptr; done += chunk_bytes_) {
    Buffer* buffer = nullptr;
    if (done < bytes) {
      WEIR_ASSIGN_OR_RETURN(buffer, Next());
      WEIR_RETURN_IF_ERROR(stream.Copy(buffer->memory.get(),
                                       static_cast<const char*>(from.data) + done,
                                       std::min(chunk_bytes_, bytes - done)));
      WEIR_ASSIGN_OR_RETURN(buffer->last_use, stream.Record());
    }
    if (Buffer* arriving = std::exchange(previous, buffer)) {
      const size_t start = done - chunk_bytes_;
      WEIR_RETURN_IF_ERROR(arriving->last_use->Await());
      WEIR_RETURN_IF_ERROR(
          take(arriving->memory.get(), start, std::min(chunk_bytes_, bytes - start)));
    }
  }
  return absl::OkStatus();
}

}  // namespace weir
