// Statistics, Prometheus text and traces.

#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tests/runtime/squares.h"
#include "tests/serving/holdups.h"

namespace weir::squares {
namespace {

using testing::HasSubstr;

const char kAwkward[] = "a\"b\\c\nd\xff\xc3\xa9";

class ReportsTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(ReportsTest);

TEST_P(ReportsTest, WorkIsCountedByOperatorAndByLabel) {
  const Task nap({.name = "Nap", .blocking = true}, [](const TaskContext& context) {
    absl::SleepFor(absl::Milliseconds(30));
    SetBytes(context, context.outputs[0], 0);
    return absl::OkStatus();
  });
  ASSERT_OK(runtime()->Submit(nap.Apply({Square(1)}, {1, 1}), {.label = "slow"}).Get(kPatience));
  for (int i = 0; i < 5; ++i)
    ASSERT_OK(runtime()->Submit(MatMul(Square(i), Square(2)), {.label = "fast"}).Get(kPatience));
  RuntimeStats stats = runtime()->stats();
  EXPECT_EQ(stats.operators["Nap"].bytes, kBytes + 8);
  EXPECT_EQ(stats.operators["Nap"].allocations, 2);
  EXPECT_GE(stats.labels["slow"].seconds, 0.03);
  EXPECT_EQ(stats.labels["fast"].steps, 5);
  EXPECT_EQ(stats.operators["MatMul"].bytes, 5 * 3 * kBytes);
  EXPECT_GT(stats.operators["MatMul"].seconds, 0);
  EXPECT_EQ(stats.queue_latency.count(), 6);
  EXPECT_EQ(stats.request_latency.count(), 6);
  EXPECT_GE(stats.request_latency.Quantile(1), 0.03);
  EXPECT_GE(stats.request_latency.seconds, stats.queue_latency.seconds + 0.03);
}

TEST(ReportsLimitTest, LabelsWithoutEndTakeBoundedMemory) {
  const TestRuntime runtime(TestDevice::kCpu, {.reuse = false});
  for (int i = 0; i < 1100; ++i)
    ASSERT_OK(runtime->GetScalar(Fill(1, 1, 1), {.label = absl::StrCat(i)}));
  RuntimeStats stats = runtime->stats();
  EXPECT_EQ(stats.labels.size(), 1025);
  EXPECT_EQ(stats.labels["(other)"].steps, 76);
}

TEST(ReportsTextTest, QuantilesAreTheBoundsOfBuckets) {
  LatencyHistogram histogram;
  EXPECT_EQ(histogram.Quantile(0.5), 0);
  histogram.buckets[2] = 99;
  histogram.buckets[20] = 1;
  EXPECT_DOUBLE_EQ(histogram.Quantile(0.99), 4e-6);
  EXPECT_DOUBLE_EQ(histogram.Quantile(0.995), 2048e-6);
}

TEST(ReportsTextTest, LabelsStayTextInTheTableAndForPrometheus) {
  RuntimeStats stats = {.requests = 12345678901, .device_bytes = 512};
  stats.labels[kAwkward] = {.steps = 3, .seconds = 0.25};
  stats.labels["\xfe"].steps = 1;
  stats.labels["\xff"].steps = 1;
  stats.request_latency.buckets[0] = stats.request_latency.buckets[2] = 1;
  const std::string text = PrometheusText(stats);
  EXPECT_THAT(text,
              HasSubstr("# TYPE weir_requests_total counter\nweir_requests_total 12345678901\n"));
  EXPECT_THAT(text, HasSubstr("# TYPE weir_device_bytes gauge\nweir_device_bytes 512\n"));
  EXPECT_THAT(
      text, HasSubstr("\nweir_label_seconds_total{label=\"a\\\"b\\\\c\\nd\uFFFD\u00e9\"} 0.25\n"));
  EXPECT_THAT(text, HasSubstr("\nweir_label_steps_total{label=\"\uFFFD\"} 2\n"));
  EXPECT_THAT(text, HasSubstr("\nweir_request_latency_seconds_bucket{le=\"4e-06\"} 2\n"));
  EXPECT_THAT(text, HasSubstr("_bucket{le=\"+Inf\"} 2\nweir_request_latency_seconds_sum 0\n"));
  std::ostringstream table;
  table << stats;
  EXPECT_THAT(table.str(), HasSubstr("250.000"));
  EXPECT_THAT(table.str(), HasSubstr(R"(a\"b\\c\nd)"));
}

TEST_P(ReportsTest, ATraceHasStepsCopiesEvictionsAndHitsOnTracksThatDoNotOverlap) {
  const TestRuntime runtime(GetParam(), {.device_memory = 4 * kBytes});
  ASSERT_OK(runtime->Submit(Fill(1, 1, 1), {.label = "before"}).Get(kPatience));
  runtime->StartTrace();
  std::vector<Matrix> held(6);
  for (int i = 0; i < 6; ++i) {
    held[i] = runtime->Materialize(Square(i) + 1, {.label = kAwkward});
    ASSERT_OK(runtime->Ready(held[i]).Get(kPatience));
  }
  for (const Matrix& matrix : held) ASSERT_OK(runtime->Evict(matrix).Get(kPatience));
  for (int i = 0; i < 2; ++i) EXPECT_EQ(runtime.Scalar(Sum(held[0])), kSide * kSide);
  const absl::StatusOr<std::string> text = runtime->StopTrace().Get(kPatience);
  ASSERT_OK(text);
  EXPECT_THAT(*text, testing::Not(HasSubstr("before")));

  const nlohmann::json trace = nlohmann::json::parse(*text);
  std::map<int, std::string> tracks;
  std::map<int, double> ends;
  std::map<std::string, int> counts;
  for (const nlohmann::json& event : trace["traceEvents"]) {
    if (event["ph"] == "M") {
      tracks[event["tid"]] = event["args"]["name"];
      continue;
    }
    ++counts[event["name"]];
    ++counts[tracks.at(event["tid"])];
    ++counts[event["args"]["label"]];
    EXPECT_GE(event["ts"].get<double>(), ends[event["tid"]] - 1e-6);
    ends[event["tid"]] = event["ts"].get<double>() + event.value("dur", 0.0);
  }
  EXPECT_EQ(counts["Add"], 6);
  EXPECT_EQ(counts["a\"b\\c\nd\uFFFD\u00e9"], 6);
  EXPECT_GE(counts["Upload"], 6);
  EXPECT_EQ(counts["cache hits"], 1);
  for (const char* name : {"compute0", "Spill", "Reload", "evictions"})
    EXPECT_GT(counts[name], 0) << name;
}

TEST_P(ReportsTest, AFullTraceCountsWhatItDrops) {
  runtime()->StartTrace(2);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(Scalar(Fill(1, 1, i)), i);
  EXPECT_EQ(
      nlohmann::json::parse(*runtime()->StopTrace().Get(kPatience))["otherData"]["dropped_events"],
      3);
  EXPECT_EQ(Scalar(Fill(1, 1, 9)), 9);
  EXPECT_THAT(*runtime()->StopTrace().Get(kPatience), testing::Not(HasSubstr("Fill")));
}

}  // namespace
}  // namespace weir::squares
