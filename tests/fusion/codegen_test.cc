// The generated CUDA, which NVRTC can compile without a GPU.

#include <set>

#include "absl/flags/flag.h"
#include "kernels/compiler/nvrtc.h"
#include "kernels/fused/cuda_source.h"
#include "kernels/sparse/entry_kernels.h"
#include "lineage/value_store.h"
#include "ops/application.h"
#include "ops/sparse.h"
#include "planner/plan.h"
#include "tests/support/random_graph.h"

ABSL_FLAG(int, codegen_seeds, 20, "How many random graphs to compile");

namespace weir {
namespace {

// An input of any size, which is planned and never run.
Matrix Placeholder(int64_t rows, int64_t cols, DType dtype = DType::kFloat) {
  return FromHost(HostMatrix::Shared({rows, cols, dtype}, std::make_shared<char>()));
}

std::set<std::string> SourcesFor(const std::vector<Matrix>& results) {
  const auto store = std::make_shared<ValueStore>([](const std::shared_ptr<Value>&) {});
  const Nodes roots = NodesOf(results);
  const Graph graph = Gather(roots, {}, [&](const NodePtr& node) -> absl::StatusOr<Claim> {
    return node->kind() == Op::kInput ? store->Create(node->key(), {}, false) : Claim();
  });
  std::set<std::string> sources;
  const Plan plan = *MakePlan(graph, {});
  for (const PlanStep& step : plan.steps) {
    if (const auto* work = std::get_if<FusedWork>(&step.work)) {
      sources.insert(CudaSource(work->program, ChooseTiling(work->program, work->is_aligned)));
    }
    const Node& first = *graph.vertices[step.members[0]].node;
    if (const EntryProgram* program = EntryProgramOf(first)) {
      const bool is_aligned = step.inputs.back().offset % 16 == 0;
      sources.insert(EntrySource(*program, first.shape(), is_aligned));
    }
  }
  return sources;
}

void ExpectToCompile(const std::vector<Matrix>& results, int compute_capability = 90) {
  for (const Matrix& result : results) ASSERT_OK(result.status());
  for (const std::string& source : SourcesFor(results)) {
    ASSERT_OK(CompileKernels(source, {compute_capability}))
        << source.substr(source.find("using namespace"));
  }
}

TEST(CodegenTest, EverySparseFetchAndSinkCompiles) {
  const Matrix s = FromHost(HostMatrix::Triplets<float>(99, 99, {1}, {2}, {3}));
  const Matrix u = Placeholder(99, 20);
  const auto all = [&] {
    return s * (MatMul(u, Transpose(u)) + Eye(99, DType::kFloat) + Placeholder(99, 1)) *
           Transpose(s);
  };
  ExpectToCompile(
      {all(), MatMul(all(), u), MatMul(all(), Placeholder(99, 1)),
       MatMul(all(), Placeholder(99, 3)), ArgMax(s, Axis::kEachRow), Variance(s), Sum(Exp(s))},
      75);
}

TEST(CodegenTest, AUsersBodyOnSparseEntriesCompiles) {
  const Matrix s = FromHost(HostMatrix::Triplets<float>(99, 99, {1}, {2}, {3}));
  const CellOperator op(WEIR_CELL_BODY(return log(x) * scalar[0] + side[0] + row - col;),
                        {.name = "\n#error", .sparse_safe = true});
  const Matrix cells = op.Apply(s, {.sides = {Placeholder(99, 1)}, .scalars = {2}});
  ExpectToCompile({MatMul(cells, Placeholder(99, 3))}, 75);
  EXPECT_THAT(SourcesFor({cells}), testing::ElementsAre(testing::HasSubstr("log(x) * scalar")));
}

TEST(CodegenTest, LoadsFromSlicesAndTransposesCompile) {
  const auto slice = [](int64_t rows, int64_t cols) {
    return Slice(Placeholder(rows, 64), {0, rows}, {4, 4 + cols});
  };
  ExpectToCompile({MatMul(slice(50, 20) * Transpose(Placeholder(20, 50)), slice(20, 3)) +
                       slice(50, 3) + Transpose(Placeholder(3, 50)),
                   MatMul(slice(50, 20), Transpose(slice(2, 20)))});
}

TEST(CodegenTest, EveryScalarFunctionAndReducerCompilesForTheOldestCard) {
  for (DType dtype : {DType::kFloat, DType::kDouble}) {
    const Matrix x = Placeholder(3, 1, dtype);
    Matrix all = x;
    for (auto unary :
         {Abs,  Sign, Sqrt, Exp,  Log,  Log1p, Round,   Floor, Ceil, Sin,   Cos, Tan,
          Asin, Acos, Atan, Sinh, Cosh, Tanh,  Sigmoid, Relu,  Not,  IsNan, Erf, Gelu}) {
      all = unary(all);
    }
    for (auto unary : {IsInf, Expm1, Softplus, Lgamma, NormalCdf, NormalQuantile}) all = unary(all);
    for (auto binary : {Pow, Mod, FloorDivide, Minimum, Maximum, Equal, NotEqual, Less, LessEqual,
                        Greater, GreaterEqual, And, Or}) {
      all = binary(all, x);
    }
    ExpectToCompile({Maximum(Cast(Where(x, -all, x / 2), DType::kInt64), 3)}, 75);
    const Matrix wide = Placeholder(100, 12, dtype);
    ExpectToCompile({wide / StandardDeviation(wide, Axis::kEachRow)});
    for (Axis axis : {Axis::kAll, Axis::kEachRow, Axis::kEachCol}) {
      ExpectToCompile({Sum(wide, axis), Product(wide, axis), Mean(wide, axis), Variance(wide, axis),
                       Min(wide, axis), ArgMax(wide, axis)},
                      75);
    }
  }
}

TEST(CodegenTest, TheExpressionsInsideDataOperatorsCompile) {
  const Matrix x = Placeholder(64, 48, DType::kHalf);
  const Matrix ids = Placeholder(64, 1, DType::kInt32);
  ExpectToCompile({LowerTriangle(NormalQuantile(NormalCdf(Lgamma(Softplus(IsInf(x)))))),
                   Quantile(x, 0.3, Axis::kEachRow), ContingencyTable(IsInf(ids), ids, 2, 3)});
}

TEST(CodegenTest, SmallCellsAndIntegersCompileForOldAndNewCards) {
  for (const int capability : {75, 120}) {
    for (const DType dtype : kSixteenBitTypes) {
      const Matrix x = Placeholder(64, 48, dtype);
      const Matrix mask = Placeholder(64, 1, DType::kUint8);
      const Matrix shifted = Gelu(x + Placeholder(1, 48, dtype)) * Placeholder(64, 1, dtype);
      ExpectToCompile({Where(mask, Erf(shifted), Cast(Placeholder(64, 48, DType::kInt64), dtype)),
                       Softmax(Placeholder(9, 33, dtype)), Cast(x < 1e9, DType::kUint8)},
                      capability);
    }
  }
  for (const DType dtype : kIntegerTypes) {
    const Matrix x = Placeholder(100, 32, dtype);
    Matrix all = -Abs(Sign(Relu(BitNot(x)))) * x + 3;
    for (auto binary : {Pow, Mod, FloorDivide, BitAnd, BitOr, BitXor, ShiftLeft, ShiftRight})
      all = binary(all, x);
    ExpectToCompile({all, Sum(x), Product(x, Axis::kEachRow), Min(x, Axis::kEachCol), ArgMax(x)},
                    75);
  }
}

TEST(CodegenTest, AUsersCellBodyCompiles) {
  const CellOperator plain(CellBody("return x;"));
  const CellOperator full(CellBody("return exp(x) + side[0] * scalar[1] + row - col;"));
  ExpectToCompile({Sum(full.Apply(plain.Apply(Placeholder(9, 8)), {{Placeholder(9, 1)}, {1, 2}}))});
}

TEST(CodegenTest, OnlyAShortKernelCanTakeItsScalarsFromDeviceMemory) {
  for (const int64_t rows : {100, 1 << 20}) {
    const Matrix scaled = Placeholder(rows, 64) * 3 + Sequence(rows, 1, 2, DType::kFloat);
    ExpectToCompile({scaled});
    for (const std::string& source : SourcesFor({scaled}))
      EXPECT_EQ(source.find("kDeviceScalars = true") != std::string::npos, rows == 100);
  }
}

TEST(CodegenTest, RandomProgramsCompile) {
  for (int seed = 0; seed < absl::GetFlag(FLAGS_codegen_seeds) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomGraph graph({1 + seed % 5 * 9, 1 + seed % 7 * 17, 2 + seed % 3,
                       seed % 2 == 0 ? DType::kFloat : DType::kDouble, /*only_fusible=*/true},
                      seed);
    for (int i = 0; i < 10; ++i) graph.Grow();
    ExpectToCompile({graph.Grow().matrix, graph.Pick().matrix});
  }
}

TEST(CodegenTest, ScalarsAndShapesNeedFewKernels) {
  std::set<std::string> cell_sources;
  std::set<std::string> row_sources;
  for (int i = 0; i < 1000; ++i) {
    const int64_t shape = i % 200;
    const Matrix x = Placeholder(2 + shape * 131 % 977, 2 + shape * shape / 8);
    cell_sources.merge(SourcesFor({Sigmoid(x * (i / 7.0) + 1) * x}));
    row_sources.merge(SourcesFor({Softmax(x * (i / 7.0))}));
  }
  EXPECT_LE(cell_sources.size(), 2);
  EXPECT_LE(row_sources.size(), 18);
}

}  // namespace
}  // namespace weir
