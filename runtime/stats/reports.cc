#include "runtime/stats/reports.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <ostream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "runtime/stats/stats.h"

namespace weir {
namespace {

using WorkByName = std::map<std::string, WorkStats>;

std::string Quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// With U+FFFD for each sequence that is not UTF-8.
std::string AsUtf8(const std::string& text) { return nlohmann::json::parse(Quoted(text)); }

std::string Number(std::integral auto number) { return absl::StrCat(number); }
std::string Number(double number) {
  return std::isinf(number) ? "+Inf" : absl::StrFormat("%.12g", number);
}

void PrintWork(std::ostream& out, const char* kind, const WorkByName& all) {
  out << absl::StreamFormat("\n%14s %12s %16s %12s  %s\n", "steps", "ms", "bytes", "allocations",
                            kind);
  for (const auto& [name, work] : all) {
    out << absl::StreamFormat("%14d %12.3f %16d %12d  %s\n", work.steps, work.seconds * 1e3,
                              work.bytes, work.allocations, absl::Utf8SafeCEscape(name));
  }
}

void PrintLatency(std::ostream& out, const char* name, const LatencyHistogram& latency) {
  out << absl::StreamFormat("%14d %12.3f %16.3f  %s\n", latency.count(),
                            latency.Quantile(0.5) * 1e3, latency.Quantile(0.99) * 1e3, name);
}

void PrintBatches(std::ostream& out, const BatchHistogram& sizes) {
  if (sizes.calls > 0)
    out << absl::StreamFormat("\n%14s  %s\n", "batches", "calls in each, at most");
  for (size_t i = 0; i < BatchHistogram::kBuckets; ++i) {
    if (sizes.buckets[i] > 0)
      out << absl::StreamFormat("%14d  %g\n", sizes.buckets[i], BatchHistogram::UpperBound(i));
  }
}

void AppendWork(std::string& text, const char* kind, const WorkByName& all) {
  WorkByName escaped;  // Two names that are not UTF-8 may become one.
  for (const auto& [name, work] : all) {
    Accumulate(
        escaped[absl::StrReplaceAll(AsUtf8(name), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}})],
        work);
  }
  ForEachWorkFigure([&](const char* figure, auto member) {
    const std::string metric = absl::StrCat("weir_", kind, "_", figure, "_total");
    absl::StrAppend(&text, "# TYPE ", metric, " counter\n");
    for (const auto& [name, work] : escaped)
      absl::StrAppend(&text, metric, "{", kind, "=\"", name, "\"} ", Number(work.*member), "\n");
  });
}

template <typename Histogram>
void AppendHistogram(std::string& text, const char* metric, const Histogram& histogram, auto sum) {
  absl::StrAppend(&text, "# TYPE ", metric, " histogram\n");
  int64_t count = 0;
  for (size_t i = 0; i < Histogram::kBuckets; ++i) {
    count += histogram.buckets[i];
    absl::StrAppend(&text, metric, "_bucket{le=\"", Number(Histogram::UpperBound(i)), "\"} ", count,
                    "\n");
  }
  absl::StrAppend(&text, metric, "_sum ", Number(histogram.*sum), "\n", metric, "_count ", count,
                  "\n");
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

std::ostream& operator<<(std::ostream& out, const RuntimeStats& stats) {
  ForEachFigure([&](const char* name, FigureKind, auto figure) {
    out << absl::StreamFormat("%14s  %s\n", absl::StrCat(stats.*figure),
                              absl::StrReplaceAll(name, {{"_", " "}}));
  });
  out << absl::StreamFormat("\n%14s %12s %16s  %s\n", "calls", "p50, ms", "p99, ms", "latency");
  PrintLatency(out, "queue", stats.queue_latency);
  PrintLatency(out, "request", stats.request_latency);
  PrintBatches(out, stats.batch_sizes);
  PrintWork(out, "operator", stats.operators);
  PrintWork(out, "label", stats.labels);
  return out;
}

std::string PrometheusText(const RuntimeStats& stats) {
  std::string text;
  ForEachFigure([&](const char* name, FigureKind kind, auto figure) {
    const bool is_counter = kind == FigureKind::kCounter;
    const std::string metric = absl::StrCat("weir_", name, is_counter ? "_total" : "");
    absl::StrAppend(&text, "# TYPE ", metric, is_counter ? " counter\n" : " gauge\n", metric, " ",
                    Number(stats.*figure), "\n");
  });
  AppendHistogram(text, "weir_queue_latency_seconds", stats.queue_latency,
                  &LatencyHistogram::seconds);
  AppendHistogram(text, "weir_request_latency_seconds", stats.request_latency,
                  &LatencyHistogram::seconds);
  AppendHistogram(text, "weir_batch_size", stats.batch_sizes, &BatchHistogram::calls);
  AppendWork(text, "operator", stats.operators);
  AppendWork(text, "label", stats.labels);
  return text;
}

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
      absl::StrAppendFormat(&text, R"("args":{"bytes":%d,"request":%d,"calls":%d,"label":%s}})",
                            event.bytes, event.request, event.calls, Quoted(event.label));
    }
  }
  return text + "\n]}\n";
}

}  // namespace weir
