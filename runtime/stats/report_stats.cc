#include <cmath>
#include <ostream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "runtime/stats/figures.h"
#include "runtime/stats/reports.h"
#include "runtime/stats/stats.h"

namespace weir {
namespace {

using WorkByName = std::map<std::string, WorkStats>;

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

void AppendLatency(std::string& text, const char* metric, const LatencyHistogram& latency) {
  absl::StrAppend(&text, "# TYPE ", metric, " histogram\n");
  int64_t count = 0;
  for (size_t i = 0; i < LatencyHistogram::kBuckets; ++i) {
    count += latency.buckets[i];
    absl::StrAppend(&text, metric, "_bucket{le=\"", Number(LatencyHistogram::UpperBound(i)), "\"} ",
                    count, "\n");
  }
  absl::StrAppend(&text, metric, "_sum ", Number(latency.seconds), "\n", metric, "_count ", count,
                  "\n");
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const RuntimeStats& stats) {
  ForEachFigure([&](const char* name, FigureKind, auto figure) {
    out << absl::StreamFormat("%14s  %s\n", absl::StrCat(stats.*figure),
                              absl::StrReplaceAll(name, {{"_", " "}}));
  });
  out << absl::StreamFormat("\n%14s %12s %16s  %s\n", "calls", "p50, ms", "p99, ms", "latency");
  PrintLatency(out, "queue", stats.queue_latency);
  PrintLatency(out, "request", stats.request_latency);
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
  AppendLatency(text, "weir_queue_latency_seconds", stats.queue_latency);
  AppendLatency(text, "weir_request_latency_seconds", stats.request_latency);
  AppendWork(text, "operator", stats.operators);
  AppendWork(text, "label", stats.labels);
  return text;
}

}  // namespace weir
