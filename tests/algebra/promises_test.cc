// Algebra beside reuse, batches, threads and loops.

#include <atomic>
#include <thread>

#include "tests/batching/company.h"

namespace weir {
namespace {

using testing::HasSubstr;

Matrix Drawn(int64_t rows, int64_t cols, uint64_t seed) {
  return FromHost(RandomHost(rows, cols, seed));
}

class AlgebraPromisesTest : public RuntimeTest {
 protected:
  Matrix Chain() const { return MatMul(MatMul(a_, b_), v_); }
  Matrix ByHand() const { return MatMul(a_, MatMul(b_, v_)); }

  const Matrix a_ = Drawn(64, 64, 1), b_ = Drawn(64, 64, 2), v_ = Drawn(64, 1, 3);
};
WEIR_ON_EVERY_DEVICE(AlgebraPromisesTest);

TEST_P(AlgebraPromisesTest, TheCacheAndTheBudgetChangeNoBit) {
  const HostMatrix expected = *Get(ByHand());
  const Matrix product = MatMul(a_, b_);
  ASSERT_FALSE(BitEqual(*Get(MatMul(product, v_)), expected));
  ASSERT_OK(Get(product));
  EXPECT_TRUE(BitEqual(*Get(Chain()), expected));
  EXPECT_TRUE(BitEqual(*runtime()->Submit(Chain(), {.reuse = false}).Get(), expected));
  const TestRuntime small(GetParam(), {.device_memory = 1 << 20});
  EXPECT_TRUE(BitEqual(*small.Get(Chain()), *small.Get(ByHand())));
}

TEST_P(AlgebraPromisesTest, EveryReaderOfAProductSeesItsBits) {
  const auto differences = [&] {
    const Matrix product = MatMul(a_, b_);
    return Sum(NotEqual(Diag(product), Sum(product * Eye(64), Axis::kEachRow)));
  };
  EXPECT_EQ(Scalar(differences()), 0);
  const Matrix product = MatMul(b_, a_);
  const std::vector<double> diagonal = Cells(Diag(product));
  const HostMatrix whole = *Get(product);
  for (int i = 0; i < 64; ++i) EXPECT_EQ(diagonal[i], whole.at(i, i));
}

TEST_P(AlgebraPromisesTest, ARewrittenMatrixKeepsItsBitsForEarlierAndLaterReaders) {
  const Matrix chain = Chain();
  const Matrix earlier = chain * 1;
  const HostMatrix cells = *Get(chain);
  ASSERT_OK(runtime()->TrimCache().Get());
  EXPECT_TRUE(BitEqual(*Get(earlier), cells));
  EXPECT_TRUE(BitEqual(*Get(chain * 1), cells));
  EXPECT_TRUE(BitEqual(*Get(Variable(Chain()).Snapshot()), cells));
}

TEST_P(AlgebraPromisesTest, ATaskAboveARewriteRunsOnce) {
  std::atomic<int> runs = 0;
  const Task count({.name = "Count"}, [&](const TaskContext&) {
    ++runs;
    return absl::OkStatus();
  });
  const std::vector<Matrix> outputs = count.ApplyMany({Chain()}, {{0, 1}, {0, 2}});
  for (const int i : {0, 1, 0}) ASSERT_OK(Get(outputs[i]));
  EXPECT_EQ(runs, 1);
}

TEST_P(AlgebraPromisesTest, ThreadsThatRaceToRewriteAgree) {
  const TestRuntime& one = runtime();
  for (int round = 0; round < 50; ++round) {
    const Matrix shared = Chain() + Sum(MatMul(b_, a_ + round));
    std::vector<HostMatrix> cells(3);
    {
      std::vector<std::jthread> threads;
      threads.reserve(cells.size());
      for (HostMatrix& own : cells) threads.emplace_back([&] { own = *one.Get(-(-shared)); });
    }
    for (const HostMatrix& own : cells) ASSERT_TRUE(BitEqual(own, *Get(shared)));
  }
}

TEST_P(AlgebraPromisesTest, AGramMatrixIsFoundByLaterRequests) {
  const Matrix x = Drawn(2000, 40, 1);
  const auto request = [&](int i) {
    const Matrix v = Drawn(40, 1, i);
    return i % 2 == 0 ? MatMul(MatMul(Transpose(x), x) + i * Eye(40), v)
                      : Slice(MatMul(Transpose(x), x), {i, i + 1});
  };
  ASSERT_OK(runtime()->Submit(request(0), {.device = 0}).Get());
  for (int i = 1; i < 4; ++i) {
    const std::string plan = runtime()->Explain(request(i));
    EXPECT_THAT(plan, HasSubstr("cached MatMul, 40x40"));
    EXPECT_THAT(plan, testing::Not(HasSubstr("2000x40")));
  }
}

TEST_P(AlgebraPromisesTest, RewrittenRequestsAreBatchedAndGetTheBitsThatTheyWouldAlone) {
  const Matrix down = Computed(*runtime(), Drawn(300, 3, 1));
  const Matrix up = Computed(*runtime(), Drawn(300, 3, 2));
  const auto request = [&](int i, const Matrix& weights) {
    return Sum(Tanh(MatMul(Drawn(1 + i % 3, 300, i), MatMul(weights, Transpose(up)))),
               Axis::kEachRow);
  };
  ASSERT_THAT(Explain(request(0, down)), HasSubstr("A (B C') as (A B) C'"));
  const auto picked = [&](int i, const Matrix& weights) {
    const Matrix ids = FromHost(HostOf(1, 1, {static_cast<double>(i)}, DType::kInt32));
    return Tanh(MatMul(OneHot(ids, 300), weights));
  };
  for (int round = 0; round < 4; ++round) {
    const LateWeights late(*runtime(), down);
    std::vector<Future<HostMatrix>> answers;
    for (int i = 0; i < 16; ++i) {
      answers.push_back(runtime()->Submit(request(i, late.get()), {.device = 0}));
      answers.push_back(runtime()->Submit(picked(i, late.get()), {.device = 0}));
    }
    late.Open();
    for (int i = 0; i < 16; ++i) {
      EXPECT_TRUE(Same(answers[2 * i].Get(kPatience), Alone(*runtime(), request(i, down))));
      EXPECT_TRUE(Same(answers[2 * i + 1].Get(kPatience), Alone(*runtime(), picked(i, down))));
    }
  }
  EXPECT_GT(LargestBatch(*runtime()), 1);
}

TEST_P(AlgebraPromisesTest, ACompiledFunctionIsRewrittenAsASubmittedFormulaIs) {
  const Variable weights(MatMul(Diag(v_), b_));
  const auto formula = [&](const Matrix& v, const Matrix& w) { return MatMul(MatMul(a_, w), v); };
  const absl::StatusOr<Compiled> compiled = runtime()->Compile(
      {.inputs = {{64, 1}}, .variables = {weights}},
      [&](absl::Span<const Matrix> in) { return std::vector{formula(in[0], in[1])}; });
  ASSERT_OK(compiled);
  for (int i = 0; i < 4; ++i) {
    const HostMatrix v = RandomHost(64, 1, i);
    EXPECT_TRUE(BitEqual((*(*compiled)({v}).Get(kPatience))[0],
                         *Get(MatMul(a_, MatMul(v_ * b_, FromHost(v))))));
  }
}

TEST_P(AlgebraPromisesTest, ALoopOfRewrittenTurnsDoesNotStartOver) {
  const auto steps_of = [&](const auto& turn) {
    const TestRuntime own(GetParam(), {.reuse = false});
    Matrix state = v_;
    for (int i = 0; i < 60; ++i) {
      state = turn(state);
      EXPECT_OK(own->Submit(Sum(state), {.device = 0}).Get(kPatience));
    }
    int64_t steps = 0;
    for (const auto& [name, op] : own->stats().operators) steps += op.steps;
    return steps;
  };
  EXPECT_EQ(steps_of([&](const Matrix& x) { return Tanh(MatMul(MatMul(a_, b_), x)); }),
            steps_of([&](const Matrix& x) { return Tanh(MatMul(a_, MatMul(b_, x))); }));
}

}  // namespace
}  // namespace weir
