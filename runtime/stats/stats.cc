#include "runtime/stats/stats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace weir {
namespace {

constexpr double kFirstBound = 2e-6;

void Accumulate(LatencyHistogram& total, const LatencyHistogram& part) {
  std::ranges::transform(total.buckets, part.buckets, total.buckets.begin(), std::plus());
  total.seconds += part.seconds;
}

}  // namespace

double LatencyHistogram::UpperBound(size_t bucket) {
  return bucket + 1 < kBuckets ? kFirstBound * std::exp2(static_cast<double>(bucket) / 2)
                               : std::numeric_limits<double>::infinity();
}

int64_t LatencyHistogram::count() const { return std::reduce(buckets.begin(), buckets.end()); }

double LatencyHistogram::Quantile(double fraction) const {
  double left = std::min(fraction, 1.0) * static_cast<double>(count());
  for (size_t i = 0; i < kBuckets; ++i) {
    left -= static_cast<double>(buckets[i]);
    if (buckets[i] > 0 && left <= 0) return UpperBound(i);
  }
  return 0;
}

void LatencyCounter::Add(Clock::duration latency) {
  const double bucket = std::ceil(2 * std::log2(std::max(Seconds(latency) / kFirstBound, 1.0)));
  buckets_[std::min(static_cast<size_t>(bucket), buckets_.size() - 1)].fetch_add(
      1, std::memory_order_relaxed);
  nanoseconds_.fetch_add(std::chrono::nanoseconds(latency).count(), std::memory_order_relaxed);
}

LatencyHistogram LatencyCounter::Read() const {
  LatencyHistogram histogram = {.seconds = Seconds(std::chrono::nanoseconds(nanoseconds_))};
  std::ranges::copy(buckets_, histogram.buckets.begin());
  return histogram;
}

double BatchHistogram::UpperBound(size_t bucket) {
  return bucket + 1 < kBuckets ? std::exp2(bucket) : std::numeric_limits<double>::infinity();
}

int64_t BatchHistogram::count() const { return std::reduce(buckets.begin(), buckets.end()); }

void BatchCounter::Add(size_t calls) {
  buckets_[std::min<size_t>(std::bit_width(calls - 1), buckets_.size() - 1)].fetch_add(
      1, std::memory_order_relaxed);
  calls_.fetch_add(static_cast<int64_t>(calls), std::memory_order_relaxed);
}

BatchHistogram BatchCounter::Read() const {
  BatchHistogram histogram = {.calls = calls_};
  std::ranges::copy(buckets_, histogram.buckets.begin());
  return histogram;
}

void Accumulate(WorkStats& total, const WorkStats& part) {
  ForEachWorkFigure([&](const char*, auto figure) { total.*figure += part.*figure; });
}

void Accumulate(RuntimeStats& total, const RuntimeStats& part) {
  ForEachFigure([&](const char*, FigureKind, auto figure) { total.*figure += part.*figure; });
  for (const auto& [name, work] : part.operators) Accumulate(total.operators[name], work);
  for (const auto& [name, work] : part.labels) Accumulate(total.labels[name], work);
  Accumulate(total.queue_latency, part.queue_latency);
  Accumulate(total.request_latency, part.request_latency);
}

}  // namespace weir
