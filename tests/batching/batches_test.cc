// Plain requests that wait together.

#include <bit>
#include <functional>
#include <limits>
#include <stop_token>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tests/batching/company.h"

namespace weir {
namespace {

using absl::StatusCode;

const int kRequests = kTurns + 32;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Matrix Rows(int64_t rows, int64_t cols, uint64_t seed) {
  return FromHost(RandomHost(rows, cols, seed, DType::kFloat));
}

Matrix Column(const std::vector<double>& cells) {
  return FromHost(HostOf(std::ssize(cells), 1, cells, DType::kInt32));
}

class BatchesTest : public RuntimeTest {
 protected:
  // Request i, on those weights.
  using Request = std::function<Matrix(int i, const Matrix& weights)>;

  Matrix Weights(int64_t rows, int64_t cols) { return Computed(*runtime(), Rows(rows, cols, 99)); }

  static Matrix Score(int i, const Matrix& weights) {
    return Softmax(MatMul(Rows(1 + i % 3, weights.rows(), i), weights) + 0.5);
  }

  std::vector<Future<HostMatrix>> Pile(const Request& request, const Matrix& weights,
                                       const std::function<SubmitOptions(int)>& options_of = {}) {
    std::vector<Future<HostMatrix>> answers;
    for (int i = 0; i < kRequests; ++i) {
      SubmitOptions options = options_of ? options_of(i) : SubmitOptions();
      options.device = 0;
      answers.push_back(runtime()->Submit(request(i, weights), options));
    }
    return answers;
  }

