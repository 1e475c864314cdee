// Runtime::Compile.

#include <atomic>
#include <stdexcept>
#include <stop_token>
#include <thread>

#include "absl/time/clock.h"
#include "tests/batching/company.h"

namespace weir {
namespace {

using absl::StatusCode;
using Matrices = std::vector<Matrix>;
using Given = absl::Span<const Matrix>;

class CompiledTest : public RuntimeTest {
 protected:
  Compiled Compile(CompileOptions options, Compiled::Body body) {
    options.typical_options = kOnFirst;
    return runtime()->Compile(std::move(options), std::move(body)).value();
  }

  static std::vector<double> First(Future<std::vector<HostMatrix>> answer) {
    const absl::StatusOr<std::vector<HostMatrix>> results = answer.Get(kPatience);
    EXPECT_OK(results);
    return results.ok() ? CellsOf(results->at(0)) : std::vector<double>();
  }

  static inline const SubmitOptions kOnFirst = {.device = 0};
};
WEIR_ON_EVERY_DEVICE(CompiledTest);

TEST_P(CompiledTest, ACallOfAnyRowsNeedsNoPlanAndRunsTheBodyOnceForEachShape) {
  const Matrix w = Computed(*runtime(), MatrixFrom({{1, 10}}));
  int bodies = 0;
  const Compiled f =
      Compile({.inputs = {{kAnyRows, 2}}, .scalars = {DType::kDouble}}, [&](Given in) {
        ++bodies;
        return Matrices{Sum(in[0] * w, Axis::kEachRow) * in[1] + 2, -in[0]};
      });
  const RuntimeStats before = runtime()->stats();
  for (int round = 0; round < 3; ++round) {
    for (int rows = 1; rows <= 40; ++rows) {
      const HostMatrix x = HostOf(rows, 2, std::vector<double>(2 * rows, rows));
      const auto results = f({x, round}, kOnFirst).Get(kPatience);
      ASSERT_OK(results);
      ASSERT_EQ(CellsOf(results->at(0)), std::vector<double>(rows, 11 * rows * round + 2));
      ASSERT_EQ(CellsOf(results->at(1)), std::vector<double>(2 * rows, -rows));
    }
  }
  const RuntimeStats after = runtime()->stats();
  EXPECT_EQ(bodies, 40);
  EXPECT_EQ(after.plans, before.plans);
  EXPECT_EQ(after.compilations, before.compilations);
  EXPECT_EQ(after.routines - before.routines, 120);
}

TEST_P(CompiledTest, ABodyMayDependOnItsOperandsRows) {
  const Compiled f = Compile({.inputs = {{kAnyRows, 1}}}, [](Given in) {
    const auto rows = static_cast<double>(in[0].rows());
    return Matrices{rows > 4 ? in[0] - Mean(in[0]) : in[0] / rows};
  });
  for (int round = 0; round < 4; ++round) {
    EXPECT_EQ(First(f({HostOf(1, 1, {6})})), std::vector<double>({6}));
    EXPECT_EQ(First(f({HostOf(3, 1, {3, 6, 9})})), std::vector<double>({1, 2, 3}));
    EXPECT_EQ(First(f({HostOf(5, 1, {1, 2, 3, 4, 5})})), std::vector<double>({-2, -1, 0, 1, 2}));
  }
}

TEST_P(CompiledTest, CallsThatWaitTogetherKeepTheirOwnScalars) {
  Variable w(Computed(*runtime(), MatrixFrom({{2}})));
  const Compiled f =
      Compile({.inputs = {{kAnyRows, 1}}, .scalars = {DType::kDouble}, .variables = {w}},
              [](Given in) { return Matrices{in[0] * in[2] + in[1]}; });
  for (int round = 0; round < 100 && LargestBatch(*runtime()) < 8; ++round) {
    const LateWeights late(*runtime(), MatrixFrom({{3}}));
    ASSERT_OK(w.Assign(late.get()).Get(kPatience));
    std::vector<Future<std::vector<HostMatrix>>> answers;
    answers.reserve(kTurns + 8);
    for (int i = 0; i < kTurns + 8; ++i) answers.push_back(f({HostOf(2, 1, {1, 2}), i}, kOnFirst));
    ASSERT_OK(w.Assign(MatrixFrom({{100}})).Get(kPatience));
    late.Open();
    for (int i = 0; i < kTurns + 8; ++i)
      ASSERT_EQ(First(std::move(answers[i])), std::vector<double>({3. + i, 6. + i}));
    if (GetParam() == TestDevice::kCuda) absl::SleepFor(absl::Milliseconds(50));
  }
  EXPECT_EQ(LargestBatch(*runtime()), 8);
}

// A call that finds a turn free runs by its own job, and that must pass the turn on however it
// ends.
TEST_P(CompiledTest, CallsThatRunAloneLeaveNoTurnTakenWhenTheyFailOrAreCutShort) {
  const Matrix table = Computed(*runtime(), MatrixFrom({{10}, {20}}));
  const Compiled f = Compile({.inputs = {{1, 1, DType::kInt32}}},
                             [&](Given in) { return Matrices{GatherRows(table, in[0])}; });
  const auto id = [](double row) { return HostOf(1, 1, {row}, DType::kInt32); };
  const auto client = [&] {
    for (int i = 0; i < 100; ++i) {
      std::stop_source stop;
      auto stopped = f({id(0)}, {.stop = stop.get_token()});
      stop.request_stop();
      const absl::Status cut = stopped.Get(kPatience).status();
      EXPECT_TRUE(cut.ok() || absl::IsCancelled(cut)) << cut;
      const absl::Status late =
          f({id(0)}, {.deadline = absl::Now() + absl::Microseconds(i)}).Get(kPatience).status();
      EXPECT_TRUE(late.ok() || absl::IsDeadlineExceeded(late)) << late;
      EXPECT_TRUE(Fails(f({id(2)}).Get(kPatience), StatusCode::kInvalidArgument, "GatherRows"));
      ASSERT_EQ(First(f({id(i % 2)})), std::vector<double>({10. + 10 * (i % 2)}));
    }
  };
  client();
  std::vector<std::jthread> clients;
  for (int i = 0; i <= kTurns; ++i) clients.emplace_back(client);
  clients.clear();
  EXPECT_EQ(runtime()->stats().queued, 0);
}

TEST_P(CompiledTest, AVariableMayBecomeAFormulaOrChangeItsShapeOrFormat) {
  Variable w(MatrixFrom({{1}, {1}}));
  const Compiled f = Compile({.inputs = {{1, 2}}, .variables = {w}},
                             [](Given in) { return Matrices{MatMul(in[0], in[1])}; });
  const Matrix wide = MatrixFrom({{1, 0}, {2, 5}});
  const std::vector<std::pair<Matrix, std::vector<double>>> versions = {
      {MatrixFrom({{2}, {1}}), {10}},
      {MatrixFrom({{2}, {1}}) * 3, {30}},
      {RBind({MatrixFrom({{1}}), MatrixFrom({{0}})}), {3}},
      {wide, {11, 20}},
      {ToSparse(wide), {11, 20}}};
  for (const auto& [version, expected] : versions) {
    ASSERT_OK(w.Assign(version).Get(kPatience));
    for (int i = 0; i < 4; ++i) EXPECT_EQ(First(f({HostOf(1, 2, {3, 4})})), expected);
  }
  ASSERT_OK(w.Assign(MatrixFrom({{1}})).Get(kPatience));
  EXPECT_TRUE(
      Fails(f({HostOf(1, 2, {3, 4})}).Get(kPatience), StatusCode::kInvalidArgument, "MatMul"));
}

TEST_P(CompiledTest, AVariableThatCameFromAnotherFollowsItsOwnVersions) {
  const Matrix first = Computed(*runtime(), MatrixFrom({{-2}}));
  Variable w(first);
  Variable r(Abs(first));
  const Compiled f = Compile({.inputs = {{1, 1}}, .variables = {w, r}},
                             [](Given in) { return Matrices{in[0] * in[1] + in[2]}; });
  const HostMatrix x = HostOf(1, 1, {10});
  for (int i = 0; i < 4; ++i) EXPECT_EQ(First(f({x}, kOnFirst)), std::vector<double>({-18}));
  ASSERT_OK(w.Assign(Computed(*runtime(), MatrixFrom({{5}}))).Get(kPatience));
  EXPECT_EQ(First(f({x}, kOnFirst)), std::vector<double>({52}));
  ASSERT_OK(r.Assign(MatrixFrom({{7}})).Get(kPatience));
  EXPECT_EQ(First(f({x}, kOnFirst)), std::vector<double>({57}));
}

TEST_P(CompiledTest, ACallSeesAllOfALeasesWritesOrNone) {
  Variable a(MatrixFrom({{0}}));
  Variable b(MatrixFrom({{0}}));
  const Compiled f = Compile({.inputs = {{1, 1}}, .variables = {a, b}}, [](Given in) {
    return Matrices{in[0] + Abs(Sign(in[1]) - Sign(in[2]))};
  });
  const std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested())
      ASSERT_EQ(First(f({HostOf(1, 1, {0})})), std::vector<double>({0}));
  });
  for (int i = 1; i < 100; ++i) {
    absl::StatusOr<DeviceLease> lease = runtime()->Acquire({}, {a, b}).Get(kPatience);
    ASSERT_OK(lease);
    const TaskContext context = {.device = runtime()->devices()[0].kind, .stream = lease->stream()};
    for (const LeasedMatrix& matrix : lease->modifies()) SetBytes(context, matrix, i % 2 * 0x40);
    ASSERT_OK(std::move(*lease).Commit().Get(kPatience));
  }
}

