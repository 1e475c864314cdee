#include "runtime/executable/time_shares.h"

#include <algorithm>

#include "runtime/tuning.h"

namespace weir {

void TimeShares::AddStep(const std::string& name, size_t bytes, double effort) {
  auto part = std::ranges::find(parts_, name, &Part::name);
  if (part == parts_.end()) part = parts_.insert(part, {name});
  part_of_.push_back(part - parts_.begin());
  ++part->steps;
  part->bytes += bytes;
  part->share += effort + kMostBriefStepEffort / 8;  // Even a recorded launch takes a microsecond.
}

void TimeShares::NoteReadings(absl::Span<const int64_t> nanoseconds) {
  const int64_t of_reading = nanoseconds[1] - nanoseconds[0];
  const std::scoped_lock lock(mutex_);
  for (Part& part : parts_) part.share = 0;
  for (size_t step = 0; step < part_of_.size(); ++step) {
    const int64_t between =
        nanoseconds[kFirstReadings + step] - nanoseconds[kFirstReadings + step - 1];
    parts_[part_of_[step]].share +=
        static_cast<double>(std::max({between - of_reading, between / 4, int64_t{1}}));
  }
}

std::vector<TimeShares::Part> TimeShares::Parts() const {
  std::unique_lock lock(mutex_);
  std::vector<Part> parts = parts_;
  lock.unlock();
  double total = 0;
  for (const Part& part : parts) total += part.share;
  for (Part& part : parts) part.share /= total;
  return parts;
}

}  // namespace weir