  // Buckets that no sample has shown get ready in the background.
  double LargestOfRightBatches(const Request& request, const Matrix& weights,
                               int most_rounds = 40) {
    for (int round = 0; round < most_rounds && LargestBatch(*runtime()) < 16; ++round) {
      const LateWeights late(*runtime(), weights);
      std::vector<Future<HostMatrix>> answers = Pile(request, late.get());
      late.Open();
      for (int i = 0; i < kRequests; ++i)
        EXPECT_TRUE(Same(answers[i].Get(kPatience), Alone(*runtime(), request(i, weights)))) << i;
      if (HasFailure()) break;
      if (GetParam() == TestDevice::kCuda) absl::SleepFor(absl::Milliseconds(100));
    }
    return LargestBatch(*runtime());
  }
};
WEIR_ON_EVERY_DEVICE(BatchesTest);

TEST_P(BatchesTest, ALoneRequestDoesNotWaitForCompany) {
  const Matrix weights = Weights(16, 3);
  for (int i = 0; i < 12; ++i)
    ASSERT_TRUE(Same(Get(Score(i, weights)), Alone(*runtime(), Score(i, weights))));
  EXPECT_EQ(LargestBatch(*runtime()), 1);
}

TEST_P(BatchesTest, AfterPrepareTheRequestsThatWaitRunAsOneWithNoFurtherPlan) {
  const Matrix weights = Weights(16, 3);
  ASSERT_OK(runtime()->Prepare({Score(0, weights)}).Get(kPatience));
  const LateWeights late(*runtime(), weights);
  std::vector<Future<HostMatrix>> answers = Pile(Score, late.get());
  const RuntimeStats before = runtime()->stats();
  late.Open();
  for (Future<HostMatrix>& answer : answers) ASSERT_OK(answer.Get(kPatience));
  const RuntimeStats after = runtime()->stats();
  EXPECT_EQ(after.batch_sizes.calls, kRequests);
  EXPECT_EQ(after.batch_sizes.count(), kTurns + 1);
  EXPECT_EQ(after.plans, before.plans);
  EXPECT_EQ(after.compilations, before.compilations);
  EXPECT_EQ(after.queue_latency.count(), after.request_latency.count());
  EXPECT_NE(PrometheusText(after).find(
                absl::StrCat("weir_batch_size_bucket{le=\"32\"} ", kTurns + 1, "\n")),
            std::string::npos);
}

TEST_P(BatchesTest, WithoutPrepareTheyAreBatchedOnceTheirBucketIsReady) {
  EXPECT_GE(LargestOfRightBatches(Score, Weights(16, 3)), 16);
}

TEST_P(BatchesTest, TheOptionTurnsItOff) {
  const TestRuntime apart(GetParam(), {.batching = false});
  const Matrix weights = Computed(*apart, Rows(16, 3, 1));
  for (int i = 0; i < 6; ++i) ASSERT_OK(apart.Get(Score(0, weights)));
  EXPECT_EQ(apart->stats().batch_sizes.calls, 0);
}

TEST_P(BatchesTest, EachRequestHasItsOwnFilterAndItsOwnK) {
  const Matrix year = Computed(*runtime(), Sequence(200, 1900, 1, DType::kFloat));
  const auto search = [&](int i, const Matrix& corpus) {
    const Matrix scores = Rows(1 + i % 2, 1, i) * Transpose(corpus);
    const Matrix allowed = Transpose(year < 1902 + 5 * i);
    return TopK(Where(allowed, scores, -kInfinity), 1 + i % 7, Axis::kEachRow).indices;
  };
  EXPECT_GE(LargestOfRightBatches(search, Weights(200, 1)), 16);
}

TEST_P(BatchesTest, ARequestsOneRowIsRepeatedOverItsOthers) {
  const auto product = [](int i, const Matrix& weights) {
    return Sum(Rows(2 + i % 3, 16, i + 50) * Tanh(Rows(1, 16, i)) * weights, Axis::kEachRow);
  };
  EXPECT_GE(LargestOfRightBatches(product, Weights(1, 16)), 16);
}

TEST_P(BatchesTest, OneRowOverListsOfTwoLengthsLeavesBothAsTheyAre) {
  const auto both = [](int i, const Matrix& weights) {
    const Matrix query = Rows(1, 4, i) * weights;
    return std::vector{Rows(3, 4, i + 50) - query, Rows(5, 4, i + 100) - query};
  };
  const Matrix weights = Weights(1, 4);
  ASSERT_OK(runtime()->Prepare(both(0, weights)).Get(kPatience));
  for (int i = 0; i < 6; ++i) {
    std::vector<Future<HostMatrix>> answers = runtime()->Submit(both(i, weights));
    for (int list = 0; list < 2; ++list)
      EXPECT_TRUE(Same(answers[list].Get(kPatience), Alone(*runtime(), both(i, weights)[list])));
  }
}

TEST_P(BatchesTest, ABagsWeightsStayWithItsIdsWhereverTheyComeFrom) {
  const auto bag = [](int i, const Matrix& table) {
    const Matrix weights = SegmentSum(Rows(20, 1, i), Column({0, 5, 6, 20}));
    return SegmentSum(GatherRows(table, Column({1, 2, static_cast<double>(i % 20)})) * weights,
                      Column({0, 3}));
  };
  EXPECT_GE(LargestOfRightBatches(bag, Weights(20, 8)), 16);
}

TEST_P(BatchesTest, SentencesArePackedAndABadIdOrOffsetFailsOnlyItsOwnRequest) {
  const auto embed = [](int i, const Matrix& table) {
    const int tokens = 2 + i % 5;
    std::vector<double> ids;
    ids.reserve(tokens);
    for (int token = 0; token < tokens; ++token) ids.push_back((7 * i + token) % 20);
    if (i == 3) ids[1] = 20;
    // Stacked, this one would take a token of the next request's.
    const Matrix offsets = Column({0, 1, static_cast<double>(tokens + (i == 6 ? 1 : 0))});
    const Matrix x = GatherRows(table, Column(ids));
    return SegmentMean(Attention(x, x, x, {.heads = 2, .offsets = offsets}), offsets);
  };
  const Matrix table = Weights(20, 16);
  EXPECT_TRUE(
      Fails(Alone(*runtime(), embed(3, table)), StatusCode::kInvalidArgument, "GatherRows"));
  EXPECT_TRUE(Fails(Alone(*runtime(), embed(6, table)), StatusCode::kInvalidArgument, "offset"));
  EXPECT_GE(LargestOfRightBatches(embed, table), 16);
}

TEST_P(BatchesTest, BagsOfChangingSizesNeedNoNewPlan) {
  const Matrix table = Weights(50, 8);
  const auto bag = [&](int size) {
    return SegmentSum(GatherRows(table, Column(std::vector<double>(size, size % 50))),
                      Column({0, 2, static_cast<double>(size)}));
  };
  const SubmitOptions options = {.device = 0};
  ASSERT_OK(runtime()->Prepare({bag(100)}, options).Get(kPatience));
  const int64_t plans = runtime()->stats().plans;
  std::vector<absl::StatusOr<HostMatrix>> answers;
  for (int size = 70; size < 96; ++size)
    answers.push_back(runtime()->Submit(bag(size), options).Get(kPatience));
  EXPECT_EQ(runtime()->stats().plans, plans);
  for (int size = 70; size < 96; ++size)
    EXPECT_TRUE(Same(answers[size - 70], Alone(*runtime(), bag(size))));
}

TEST_P(BatchesTest, WorkAcrossRowsIsNeverStacked) {
  const Matrix weights = Weights(1, 4);
  const std::vector<Request> requests = {
      [](int i, const Matrix& w) { return Mean(Rows(2, 4, i) * w, Axis::kEachCol); },
      [](int i, const Matrix& w) { return CumSum(Rows(2, 4, i) * w, Axis::kEachCol); },
      [](int i, const Matrix& w) { return Reverse(Rows(2, 4, i) * w); },
      [](int i, const Matrix& w) { return Slice(Rows(2, 4, i) * w, {0, 1}); },
      [](int i, const Matrix& w) { return Rows(2, 4, i) * w + Sequence(2, 0, 1, DType::kFloat); },
      [](int i, const Matrix& w) { return Transpose(Rows(1, 4, i)) * w; },
      [](int i, const Matrix& w) {
        const Matrix x = Rows(3, 4, i) * w;
        return x - SegmentMean(x, Column({0, 3}));
      },
      [](int i, const Matrix& w) {
        const Matrix x = Rows(2, 4, i) * w;
        return Attention(x, x, x);
      }};
  for (const Request& request : requests)
    EXPECT_LE(LargestOfRightBatches(request, weights, /*most_rounds=*/2), 1);
}

TEST_P(BatchesTest, AWaitingRequestFailsAtOnceWhenItIsCancelledOrLateAndNoOtherDoes) {
  const Matrix weights = Weights(16, 3);
  ASSERT_OK(runtime()->Prepare({Score(0, weights)}).Get(kPatience));
  const LateWeights late(*runtime(), weights);
  std::stop_source stop;
  std::vector<Future<HostMatrix>> answers = Pile(Score, late.get(), [&](int i) {
    return i % 3 == 0   ? SubmitOptions{.stop = stop.get_token()}
           : i % 3 == 1 ? SubmitOptions{.deadline = absl::Now() + absl::Milliseconds(30)}
                        : SubmitOptions();
  });
  stop.request_stop();
  for (int i = 0; i < kRequests; ++i) {
    if (i % 3 == 2) continue;
    EXPECT_EQ(answers[i].Get(kPatience).status().code(),
              i % 3 == 0 ? StatusCode::kCancelled : StatusCode::kDeadlineExceeded);
  }
  late.Open();
  for (int i = 2; i < kRequests; i += 3)
    EXPECT_TRUE(Same(answers[i].Get(kPatience), Alone(*runtime(), Score(i, weights))));
  const RuntimeStats stats = runtime()->stats();
  EXPECT_EQ(stats.cancelled, (kRequests + 2) / 3);
  EXPECT_EQ(stats.expired, (kRequests + 1) / 3);
}

TEST_P(BatchesTest, TenantsAndPrioritiesHaveBatchesOfTheirOwn) {
  const Matrix weights = Weights(16, 3);
  ASSERT_OK(runtime()->Prepare({Score(0, weights)}).Get(kPatience));
  const std::unique_ptr<Tenant> tenant = runtime()->CreateTenant({.name = "leaver"});
  const LateWeights late(*runtime(), weights);
  std::vector<Future<HostMatrix>> tenants;
  tenants.reserve(kRequests);
  for (int i = 0; i < kRequests; ++i) tenants.push_back(tenant->Submit(Score(i, late.get())));
  std::vector<Future<HostMatrix>> own = Pile(Score, late.get(), [](int i) {
    return SubmitOptions{.priority = i % 2 == 0 ? Priority::kHigh : Priority::kLow};
  });
  Future<void> closed = tenant->Close();
  for (Future<HostMatrix>& answer : tenants)
    EXPECT_TRUE(Fails(answer.Get(kPatience), StatusCode::kCancelled, "leaver"));
  late.Open();
  for (Future<HostMatrix>& answer : own) EXPECT_OK(answer.Get(kPatience));
  EXPECT_OK(closed.Get(kPatience));
  EXPECT_EQ(LargestBatch(*runtime()), std::bit_ceil<unsigned>((kRequests + 1) / 2 - kUrgentLanes));
}

TEST_P(BatchesTest, ATenantMayCloseOnABacklogOfManyBatches) {
  const TestRuntime small(GetParam(), {.device_memory = 1 << 20});
  const Matrix weights = Computed(*small, Rows(1, 8192, 1));  // Four rows make a batch.
  const std::unique_ptr<Tenant> tenant =
      small->CreateTenant({.name = "leaver", .queued_requests = 4000});
  const auto ask = [&](const Matrix& w) {
    return tenant->Submit(Max(Rows(1, 1, 1) * w, Axis::kEachRow), {.device = 0});
  };
  ASSERT_OK(small->Prepare({Max(Rows(1, 1, 1) * weights, Axis::kEachRow)}).Get(kPatience));
  for (int i = 0; i < 4; ++i) ASSERT_OK(ask(weights).Get(kPatience));
  const LateWeights late(*small, weights);
  std::vector<Future<HostMatrix>> answers;
  answers.reserve(3000);
  for (int i = 0; i < 3000; ++i) answers.push_back(ask(late.get()));
  late.Open();
  ASSERT_OK(answers[kTurns].Get(kPatience));
  ASSERT_OK(tenant->Close().Get(kPatience));
  for (size_t i = kTurns + 1; i < answers.size(); ++i) {
    const absl::StatusOr<HostMatrix> answer = answers[i].Get(kPatience);
    ASSERT_TRUE(answer.ok() || Fails(answer, StatusCode::kCancelled, "leaver")) << answer.status();
  }
  EXPECT_EQ(small->stats().queued, 0);
}

TEST_P(BatchesTest, AShutdownDrainsTheWaitingOrCancelsThem) {
  for (const bool drains : {true, false}) {
    const TestRuntime own(GetParam());
    const Matrix weights = Computed(*own, Rows(16, 3, 1));
    ASSERT_OK(own->Prepare({Score(0, weights)}).Get(kPatience));
    const LateWeights late(*own, weights);
    std::vector<Future<HostMatrix>> answers;
    answers.reserve(kRequests);
    for (int i = 0; i < kRequests; ++i) answers.push_back(own->Submit(Score(i, late.get())));
    const std::jthread opener([&] {
      while (drains ? own->health().ok() : !answers.back().IsReady()) std::this_thread::yield();
      late.Open();
    });
    own->Shutdown(drains ? kPatience : absl::ZeroDuration());
    for (int i = 0; i + 1 < kRequests; ++i) {
      const absl::Status status = answers[i].Get(absl::ZeroDuration()).status();
      EXPECT_TRUE(status.ok() || (!drains && absl::IsCancelled(status))) << status;
    }
  }
}

TEST_P(BatchesTest, ABatchKeepsWithinItsShareOfTheBudget) {
  const TestRuntime small(GetParam(), {.device_memory = 1 << 20});
  const auto wide = [](int i, const Matrix& w) { return Max(Rows(1, 1, i) * w, Axis::kEachRow); };
  const Matrix weights = Computed(*small, Rows(1, 8192, 1));  // Four rows are an eighth.
  ASSERT_OK(small->Prepare({wide(0, weights)}).Get(kPatience));
  const LateWeights late(*small, weights);
  std::vector<Future<HostMatrix>> answers;
  answers.reserve(kRequests);
  for (int i = 0; i < kRequests; ++i) answers.push_back(small->Submit(wide(i, late.get())));
  late.Open();
  for (Future<HostMatrix>& answer : answers) ASSERT_OK(answer.Get(kPatience));
  EXPECT_EQ(LargestBatch(*small), 4);
}

TEST_P(BatchesTest, TheTimelineNamesABatchAndItsSize) {
  const Matrix weights = Weights(16, 3);
  ASSERT_OK(runtime()->Prepare({Score(0, weights)}).Get(kPatience));
  runtime()->StartTrace();
  const LateWeights late(*runtime(), weights);
  std::vector<Future<HostMatrix>> answers = Pile(Score, late.get());
  late.Open();
  for (Future<HostMatrix>& answer : answers) ASSERT_OK(answer.Get(kPatience));
  const absl::StatusOr<std::string> timeline = runtime()->StopTrace().Get(kPatience);
  ASSERT_OK(timeline);
  EXPECT_NE(timeline->find(", batch of 32\""), std::string::npos);
  EXPECT_NE(timeline->find("\"calls\":32"), std::string::npos);
}

}  // namespace
}  // namespace weir
