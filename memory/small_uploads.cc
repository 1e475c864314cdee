#include "memory/small_uploads.h"

#include <cstring>

#include "base/status.h"
#include "memory/tuning.h"

namespace weir {

absl::StatusOr<SmallUploads> SmallUploads::Create(Device& device, Timelines& timelines,
                                                  size_t slot_bytes) {
  SmallUploads uploads(timelines, slot_bytes);
  WEIR_ASSIGN_OR_RETURN(uploads.slots_, device.AllocateHost(kSmallUploadSlots * slot_bytes));
  for (size_t i = 0; i < kSmallUploadSlots; ++i)
    uploads.free_slots_.push_back(static_cast<char*>(uploads.slots_.get()) + i * slot_bytes);
  WEIR_ASSIGN_OR_RETURN(uploads.stream_, device.CreateStream({.name = "small upload"}));
  return uploads;
}

absl::Status SmallUploads::Upload(Block& to, const void* from, size_t bytes) {
  void* const slot = free_slots_.back();
  free_slots_.pop_back();
  std::memcpy(slot, from, bytes);
  Events after;
  to.RequireForWrite(timelines_, line_, after);
  absl::Status status = WaitForAll(*stream_, after);
  if (status.ok()) status = stream_->Copy(to.data, slot, bytes);
  to.MarkWritten(timelines_.Append(line_, stream_->Record()));
  timelines_.WhenPassed(to.write, [this, slot] { free_slots_.push_back(slot); });
  return Annotate(status, "uploading");
}

}  // namespace weir
