// User-defined fused operators.

#include "kernels/compiler/nvrtc.h"
#include "kernels/fused/user_row.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

const CellBody kEverything =
    WEIR_CELL_BODY(return x * scalar[0] + side[0] + side[1] + 1000 * row + 100 * col;);
// The row's product with a side vector, times the row, less the row's range.
const RowBody kGradient = WEIR_ROW_BODY(
    const auto cell = [=](int64_t j) { return x[j]; };
    const T dot = each.Sum([=](int64_t j) { return x[j] * side[0](j, 0); });
    const T range = each.Max(cell) - each.Min(cell);
    return [=](int64_t j) { return dot * x[j % cols] - range + scalar[0] * row; };);

class UserOpsTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(UserOpsTest);

TEST_P(UserOpsTest, ACellBodySeesSidesScalarsAndItsPosition) {
  const CellOperator op(kEverything);
  for (DType dtype : kFloatTypes) {
    const Matrix x = MatrixFrom({{1, 2}, {3, 4}}, dtype);
    UserArguments arguments = {{MatrixFrom({{10, 20}}, dtype), MatrixFrom({{0.5}, {0.25}}, dtype)},
                               {2}};
    EXPECT_THAT(Cells(op.Apply(x, arguments)), ElementsAre(12.5, 124.5, 1016.25, 1128.25));
    arguments.scalars = {3};
    arguments.row_offset = 5;
    arguments.sum = Axis::kEachRow;
    EXPECT_THAT(Cells(op.Apply(x, arguments)), ElementsAre(10140, 12151.5));
  }
}

TEST_P(UserOpsTest, ACellBodyFusesWithItsNeighbours) {
  const CellOperator huber(
      WEIR_CELL_BODY(const T size = fabs(x);
                     return size <= scalar[0] ? x * x / 2 : scalar[0] * (size - scalar[0] / 2);));
  EXPECT_EQ(Scalar(Max(huber.Apply(MatrixFrom({{1, 2, -4}}) - 1, {.scalars = {2}}))), 8);
  EXPECT_EQ(runtime().Steps("Subtract+UserCell+Max"), 1);
}

TEST_P(UserOpsTest, ASparseSafeBodyGivesTheSameOfEitherFormat) {
  const CellOperator op(kEverything, {.sparse_safe = true});
  for (const DType dtype : kFloatTypes) {
    const Matrix dense = MatrixFrom({{0, 2}, {3, 0}}, dtype);
    UserArguments arguments = {
        .sides = {MatrixFrom({{10, 20}}, dtype), ToSparse(dense)}, .scalars = {2}, .row_offset = 1};
    for (const Matrix& x : {dense, ToSparse(dense)}) {
      EXPECT_EQ(op.Apply(x, arguments).is_sparse(), x.is_sparse());
      EXPECT_THAT(Cells(op.Apply(x, arguments)), ElementsAre(0, 1126, 2019, 0));
    }
    EXPECT_THAT(Cells(CellOperator(kEverything).Apply(ToSparse(dense), arguments)),
                ElementsAre(1010, 1126, 2019, 2120));
  }
}

// No device could visit its 10^12 cells in the test's time.
TEST_P(UserOpsTest, ASparseSafeBodyVisitsOnlyTheEntries) {
  constexpr int64_t kSide = 1'000'000;
  const Matrix s =
      FromHost(HostMatrix::Triplets<double>(kSide, kSide, {0, 5, 999}, {7, 5, 0}, {1, 2, 4}));
  const CellOperator op(WEIR_CELL_BODY(return 1 / x + row + col;), {.sparse_safe = true});
  EXPECT_EQ(Scalar(op.Apply(s, {.sum = Axis::kAll})), 1017.75);
  EXPECT_EQ(Get(op.Apply(s))->at(5, 5), 10.5);
  EXPECT_EQ(Get(MatMul(op.Apply(s), Uniformly(kSide, 1, 2)))->at(0, 0), 16);
}

