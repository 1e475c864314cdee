#include "runtime/executable/recordings.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "base/trace.h"

namespace weir {

const Stream::Script* Recordings::For(const std::shared_ptr<Routine>& routine,
                                      const Routine::Places& places) {
  if (routine->needs_capture() && !may_capture_ && routine->tasks().empty()) return nullptr;
  credit_ = std::min(credit_ + 1, kMostCredit);
  const Address address = {routine.get(), places};
  if (const Stream::Script* found = scripts_.Find(address)) return found;
  if (credit_ < kCost || !sighted_.Sight(absl::HashOf(address))) return nullptr;
  credit_ -= kCost;
  const TraceRange range("Record");
  // The script keeps the routine, and so its address, from being reused.
  absl::StatusOr<Stream::Script> script = stream_.Transcribe(
      [routine, places](const StreamContext& context) { return routine->Run(context, places); },
      routine->needs_capture());
  if (!script.ok()) return nullptr;
  scripts_.Add(address, *std::move(script), routine->size());
  return scripts_.Find(address);
}

}  // namespace weir
