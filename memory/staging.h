// Copies between the device and pageable memory or a file.

#ifndef WEIR_MEMORY_STAGING_H_
#define WEIR_MEMORY_STAGING_H_

#include <array>
#include <cstddef>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "device/device.h"
#include "memory/tuning.h"

namespace weir {

// A ring of pinned buffers, so that the host copies one chunk while the stream carries another.
// Used by one thread, with one stream, which must pass all copies before this is destroyed.
class Staging {
 public:
  Staging(Device& device, size_t chunk_bytes) : device_(device), chunk_bytes_(chunk_bytes) {}

  // Fills, or takes in, the next chunk. Chunks come in order.
  using Chunk = absl::FunctionRef<absl::Status(void* chunk, size_t offset, size_t bytes)>;

  // Returns once the last chunk is enqueued.
  absl::Status Upload(Stream& stream, void* to, size_t bytes, Chunk fill);

  // Returns once the last chunk is taken in.
  absl::Status Download(Stream& stream, Region from, Chunk take);

 private:
  struct Buffer {
    std::shared_ptr<void> memory;
    std::shared_ptr<Event> last_use;
  };

  // The next buffer, once the stream has finished with it.
  absl::StatusOr<Buffer*> Next();

  Device& device_;
  const size_t chunk_bytes_;
  std::array<Buffer, kStagingChunks> ring_;
  size_t next_ = 0;
};

}  // namespace weir

#endif  // WEIR_MEMORY_STAGING_H_
