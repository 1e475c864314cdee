#include "runtime/stats.h"

#include <ostream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace weir {
namespace {

template <typename Visit>
void ForEachFigure(Visit visit) {
  visit("requests", &RuntimeStats::requests);
  visit("steps", &RuntimeStats::steps);
  visit("reuse hits", &RuntimeStats::reuse_hits);
  visit("hits in flight", &RuntimeStats::hits_in_flight);
  visit("hits on the device", &RuntimeStats::hits_on_device);
  visit("hits on the host", &RuntimeStats::hits_on_host);
  visit("seconds saved", &RuntimeStats::seconds_saved);
  visit("evictions", &RuntimeStats::evictions);
  visit("compilations", &RuntimeStats::compilations);
  visit("allocations", &RuntimeStats::allocations);
  visit("uploaded bytes", &RuntimeStats::uploaded_bytes);
  visit("spilled bytes", &RuntimeStats::spilled_bytes);
  visit("device bytes", &RuntimeStats::device_bytes);
  visit("cached bytes", &RuntimeStats::cached_bytes);
  visit("spare bytes", &RuntimeStats::spare_bytes);
  visit("peak device bytes", &RuntimeStats::peak_device_bytes);
  visit("slack bytes", &RuntimeStats::slack_bytes);
  visit("host bytes", &RuntimeStats::host_bytes);
  visit("host cached bytes", &RuntimeStats::host_cached_bytes);
  visit("disk bytes", &RuntimeStats::disk_bytes);
}

}  // namespace

void Accumulate(RuntimeStats& total, const RuntimeStats& part) {
  ForEachFigure([&](const char*, auto figure) { total.*figure += part.*figure; });
  for (const auto& [name, count] : part.steps_by_name) total.steps_by_name[name] += count;
}

std::ostream& operator<<(std::ostream& out, const RuntimeStats& stats) {
  ForEachFigure([&](const char* label, auto figure) {
    out << absl::StreamFormat("%14s  %s\n", absl::StrCat(stats.*figure), label);
  });
  for (const auto& [name, count] : stats.steps_by_name) {
    out << absl::StreamFormat("%14d  steps of %s\n", count, absl::Utf8SafeCEscape(name));
  }
  return out;
}

}  // namespace weir
