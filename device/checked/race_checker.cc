#include "device/checked/race_checker.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace weir {
namespace {

void Join(RaceChecker::VectorClock& into, const RaceChecker::VectorClock& other) {
  for (size_t i = 0; i < other.size(); ++i) into[i] = std::max(into[i], other[i]);
}

uintptr_t Address(const void* data) { return reinterpret_cast<uintptr_t>(data); }
std::string_view Verb(bool is_write) { return is_write ? "write" : "read"; }

}  // namespace

int RaceChecker::AddStream(std::string name) {
  names_.push_back(std::move(name));
  clocks_.emplace_back();
  for (VectorClock& clock : clocks_) clock.resize(names_.size());
  host_.resize(names_.size());
  return static_cast<int>(names_.size()) - 1;
}

void RaceChecker::Track(const void* data, size_t bytes) {
  allocations_[Address(data)] = {.bytes = bytes};
}

size_t RaceChecker::Forget(const void* data) {
  const auto found = allocations_.extract(Address(data));
  if (found.empty()) {
    violations_.emplace_back("free of memory that is not allocated");
    return 0;
  }
  for (const Use& use : found.mapped().uses) {
    if (use.operation <= host_[use.stream]) continue;
    violations_.push_back(absl::StrCat("free before stream ", names_[use.stream],
                                       " has passed its ", Verb(use.is_write)));
  }
  return found.mapped().bytes;
}

void RaceChecker::Access(int stream, absl::Span<const Region> reads,
                         absl::Span<const Region> writes) {
  Join(clocks_[stream], host_);
  ++clocks_[stream][stream];
  for (const Region& region : reads) Check(stream, region, /*is_write=*/false);
  for (const Region& region : writes) Check(stream, region, /*is_write=*/true);
}

void RaceChecker::Check(int stream, const Region& region, bool is_write) {
  if (region.bytes == 0) return;
  const Use use = {Address(region.data), Address(region.data) + region.bytes, stream,
                   clocks_[stream][stream], is_write};
  const auto above = allocations_.upper_bound(use.begin);
  const auto found = above == allocations_.begin() ? allocations_.end() : std::prev(above);
  if (found == allocations_.end() || found->first + found->second.bytes < use.end) {
    violations_.push_back(absl::StrCat(Verb(is_write), " on stream ", names_[stream],
                                       " of memory that is not allocated"));
    return;
  }
  std::vector<Use>& uses = found->second.uses;
  std::erase_if(uses, [&](const Use& old) { return old.operation <= host_[old.stream]; });
  for (const Use& old : uses) {
    const bool conflicts = (old.is_write || is_write) && old.begin < use.end && use.begin < old.end;
    if (!conflicts || old.operation <= clocks_[stream][old.stream]) continue;
    violations_.push_back(absl::StrCat(Verb(is_write), " on stream ", names_[stream],
                                       " is not ordered after a ", Verb(old.is_write),
                                       " on stream ", names_[old.stream]));
  }
  uses.push_back(use);
}

RaceChecker::VectorClock RaceChecker::Record(int stream) const { return clocks_[stream]; }
void RaceChecker::Wait(int stream, const VectorClock& event) { Join(clocks_[stream], event); }
void RaceChecker::Observe(const VectorClock& event) { Join(host_, event); }

}  // namespace weir
