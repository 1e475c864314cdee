#include "runtime/executable/recordings.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "base/trace.h"

namespace weir {

const Stream::Script* Recordings::For(const std::shared_ptr<Routine>& routine,
                                      const Routine::Places& places) {
  const bool is_captured = routine->recording() == Recording::kCaptured;
  if (routine->recording() == Recording::kLive ||
      (is_captured && !may_capture_ && routine->tasks().empty()))
    return nullptr;
  credit_ = std::min(credit_ + 1, kMostCredit);
  const Address address = {routine.get(), places};
  if (const Stream::Script* found = scripts_.Find(address)) return found;
  if (credit_ < kCost || !sighted_.Sight(absl::HashOf(address))) return nullptr;
  credit_ -= kCost;
  const TraceRange range("Record");
  // The script keeps the routine, and so its address, from being reused.
  absl::StatusOr<Stream::Script> script = stream_.Transcribe(
      [routine, places](const StreamContext& context) { return routine->Run(context, places, {}); },
      is_captured);
  if (!script.ok()) return nullptr;
  scripts_.Add(address, *std::move(script), routine->size());
  return scripts_.Find(address);
}

// Launched one by one, brief kernels would be timed by how fast the host launches them.
Stream::Script Recordings::Timed(const Routine& routine, const Routine::Places& places) {
  if (routine.recording() != Recording::kPlain) return nullptr;
  const auto run = [&](const StreamContext& context) {
    return routine.Run(context, places, {.is_timed = true});
  };
  return stream_.Transcribe(run, /*is_captured=*/false).value_or(nullptr);
}

}  // namespace weir