TEST_P(UserOpsTest, ANameIsShownAndStaysText) {
  const std::string name = "a \"b\" */ #error";
  const CellBody twice = WEIR_CELL_BODY(return 2 * x;);
  const Matrix x = Uniformly(2, 2, 1);
  const Matrix cells = CellOperator(twice, {.name = name}).Apply(x);
  EXPECT_THAT(Explain(cells), testing::HasSubstr(R"(step 1: a \"b\" */ #error)"));
  EXPECT_THAT(Cells(cells), testing::Each(2));
  EXPECT_THAT(Cells(CellOperator(twice, {.name = "Other"}).Apply(x)), testing::Each(2));
  const RowOperator copy(WEIR_ROW_BODY(return [=](int64_t j) { return x[j]; };), {.name = name});
  EXPECT_THAT(Cells(copy.Apply(x, 2)), testing::Each(1));
  EXPECT_EQ(runtime().Steps(name), 2);
  EXPECT_EQ(runtime().Steps("Other"), 1);
}

TEST_P(UserOpsTest, ARowBodyMatchesTheSameFormulaInOperators) {
  const RowOperator op(kGradient);
  for (const auto [rows, cols] : {std::array{1, 1}, {70, 5}, {301, 100}}) {
    const Matrix x = FromHost(RandomHost(rows, cols, 1));
    const Matrix v = FromHost(RandomHost(cols, 1, 2));
    const Matrix plain = MatMul(x, v) * x - (Max(x, Axis::kEachRow) - Min(x, Axis::kEachRow)) +
                         0.5 * Sequence(rows, 7);
    UserArguments arguments = {.sides = {v}, .scalars = {0.5}, .row_offset = 7};
    EXPECT_TRUE(
        Near(Cells(op.Apply(x, 2L * cols, arguments)), Cells(CBind({plain, plain})), 1e-12));
    for (Axis axis : {Axis::kAll, Axis::kEachRow, Axis::kEachCol}) {
      arguments.sum = axis;
      EXPECT_TRUE(Near(Cells(op.Apply(x, cols, arguments)), Cells(Sum(plain, axis)), 1e-11));
    }
  }
}

TEST_P(UserOpsTest, EmptyMatrices) {
  const RowOperator count(WEIR_ROW_BODY(const T n = each.Sum([](int64_t) { return 1; });
                                        return [=](int64_t j) { return n + j; };));
  EXPECT_THAT(Cells(count.Apply(Uniformly(2, 0, 1, DType::kFloat), 2)), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(Cells(count.Apply(Uniformly(0, 5, 1), 2, {.sum = Axis::kEachCol})),
              ElementsAre(0, 0));
  EXPECT_THAT(Cells(count.Apply(Uniformly(2, 5, 1), 0, {.sum = Axis::kEachRow})),
              ElementsAre(0, 0));
  EXPECT_THAT(Cells(CellOperator(WEIR_CELL_BODY(return x;)).Apply(Uniformly(0, 5, 1))),
              testing::IsEmpty());
}

TEST_P(UserOpsTest, ABadBodyFailsWithTheLogAndTakesNothingElseWithIt) {
  const Matrix x = Uniformly(3, 3, 1) + 1;
  const bool compiles = GetParam() == TestDevice::kCuda;
  auto futures =
      runtime()->Submit({Sum(CellOperator(CellBody("\nreturn nonsense;")).Apply(x)),
                         RowOperator(RowBody("\nreturn nonsense;")).Apply(x, 1), Sum(x), x});
  for (int i = 0; i < 2; ++i) {
    EXPECT_TRUE(Fails(futures[i].Get(kPatience),
                      compiles ? StatusCode::kInvalidArgument : StatusCode::kUnimplemented,
                      compiles ? "body(2): error: identifier \"nonsense\"" : "only on a GPU"));
  }
  EXPECT_EQ(futures[2].Get(kPatience)->at(0, 0), 18);
  EXPECT_OK(futures[3].Get(kPatience));
  EXPECT_TRUE(Fails(CellOperator(kEverything).Apply(x, {{Uniformly(2, 3, 1)}}).status(),
                    StatusCode::kInvalidArgument, "UserCell(3x3 double, 2x3 double)"));
}

TEST(UserSourceTest, ARowBodyCompilesWithoutAGpu) {
  UserRowSpec spec = {.name = "gradient",
                      .body = std::make_shared<RowBody>(kGradient),
                      .scalars = 1,
                      .x = {1, 1, DType::kFloat},
                      .sides = 1};
  EXPECT_OK(CompileKernels(UserRowSource(spec), {75}));
  spec.body = std::make_shared<RowBody>("\nreturn nonsense;");
  EXPECT_TRUE(Fails(CompileKernels(UserRowSource(spec), {75}), StatusCode::kInvalidArgument,
                    "body(2): error: identifier \"nonsense\""));
}

}  // namespace
}  // namespace weir