TEST_P(CompiledTest, ACallSeesATablesLatestRowsAlsoAfterItHasGrown) {
  absl::StatusOr<LiveTable> table = runtime()->CreateTable({.columns = {{}}, .capacity = 4});
  ASSERT_OK(table);
  const Compiled f = Compile({.inputs = {{kAnyRows, 1}}, .tables = {*table}}, [](Given in) {
    return Matrices{Sum(Where(Transpose(in[2]), in[0] * Transpose(in[1]), 0), Axis::kEachRow)};
  });
  for (int i = 1; i <= 20; ++i) {
    ASSERT_OK(table->Append({HostOf(1, 1, {static_cast<double>(i)})}));
    ASSERT_EQ(First(f({HostOf(1, 1, {2})})), std::vector<double>({i * (i + 1.0)}));
  }
}

TEST_P(CompiledTest, AnOldVersionIsNotKeptOnceItsCallsHaveEnded) {
  Variable w(Computed(*runtime(), Fill(1, 1 << 10, 1) + 0));
  const Compiled f = Compile({.inputs = {{kAnyRows, 1}}, .variables = {w}},
                             [](Given in) { return Matrices{Sum(in[0] * in[1], Axis::kEachRow)}; });
  for (int i = 0; i < 4; ++i)
    ASSERT_EQ(First(f({HostOf(1, 1, {1})})), std::vector<double>({1 << 10}));
  ASSERT_OK(w.Assign(MatrixFrom({{1}})).Get(kPatience));
  ASSERT_OK(runtime()->TrimCache().Get(kPatience));
  EXPECT_LT(runtime()->stats().device_bytes, 1 << 12);
}

