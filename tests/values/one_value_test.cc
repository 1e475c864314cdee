// One matrix, one value: no plan, cache or device changes a bit of it.

#include "tests/support/runtime_test.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <thread>
#include "absl/flags/flag.h"
#include "absl/strings/match.h"
#include "tests/values/formulas.h"

ABSL_FLAG(std::optional<int>, value_seeds, std::nullopt, "How many random graphs to look at");
ABSL_FLAG(int, first_value_seed, 0, "The first of their seeds");

namespace weir {
namespace {

class OneValueTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(OneValueTest);

// A way to look at a matrix that shows its bits, and what the host makes of the same cells.
enum class Look : uint8_t { kDirectly, kLastRows, kRowMinima, kMaximum, kAtMinimum };

Matrix Through(Look look, const Matrix& m) {
  switch (look) {
    case Look::kDirectly:
      return m;
    case Look::kLastRows:
      return Slice(m, {m.rows() / 2, m.rows()});
    case Look::kRowMinima:
      return Min(m, Axis::kEachRow);
    case Look::kMaximum:
      return Max(m);
    case Look::kAtMinimum:
      return m <= Min(m, Axis::kEachCol);
  }
  return m;
}

std::vector<double> Through(Look look, const std::vector<double>& cells, int64_t cols) {
  const int64_t rows = std::ssize(cells) / cols;
  if (look == Look::kDirectly) return cells;
  if (look == Look::kLastRows) return {cells.begin() + rows / 2 * cols, cells.end()};
  if (look == Look::kMaximum) return {std::ranges::max(cells)};
  const bool by_row = look == Look::kRowMinima;
  std::vector<double> least(by_row ? rows : cols, HUGE_VAL);
  for (int64_t i = 0; i < rows * cols; ++i) {
    double& own = least[by_row ? i / cols : i % cols];
    own = std::min(own, cells[i]);
  }
  if (by_row) return least;
  std::vector<double> is_least(cells.size());
  for (int64_t i = 0; i < rows * cols; ++i) is_least[i] = cells[i] <= least[i % cols] ? 1 : 0;
  return is_least;
}

// Some steps cannot be cut by rows.
bool HasNoRoom(const absl::Status& status) {
  return absl::IsResourceExhausted(status) &&
         !absl::StrContains(status.message(), "max_graph_nodes");
}

struct Sighting {
  Matrix matrix;
  Look look;
  std::vector<double> cells;
};

// One thread's requests: overlapping groups of the shared matrices, and of its own on top of them.
std::vector<Sighting> LookAround(Runtime& runtime, Formulas formulas, uint64_t seed) {
  formulas.Reseed(seed);
  std::vector<Sighting> sightings;
  for (int request = 0; request < 5; ++request) {
    if (formulas.Below(2) == 0) formulas.Grow(&runtime);
    const std::vector<Matrix>& pool = formulas.pool();
    std::vector<Sighting> asked;
    std::vector<Matrix> results;
    int64_t next = formulas.Below(std::ssize(pool));
    for (int64_t count = 1 + formulas.Below(formulas.Below(3) == 0 ? 10 : 3); count > 0; --count) {
      next =
          (formulas.Below(4) == 0 ? formulas.Below(std::ssize(pool)) : next + 1) % std::ssize(pool);
      asked.push_back({pool[next], static_cast<Look>(formulas.Below(5))});
      results.push_back(Through(asked.back().look, pool[next]));
    }
    SubmitOptions options = {.reuse = formulas.Below(4) > 0};
    if (formulas.Below(2) == 0) options.device = formulas.Below(std::ssize(runtime.devices()));
    std::vector<Future<HostMatrix>> futures = runtime.Submit(results, options);
    if (formulas.Below(3) == 0) {
      EXPECT_OK(runtime.TrimCache(formulas.Below(2) == 0 ? 0.5 : 1).Get(kPatience));
    }
    for (size_t i = 0; i < futures.size(); ++i) {
      const absl::StatusOr<HostMatrix> result = futures[i].Get(kPatience);
      if (HasNoRoom(result.status())) continue;
      EXPECT_OK(result) << Lineage(results[i]);
      if (!result.ok()) continue;
      asked[i].cells = CellsOf(*result);
      sightings.push_back(std::move(asked[i]));
    }
  }
  return sightings;
}

TEST_P(OneValueTest, EveryMatrixHasTheSameBitsHoweverItIsAskedFor) {
  const int first = absl::GetFlag(FLAGS_first_value_seed);
  const int seeds =
      absl::GetFlag(FLAGS_value_seeds).value_or(GetParam() == TestDevice::kChecked ? 24 : 12);
  int compared = 0;
  for (int seed = first; seed < first + seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Formulas formulas(seed);
    for (int64_t i = 4 + formulas.Below(8); i > 0; --i) formulas.Grow();
    RuntimeOptions options = {.logical_devices = 1 + static_cast<int>(formulas.Below(3)),
                              .memory_wait = absl::Milliseconds(50)};
    for (int i = 0; i < options.logical_devices; ++i) {
      constexpr double kRatios[] = {0.4, 1.1, 2.5, 6, 40, 1000};
      options.device_budgets.push_back(
          std::max(formulas.bytes() * kRatios[formulas.Below(6)], 30000.0));
    }
    // On a slow device, steps are cut for their length too.
    const Rates rates = {.compute =
                             static_cast<double>(formulas.bytes()) * (seed % 3 == 2 ? 0.5 : 1e6)};
    const TestRuntime runtime(GetParam(), options, seed, rates);

    std::vector<std::vector<Sighting>> seen(3);
    {
      // A lease makes the same nodes go in panels for a while, and whole at other times.
      const Matrix ballast =
          Uniformly(static_cast<int64_t>(options.device_budgets[0] / 16) % 100000, 1, 0);
      const auto lease =
          runtime->Pin({formulas.Below(3) == 0 ? ballast : Uniformly(1, 1, 0)}).Get(kPatience);
      ASSERT_OK(lease);
      std::vector<std::jthread> threads(seen.size());
      for (size_t i = 0; i < seen.size(); ++i)
        threads[i] =
            std::jthread([&, i] { seen[i] = LookAround(*runtime, formulas, 7 * seed + i); });
    }
    for (const Sighting& sighting : seen | std::views::join) {
      if (formulas.Below(2) == 0) {
        EXPECT_OK(runtime->TrimCache().Get(kPatience));
      }
      const absl::StatusOr<HostMatrix> alone = runtime.Get(sighting.matrix);
      if (HasNoRoom(alone.status())) continue;
      ASSERT_OK(alone);
      ASSERT_TRUE(Near(sighting.cells, Through(sighting.look, CellsOf(*alone), alone->cols())))
          << "look " << static_cast<int>(sighting.look) << " at\n"
          << Lineage(sighting.matrix);
      if (sighting.look == Look::kDirectly) {
        const auto sign = [](double cell) { return std::signbit(cell); };
        ASSERT_TRUE(std::ranges::equal(sighting.cells, CellsOf(*alone), {}, sign, sign));
      }
      ++compared;
    }
  }
  EXPECT_GT(compared, 15 * seeds);
}

Matrix Input(int64_t rows, int64_t cols, uint64_t seed, DType dtype = DType::kDouble) {
  return FromHost(RandomHost(rows, cols, seed, dtype));
}

TEST_P(OneValueTest, EveryPointHasANearestCentreWhateverWasCached) {
  for (const DType dtype : kFloatTypes) {
    for (const int64_t centres : {2, 5, 40}) {
      const Matrix x = Input(4096, 64, 1, dtype);
      const Matrix c = Input(64, centres, 2, dtype);
      const Matrix d = Sum(c * c, Axis::kEachCol) - 2 * MatMul(x, c);
      ASSERT_OK(WhenAll(runtime()->Submit({Min(d, Axis::kEachRow), Sum(x * x, Axis::kEachRow)}))
                    .Get(kPatience));
      EXPECT_EQ(Scalar(Min(Sum(d <= Min(d, Axis::kEachRow), Axis::kEachRow))), 1);
    }
  }
}

TEST_P(OneValueTest, ACachedMaximumIsACellOfItsMatrix) {
  for (int seed = 0; seed < 24; ++seed) {
    const int64_t cols = 5 + 13 * (seed % 4);
    const Matrix s =
        MatMul(Input(700, cols, seed, DType::kFloat), Input(cols, 1, 99, DType::kFloat));
    const double most = Scalar(Max(s));
    const auto both = WhenAll(runtime()->Submit({s, Max(s)})).Get(kPatience);
    ASSERT_OK(both);
    EXPECT_EQ(std::ranges::max(CellsOf((*both)[0])), most);
    EXPECT_EQ((*both)[1].at(0, 0), most);
  }
}

TEST_P(OneValueTest, ASolutionThatIsComputedAgainAfterEvictionStillSolves) {
  constexpr int64_t kSize = 64;
  const Matrix root = Input(kSize, kSize, 1);
  const HostMatrix cells = *Get(MatMul(Transpose(root), root) + Eye(kSize));
  for (const bool is_sparse : {false, true}) {
    for (const int64_t sides : {2, 3, 40}) {
      const TestRuntime small(GetParam(), {.device_memory = 16 << 20});
      const Matrix a = is_sparse ? ToSparse(FromHost(cells)) : FromHost(cells);
      const Matrix b = Input(kSize, sides, 2);
      Matrix x = Fill(kSize, sides, 0);
      Matrix r = b;
      Matrix p = b;
      Matrix squares = Sum(r * r, Axis::kEachCol);
      for (int turn = 0; turn < 200 && small.Scalar(Max(squares)) > 1e-28; ++turn) {
        const Matrix ap = MatMul(a, p);
        const Matrix alpha = squares / Sum(p * ap, Axis::kEachCol);
        x = x + alpha * p;
        r = r - alpha * ap;
        const Matrix next = Sum(r * r, Axis::kEachCol);
        p = r + next / squares * p;
        squares = next;
      }
      ASSERT_EQ(small.Scalar(Sum(Uniformly(4096, 1024, 1))), 4 << 20);
      ASSERT_OK(small->TrimCache().Get(kPatience));
      EXPECT_LT(small.Scalar(Max(Abs(MatMul(a, x) - b))), 1e-11);
    }
  }
}

TEST_P(OneValueTest, ATwinOfAStackedProductSharesNothingWithAnotherRounding) {
  const Matrix x = Input(900, 300, 1, DType::kFloat);
  std::vector<Matrix> vectors;
  std::vector<Matrix> maxima;
  maxima.reserve(12);
  for (int i = 0; i < 12; ++i)
    maxima.push_back(Max(MatMul(x, vectors.emplace_back(Input(300, 1, 2 + i, DType::kFloat)))));
  ASSERT_OK(WhenAll(runtime()->Submit(maxima)).Get(kPatience));
  const int64_t steps = runtime()->stats().steps;
  for (const Matrix& v : vectors) {
    const Matrix twin = MatMul(x, v);
    EXPECT_EQ(Scalar(Max(twin)), std::ranges::max(Cells(twin)));
  }
  EXPECT_EQ(runtime()->stats().steps, steps);
}

TEST_P(OneValueTest, AHeldProductKeepsItsBitsBesideATwinThatIsSampled) {
  const Matrix u = Input(90, 70, 1, DType::kFloat);
  const Matrix v = Input(70, 90, 2, DType::kFloat);
  const Matrix held = runtime()->Materialize(MatMul(u, v));
  const Matrix twin = MatMul(u, v);
  const Matrix sparse = ToSparse(Eye(90, DType::kFloat));
  const auto all = WhenAll(runtime()->Submit({sparse * twin, twin + 0, held + 0})).Get(kPatience);
  ASSERT_OK(all);
  EXPECT_TRUE(BitEqual((*all)[1], *Get(twin)));
  EXPECT_TRUE(BitEqual((*all)[2], *Get(held)));
}

TEST_P(OneValueTest, ExplainingAProductDoesNotDecideItsMethod) {
  const TestRuntime small(GetParam(), {.device_memory = 8 << 20});
  const Matrix u = Uniformly(20000, 3, 1);
  const Matrix product = MatMul(u, Transpose(u));
  EXPECT_THAT(Explain(product), testing::HasSubstr("20000x20000"));
  EXPECT_EQ(
      small.Scalar(Sum(FromHost(HostMatrix::Triplets(20000, 20000, {5}, {7}, {2})) * product)), 6);
}

TEST_P(OneValueTest, AFunctionThatIsRunAgainDoesNotMeetWhatWasBuiltOnItsFirstResult) {
  double next = 0;
  const Function count("Count",
                       [&](Runtime&, absl::Span<const Matrix> in, absl::Span<const double>) {
                         return std::vector{in[0] + ++next};
                       });
  const Matrix x = Uniformly(300, 30, 0);
  const Matrix first = runtime()->Call(count, {x})->at(0);
  EXPECT_EQ(Scalar(Max(first)), 1);
  const Matrix kept = runtime()->Materialize(Max(first));
  const Matrix second = runtime()->Call(count, {x}, {}, {.reuse = false})->at(0);
  EXPECT_EQ(Scalar(Max(second)), 2);
  EXPECT_EQ(Scalar(kept), 1);
}

TEST_P(OneValueTest, AReplayedRequestGivesTheBitsOfItsFirstRun) {
  const Matrix w = Input(130, 40, 1, DType::kFloat);
  const HostMatrix row = RandomHost(9, 130, 2, DType::kFloat);
  const auto answer = [&] {
    const Matrix x = FromHost(row);
    return Cells(Softmax(MatMul(x, w)) + Variance(x, Axis::kEachRow) + Sum(x));
  };
  const std::vector<double> first = answer();
  for (int i = 0; i < 20; ++i) ASSERT_EQ(answer(), first);
  EXPECT_GT(runtime()->stats().routines, 0);
}

}  // namespace
}  // namespace weir
