// Random formulas, against the same ones in long double.

#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "absl/flags/flag.h"
#include "absl/strings/match.h"
#include "planner/algebra/algebra.h"
#include "tests/algebra/worked.h"
#include "tests/support/runtime_test.h"

ABSL_FLAG(int, algebra_seeds, 100, "How many random formulas to look at");

namespace weir {
namespace {

testing::AssertionResult IsWithinBound(const HostMatrix& actual, const Worked& formula) {
  if (AsDense(actual.shape()) != AsDense(formula.matrix.shape()) ||
      actual.is_sparse() != formula.matrix.is_sparse())
    return testing::AssertionFailure() << "the shape is " << ToString(actual.shape());
  const long double epsilon = actual.dtype() == DType::kFloat ? 0x1p-23L : 0x1p-52L;
  const std::vector<double> cells = CellsOf(actual);
  for (size_t i = 0; i < cells.size(); ++i) {
    const long double bound = formula.roundings * epsilon * formula.magnitudes[i];
    if (!(std::abs(cells[i] - formula.cells[i]) <= bound)) {
      return testing::AssertionFailure() << "cell " << i << " is " << cells[i] << ", not within "
                                         << bound << " of " << formula.cells[i];
    }
  }
  return testing::AssertionSuccess();
}

// Of all the products and solves from a node down, as their operators count them.
double FlopsBelow(const Node& node, absl::flat_hash_set<Key>& seen) {
  if (!seen.insert(node.key()).second) return 0;
  const bool is_counted = node.kind() == Op::kMatMul || node.def().UsesLibrary(node);
  double flops = is_counted ? node.def().Flops(node).value_or(0) : 0;
  for (const NodePtr& input : node.inputs()) flops += FlopsBelow(*input, seen);
  return flops;
}

double PlannedFlops(const Matrix& matrix, bool rewrites) {
  absl::flat_hash_set<Key> seen;
  return FlopsBelow(*NodeOf(AlgebraPreview(matrix, {.rewrites = rewrites}).root), seen);
}

using AlgebraPropertyTest = RuntimeTest;
WEIR_ON_EVERY_DEVICE(AlgebraPropertyTest);

TEST_P(AlgebraPropertyTest, RewrittenOrNotAFormulaIsWithinTheStatedBound) {
  const TestRuntime literal(GetParam(), {.rewrites = false});
  const int seeds = absl::GetFlag(FLAGS_algebra_seeds);
  int regrouped = 0;
  for (int i = 0; i < seeds; ++i) {
    const uint64_t seed = i * 3 + static_cast<int>(GetParam());
    const Worked formula = RandomFormula(seed, i % 4 == 0 ? DType::kFloat : DType::kDouble);
    const TestRuntime& on = i % 5 == 0 ? literal : runtime();
    const std::string plan = on->Explain(formula.matrix);
    SCOPED_TRACE(testing::Message() << "seed " << seed << "\n" << plan);
    const bool is_regrouped = absl::StrContains(plan, " as ");
    ASSERT_FALSE(is_regrouped && &on == &literal);
    regrouped += is_regrouped ? 1 : 0;
    const absl::StatusOr<HostMatrix> cells = on.Get(formula.matrix);
    ASSERT_OK(cells);
    ASSERT_TRUE(IsWithinBound(*cells, formula));
  }
  EXPECT_GT(regrouped, seeds / 4);
}

// A product with a vector, more or less, may be traded for passes over memory.
TEST(AlgebraCostTest, NoRewriteAddsArithmetic) {
  constexpr double kSlack = 1 << 17;
  double written = 0;
  double chosen = 0;
  for (int seed = 0; seed < absl::GetFlag(FLAGS_algebra_seeds); ++seed) {
    const Matrix formula = RandomFormula(seed, DType::kDouble).matrix;
    const double before = PlannedFlops(formula, /*rewrites=*/false);
    const double after = PlannedFlops(formula, /*rewrites=*/true);
    EXPECT_LE(after, before + kSlack) << "seed " << seed << "\n" << Explain(formula);
    written += before;
    chosen += after;
  }
  EXPECT_LT(chosen, written * 0.75);
}

}  // namespace
}  // namespace weir