TEST_P(CompiledTest, ABodyWithATaskRunsForEachCall) {
  const Counted zeros({.name = "Zeros"});
  const Compiled f = Compile({.inputs = {{kAnyRows, 1}}},
                             [&](Given in) { return Matrices{zeros(in[0]) + in[0]}; });
  for (int i = 0; i < 5; ++i) EXPECT_EQ(First(f({HostOf(1, 1, {7})})), std::vector<double>({7}));
  EXPECT_EQ(zeros.calls(), 5);
}

TEST_P(CompiledTest, AResultMayBeAnOperandOrACapturedMatrix) {
  const Matrix captured = MatrixFrom({{4}});
  const Compiled f = Compile({.inputs = {{kAnyRows, 1}, {1, 1}}, .scalars = {DType::kInt32}},
                             [&](Given in) { return Matrices{in[1], captured, in[2]}; });
  for (int i = 0; i < 5; ++i) {
    const auto results = f({HostOf(2, 1, {1, 2}), HostOf(1, 1, {3. + i}), i}).Get(kPatience);
    ASSERT_OK(results);
    EXPECT_EQ(results->at(0).at(0, 0), 3 + i);
    EXPECT_EQ(results->at(1).at(0, 0), 4);
    EXPECT_EQ(results->at(2).at(0, 0), i);
  }
}

