// Requests that are recognised without being gathered.

#include <atomic>
#include <random>

#include "kernels/dense/move.h"
#include "ops/application.h"
#include "ops/plain_op.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;

class KnownFormulasTest : public RuntimeTest {
 protected:
  Matrix Resident(const Matrix& matrix) {
    Matrix held = runtime()->Materialize(matrix);
    EXPECT_OK(runtime()->Ready(held).Get(kPatience));
    return held;
  }
};
WEIR_ON_EVERY_DEVICE(KnownFormulasTest);

std::atomic<int> pricings = 0;

// A copy, which counts how often gathering or planning prices it.
class PricedOp final : public PlainOp {
 public:
  constexpr PricedOp() : PlainOp({.name = "Priced"}, From<RunReshape>) {}

  std::optional<double> Flops(const Node&) const override { return ++pricings; }
};

constexpr PricedOp kPriced;

TEST_P(KnownFormulasTest, ARecurringRoutineIsNotGatheredAgainWhateverItsConstantsAndWeights) {
  const Matrix weights[] = {Resident(Fill(1, 1, 0)), Resident(Fill(1, 1, 1))};
  for (int i = 0; i < 12; ++i) {
    if (i == 4) pricings = 0;
    const Matrix copy = Application(kPriced, Uniformly(1, 1, i)).Build({1, 1});
    const Matrix result = copy * (i + 0.5) + weights[i % 2];
    EXPECT_EQ(runtime()->GetScalar(result, {.device = 0}).value_or(-1), i * (i + 0.5) + i % 2);
  }
  EXPECT_EQ(pricings, 0);
}

// Each group's formulas have the same operators and shapes, and share their operands otherwise.
TEST_P(KnownFormulasTest, ARequestIsNotTakenForAKnownOneThatOnlyLooksLikeIt) {
  using Formula = std::function<std::pair<Matrix, double>(const Matrix& x, double cell)>;
  const Matrix three = Resident(Fill(1, 1, 3));
  const Matrix five = Resident(Fill(1, 1, 5));
  const Matrix used = Uniformly(1, 1, 7);
  const CellOperator twice(WEIR_CELL_BODY(return 2 * x;));
  const CellOperator thrice(WEIR_CELL_BODY(return 3 * x;));
  const std::vector<std::vector<Formula>> groups = {
      {[](auto& x, double c) { return std::pair(x * x, c * c); },
       [](auto& x, double c) { return std::pair(x * Uniformly(1, 1, 2), c * 2); },
       [&](auto& x, double c) { return std::pair(x * used, c * 7); }},
      {[](auto& x, double c) { return std::pair(x * 2 + x * 2, 4 * c); },
       [](auto& x, double c) { return std::pair(x * 2 + x * 9, 11 * c); }},
      {[&](auto& x, double c) { return std::pair(x * three - three, 3 * c - 3); },
       [&](auto& x, double c) { return std::pair(x * three - five, 3 * c - 5); },
       [&](auto& x, double c) { return std::pair(x * five - three, 5 * c - 3); }},
      {[&](auto& x, double c) { return std::pair(twice.Apply(x), 2 * c); },
       [&](auto& x, double c) { return std::pair(thrice.Apply(x), 3 * c); }}};
  std::minstd_rand random(1);
  for (const std::vector<Formula>& group : groups) {
    for (int i = 0; i < 60; ++i) {
      const auto [matrix, expected] = group[random() % group.size()](Uniformly(1, 1, i), i);
      ASSERT_EQ(Scalar(matrix), expected) << Lineage(matrix);
    }
  }
  EXPECT_GT(runtime()->stats().routines, 180);
}

TEST_P(KnownFormulasTest, AKnownRequestStillFailsForAnInputThatHasFailedOrWasRevoked) {
  const auto ask = [&](const Matrix& w) { return Get(Uniformly(1, 1, 2) * w); };
  const Matrix table = Uniformly(1, 1, 3);
  const auto row = [&](int index) {
    return GatherRows(table, Uniformly(1, 1, index, DType::kInt64));
  };
  const Matrix good = Resident(row(0));
  for (int i = 0; i < 6; ++i) ASSERT_OK(ask(good));
  const Matrix bad = runtime()->Materialize(row(1));
  for (int i = 0; i < 2; ++i)
    EXPECT_TRUE(Fails(ask(bad), StatusCode::kInvalidArgument, "GatherRows"));

  const std::unique_ptr<Tenant> tenant = runtime()->CreateTenant({.name = "lender"});
  const Matrix borrowed = tenant->Materialize(row(0) + 1);
  ASSERT_OK(runtime()->Ready(borrowed).Get(kPatience));
  ASSERT_OK(ask(borrowed));
  ASSERT_OK(tenant->Close().Get(kPatience));
  EXPECT_FALSE(ask(borrowed).ok());
}

}  // namespace
}  // namespace weir
