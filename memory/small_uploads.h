// Uploads that cost less than waking a thread for them.

#ifndef WEIR_MEMORY_SMALL_UPLOADS_H_
#define WEIR_MEMORY_SMALL_UPLOADS_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "device/device.h"
#include "memory/block.h"

namespace weir {

// Owned by a device's actor, which copies the cells into a pinned slot and enqueues the rest.
class SmallUploads {
 public:
  static absl::StatusOr<SmallUploads> Create(Device& device, Timelines& timelines,
                                             size_t slot_bytes);

  bool CanTake(size_t bytes) const { return bytes <= slot_bytes_ && !free_slots_.empty(); }

  // Marks the block as written, even on an error. `from` is not needed afterwards.
  absl::Status Upload(Block& to, const void* from, size_t bytes);

 private:
  SmallUploads(Timelines& timelines, size_t slot_bytes)
      : timelines_(timelines), line_(timelines.AddStream()), slot_bytes_(slot_bytes) {}

  Timelines& timelines_;
  const int line_;
  const size_t slot_bytes_;
  std::shared_ptr<void> slots_;
  std::vector<void*> free_slots_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_SMALL_UPLOADS_H_
