// Runtime::Call.

#include <atomic>
#include <stdexcept>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using Results = absl::StatusOr<std::vector<Matrix>>;

class FunctionTest : public RuntimeTest {
 protected:
  // Multiplies x by `factor` until its largest cell reaches the scalar. Gives it, and the count.
  Function Growing(double factor) {
    return {"Grow",
            [this, factor](Runtime& runtime, absl::Span<const Matrix> inputs,
                           absl::Span<const double> scalars) -> Results {
              ++runs_;
              Matrix x = inputs[0];
              double turns = 0;
              for (; *runtime.GetScalar(Max(x)) < scalars[0]; ++turns)
                x = runtime.Materialize(x * Uniformly(1, 1, factor));
              return std::vector{x, Uniformly(1, 1, turns)};
            }};
  }

  std::vector<double> Called(const Function& function, const Matrix& x, double limit,
                             const SubmitOptions& options = {}) {
    const Results results = runtime()->Call(function, {x}, {limit}, options);
    EXPECT_OK(results);
    return results.ok() ? Cells(CBind(*results)) : std::vector<double>();
  }

  std::atomic<int> runs_ = 0;
};
WEIR_ON_EVERY_DEVICE(FunctionTest);

TEST_P(FunctionTest, TheBodyIsSkippedWhenItsArgumentsMatch) {
  const Function grow = Growing(2);
  const Matrix x = MatrixFrom({{1, 3}});
  EXPECT_THAT(Called(grow, x + 1, 30), ElementsAre(16, 32, 3));
  const int64_t requests = runtime()->stats().requests;
  EXPECT_THAT(Called(Function(grow), x + 1, 30), ElementsAre(16, 32, 3));
  EXPECT_EQ(runs_, 1);
  EXPECT_EQ(runtime()->stats().requests, requests + 1);
  EXPECT_GT(runtime()->stats().seconds_saved, 0);
}

TEST_P(FunctionTest, AnyOtherArgumentOrObjectRunsItAgain) {
  const Function grow = Growing(2);
  const Matrix x = MatrixFrom({{1}});
  EXPECT_THAT(Called(grow, x, 7), ElementsAre(8, 3));
  EXPECT_THAT(Called(grow, x, 9), ElementsAre(16, 4));
  EXPECT_THAT(Called(grow, x * 3, 7), ElementsAre(12, 2));
  EXPECT_THAT(Called(Growing(3), x, 7), ElementsAre(9, 2));
  EXPECT_THAT(Called(grow, x, 7, {.reuse = false}), ElementsAre(8, 3));
  EXPECT_EQ(runs_, 5);
}

TEST_P(FunctionTest, ItsResultsAreEntriesLikeAnyOther) {
  const Matrix x = MatrixFrom({{1}});
  const auto entries = [&] {
    return std::ranges::count(*runtime()->ListCache().Get(kPatience), "Grow", &CacheEntry::name);
  };
  {
    const Function grow = Growing(2);
    EXPECT_THAT(Called(grow, x, 7), ElementsAre(8, 3));
    EXPECT_OK(runtime()->TrimCache().Get(kPatience));
    EXPECT_THAT(Called(grow, x, 7), ElementsAre(8, 3));
    EXPECT_EQ(runs_, 2);
    EXPECT_EQ(entries(), 2);
  }
  EXPECT_EQ(entries(), 0);
}

TEST_P(FunctionTest, FailuresNameTheFunctionAndAreNotCached) {
  const Function flaky("Flaky", [&](Runtime&, absl::Span<const Matrix> inputs, auto) -> Results {
    switch (++runs_) {
      case 1:
        return absl::UnavailableError("not now");
      case 2:
        throw std::runtime_error("nor now");
      case 3:
        return std::vector{Solve(inputs[0] * 0, inputs[0])};
      default:
        return std::vector{inputs[0] * 2};
    }
  });
  const Matrix x = MatrixFrom({{1}});
  EXPECT_TRUE(Fails(runtime()->Call(flaky, {x}), StatusCode::kUnavailable, "Flaky: not now"));
  EXPECT_TRUE(Fails(runtime()->Call(flaky, {x}), StatusCode::kUnknown, "nor now"));
  EXPECT_TRUE(
      Fails(Get(runtime()->Call(flaky, {x})->at(0)), StatusCode::kInvalidArgument, "singular"));
  EXPECT_EQ(Scalar(runtime()->Call(flaky, {x})->at(0)), 2);
  EXPECT_TRUE(
      Fails(runtime()->Call(flaky, {Matrix()}), StatusCode::kInvalidArgument, "never assigned"));
  EXPECT_TRUE(
      Fails(runtime()->Call({"Empty", nullptr}, {}), StatusCode::kInvalidArgument, "no body"));
}

}  // namespace
}  // namespace weir
