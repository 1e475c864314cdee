#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "runtime/stats/reports.h"

namespace weir {
namespace {

std::string Quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string Naming(const char* what, size_t device, size_t track, const std::string& name) {
  return absl::StrFormat(R"({"ph":"M","name":"%s_name","pid":%d,"tid":%d,"args":{"name":%s}})",
                         what, device + 1, track, Quoted(name));
}

struct Track {
  size_t number;
  int64_t free_from = 0;  // Nanoseconds, as is every time here.
};

}  // namespace

std::string AsUtf8(const std::string& text) { return nlohmann::json::parse(Quoted(text)); }

// The text grows by one event at a time, since a document of a million would take a gigabyte.
std::string ChromeTrace(std::vector<Trace> traces, const std::vector<DeviceInfo>& devices) {
  Clock::time_point origin = Clock::time_point::max();
  int64_t dropped = 0;
  for (Trace& trace : traces) {
    std::ranges::stable_sort(trace.events, {}, &TraceEvent::end);
    origin = std::min(origin, trace.start);
    dropped += trace.dropped;
  }
  const auto since_origin = [&](Clock::time_point time) {
    return std::chrono::nanoseconds(std::max(time, origin) - origin).count();
  };
  std::string text =
      absl::StrFormat(R"({"otherData":{"dropped_events":%d},"traceEvents":[)", dropped);
  for (size_t device = 0; device < traces.size(); ++device) {
    absl::StrAppend(&text, device > 0 ? ",\n" : "\n",
                    Naming("process", device, 0, devices[device].name));
    std::map<std::string, Track> tracks;
    for (const TraceEvent& event : traces[device].events) {
      const auto [found, is_new] = tracks.try_emplace(event.track, tracks.size() + 1);
      Track& track = found->second;
      if (is_new)
        absl::StrAppend(&text, ",\n", Naming("thread", device, track.number, event.track));
      // A copy is timed from when it was queued, but cannot begin before the one ahead has ended.
      const int64_t start = std::max(since_origin(event.start), track.free_from);
      track.free_from = since_origin(event.end);
      const int64_t length = track.free_from - start;
      absl::StrAppendFormat(
          &text, ",\n{%s,\"name\":%s,\"pid\":%d,\"tid\":%d,\"ts\":%d.%03d,",
          event.start == event.end
              ? R"("ph":"i","s":"t")"
              : absl::StrFormat(R"("ph":"X","dur":%d.%03d)", length / 1000, length % 1000),
          Quoted(event.name), device + 1, track.number, start / 1000, start % 1000);
      absl::StrAppendFormat(&text, R"("args":{"bytes":%d,"request":%d,"label":%s}})", event.bytes,
                            event.request, Quoted(event.label));
    }
  }
  return text + "\n]}\n";
}

}  // namespace weir