TEST_P(CompiledTest, MisuseIsAnErrorThatNamesIt) {
  const auto compile = [&](CompileOptions options, Compiled::Body body) {
    return runtime()->Compile(std::move(options), std::move(body));
  };
  const auto fails = [](const auto& result, std::string_view text) {
    return Fails(result, StatusCode::kInvalidArgument, text);
  };
  const CompileOptions one = {.inputs = {{kAnyRows, 2}}, .scalars = {DType::kUint8}};
  const auto twice = [](Given in) { return Matrices{in[0] * 2}; };
  EXPECT_TRUE(fails(compile(one, nullptr), "no function"));
  EXPECT_TRUE(fails(compile(one, [](Given) { return Matrices(); }), "no results"));
  EXPECT_TRUE(
      fails(compile(one, [](Given in) { return Matrices{in[0] + in[1]}; }), "types differ"));
  EXPECT_TRUE(fails(compile({.inputs = {{-2, 2}}}, twice), "input 0"));
  EXPECT_TRUE(
      fails(compile({.inputs = {{kAnyRows, 2}}, .typical_rows = {1, 2}}, twice), "typical"));
  EXPECT_TRUE(Fails(compile(one, [](Given) -> Matrices { throw std::runtime_error("oh"); }),
                    StatusCode::kUnknown, "oh"));
  EXPECT_OK(compile(one, [&](Given in) {
    EXPECT_TRUE(Fails(Get(in[0] + 1), StatusCode::kFailedPrecondition, "no values"));
    return twice(in);
  }));

  const Compiled f = Compile(one, twice);
  const HostMatrix x = HostOf(1, 2, {1, 2});
  EXPECT_TRUE(fails(f({x}).Get(), "given 1 arguments"));
  EXPECT_TRUE(fails(f({1, 1}).Get(), "must be a matrix"));
  EXPECT_TRUE(fails(f({x, x}).Get(), "must be a number"));
  EXPECT_TRUE(fails(f({x, 256}).Get(), "cannot hold 256"));
  EXPECT_TRUE(fails(f({HostOf(1, 3, {1, 2, 3}), 1}).Get(), "must be 1x2 double"));
  EXPECT_TRUE(fails(f({x, 1}, {.device = 99}).Get(), "no device 99"));
  EXPECT_TRUE(First(f({HostOf(0, 2, {}), 1})).empty());
  const TestRuntime other(TestDevice::kCpu);
  EXPECT_TRUE(fails(f.For(*other->CreateTenant({}))({x, 1}).Get(), "another runtime"));
}

TEST_P(CompiledTest, ACallTakesItsTenantAndLabelAndEndsWithThemOrWithTheRuntime) {
  std::optional<TestRuntime> own(GetParam());
  const Compiled f =
      (*own)->Compile({.inputs = {{1, 1}}}, [](Given in) { return Matrices{in[0] + 1}; }).value();
  const HostMatrix x = HostOf(1, 1, {1});
  const std::unique_ptr<Tenant> tenant = (*own)->CreateTenant({.name = "acme"});
  const Compiled acmes = f.For(*tenant);
  EXPECT_EQ(First(acmes({x})), std::vector<double>({2}));
  EXPECT_EQ(First(f({x}, {.label = "mine"})), std::vector<double>({2}));
  EXPECT_EQ((*own)->stats().labels["acme"].steps, 1);
  EXPECT_EQ((*own)->stats().labels["mine"].steps, 1);
  EXPECT_EQ(f({x}, {.deadline = absl::InfinitePast()}).Get().status().code(),
            StatusCode::kDeadlineExceeded);
  ASSERT_OK(tenant->Close().Get(kPatience));
  EXPECT_TRUE(Fails(acmes({x}).Get(), StatusCode::kCancelled, "acme"));
  own.reset();
  EXPECT_TRUE(Fails(f({x}).Get(), StatusCode::kCancelled, "shut down"));
  EXPECT_TRUE(Fails(f({HostOf(1, 1, {5})}).Get(), StatusCode::kCancelled, "shut down"));
}

}  // namespace
}  // namespace weir
