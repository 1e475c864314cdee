// What a table keeps, what it costs, and what it refuses.

#include <map>
#include <numeric>
#include <random>

#include "device/checked/checker.h"
#include "tests/serving/holdups.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::Each;
using testing::ElementsAre;

class TableTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(TableTest);

template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

HostMatrix Column(const std::vector<double>& cells, DType dtype = DType::kDouble) {
  return HostOf(std::ssize(cells), 1, cells, dtype);
}

HostMatrix AllOf(int64_t rows, int64_t cols, double value) {
  return HostOf(rows, cols, std::vector(rows * cols, value));
}

constexpr int64_t kRows = 1024;
constexpr int64_t kCols = 256;
constexpr size_t kBytes = kRows * kCols * sizeof(double);

// Full, with ones, which the device has taken in.
LiveTable Ones(const TestRuntime& runtime, int device = 0) {
  LiveTable table =
      Must(runtime->CreateTable({.columns = {{kCols}}, .capacity = kRows, .device = device}));
  Must(table.Append({AllOf(kRows, kCols, 1)}));
  EXPECT_EQ(Must(runtime->GetScalar(Sum(table.Snapshot().columns[0]))), kRows * kCols);
  return table;
}

// Adds 1 to each cell of a row of ones.
Matrix Raise(LiveTable& table, int64_t id) {
  Must(table.Update({id}, {AllOf(1, kCols, 2)}));
  return table.Snapshot().columns[0];
}

// Each call computes it again.
double RaisedRows(const TestRuntime& runtime, const Matrix& column) {
  return Must(runtime->GetScalar(Sum(column), {.reuse = false})) / kCols - kRows;
}

TEST_P(TableTest, ColumnsChangeTogetherAndIdsStay) {
  LiveTable table = Must(runtime()->CreateTable({{{2, DType::kHalf}, {1, DType::kInt32}}, 4}));
  const TableSnapshot empty = table.Snapshot();
  const TableCommit first = Must(table.Append(
      {HostOf(3, 2, {1, 2, 3, 4, 5, 6}, DType::kHalf), Column({10, 20, 30}, DType::kInt32)}));
  EXPECT_THAT(first.ids, ElementsAre(0, 1, 2));
  const TableSnapshot three = table.Snapshot();
  const TableCommit second = Must(table.Apply(
      {.update_ids = {2, 2},
       .update_rows = {{}, Column({31, 32}, DType::kInt32)},
       .erase_ids = {1, 0},
       .append_rows = {HostOf(1, 2, {7, 8}, DType::kHalf), Column({40}, DType::kInt32)}}));
  EXPECT_THAT(second.ids, ElementsAre(0));

  const TableSnapshot last = table.Snapshot();
  EXPECT_THAT((std::array{first.version, second.version, last.version, last.size, three.size}),
              ElementsAre(1, 2, 2, 2, 3));
  EXPECT_THAT(Cells(last.columns[0]), ElementsAre(7, 8, 3, 4, 5, 6, 0, 0));
  EXPECT_THAT(Cells(last.columns[1]), ElementsAre(40, 20, 32, 0));
  EXPECT_THAT(Cells(last.live), ElementsAre(1, 0, 1, 0));
  EXPECT_THAT(Cells(three.columns[1]), ElementsAre(10, 20, 30, 0));
  EXPECT_THAT(Cells(empty.columns[0]), Each(0));
  EXPECT_THAT(Cells(three.live), ElementsAre(1, 1, 1, 0));
}

TEST_P(TableTest, ABadChangeIsNamedAndChangesNothing) {
  LiveTable table = Must(runtime()->CreateTable({{{}}, 3}));
  Must(table.Append({Column({1, 2, 3})}));
  Must(table.Erase({1}));
  const TableChange good = {{0}, {Column({9})}, {2}, {Column({7, 8, 9, 10})}};
  const auto refuse = [&](auto field, auto value, StatusCode code, std::string_view text) {
    TableChange change = good;
    change.*field = std::move(value);
    EXPECT_TRUE(Fails(table.Apply(change), code, text));
  };
  using Ids = std::vector<int64_t>;
  using Rows = std::vector<HostMatrix>;
  constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
  for (const int64_t id : {-1, 1, 3}) {
    refuse(&TableChange::update_ids, Ids{id}, StatusCode::kNotFound, "Table: no row has the id");
    refuse(&TableChange::erase_ids, Ids{0, id}, StatusCode::kNotFound, "no row has the id");
  }
  refuse(&TableChange::erase_ids, Ids{2, 0, 2}, kInvalid, "the id 2 is erased twice");
  refuse(&TableChange::update_rows, Rows{}, kInvalid, "1 columns, and rows for 0");
  refuse(&TableChange::update_rows, Rows{Column({1, 2})}, kInvalid, "must be 1x1 double");
  refuse(&TableChange::append_rows, Rows{Column({1}, DType::kFloat)}, kInvalid, "are 1x1 float");
  refuse(&TableChange::append_rows, Rows{HostMatrix::Csr<double>(1, 1, {0, 1}, {0}, {1})}, kInvalid,
         "sparse");
  refuse(&TableChange::append_rows, Rows{HostMatrix::Dense<double>(2, 1, {1})}, kInvalid, "2x1");
  EXPECT_TRUE(Fails(table.Reserve(int64_t{1} << 62), StatusCode::kResourceExhausted, "not fit"));

  const TableSnapshot after = table.Snapshot();
  EXPECT_EQ(after.version, 2);
  EXPECT_THAT(Cells(Where(after.live, after.columns[0], 0)), ElementsAre(1, 0, 3));
  EXPECT_THAT(Must(table.Apply(good)).ids, ElementsAre(1, 2, 3, 4));
}

TEST_P(TableTest, BadOptionsAreRefused) {
  const auto refuse = [&](const TableOptions& options, std::string_view text) {
    EXPECT_TRUE(Fails(runtime()->CreateTable(options), StatusCode::kInvalidArgument, text));
  };
  refuse({}, "CreateTable: there must be a column");
  refuse({{{}}, 0}, "room for a row");
  refuse({{{-1}}}, "negative");
  refuse({{{}, {0}}}, "column 1 takes 0 bytes");
  refuse({{{32769}}}, "may take 1 to 262144");
  refuse({{{}}, 1, 99}, "no device 99");
  LiveTable widest = Must(runtime()->CreateTable({{{32768}}, 3}));
  Must(widest.Append({AllOf(3, 32768, 1)}));
  EXPECT_EQ(Scalar(Sum(widest.Snapshot().columns[0])), 3 * 32768);
}

TEST_P(TableTest, NeitherAChangeNorALateReaderCopiesTheTable) {
  const TestRuntime runtime(GetParam(), {.device_memory = 8 * kBytes});
  LiveTable table = Ones(runtime);
  const auto address = [&] {
    return Must(runtime->AcquireDeviceRead(table.Snapshot().columns[0]).Get()).reads()[0].data;
  };
  const void* const before = address();
  std::vector<Matrix> versions = {table.Snapshot().columns[0]};
  for (int64_t id = 0; id < 50; ++id) {
    versions.push_back(Raise(table, id));
    for (const int64_t raised : {id + 1, id, id / 2})
      ASSERT_EQ(RaisedRows(runtime, versions[raised]), raised);
  }
  EXPECT_EQ(address(), before);
  EXPECT_LE(runtime->stats().peak_device_bytes, kBytes / 4 * 5);
}

TEST_P(TableTest, ACachedResultServesOnlyItsOwnVersion) {
  LiveTable table = Ones(runtime());
  const Matrix old = table.Snapshot().columns[0];
  const auto gram = [&](const Matrix& x) { return Scalar(Max(MatMul(Transpose(x), x))); };
  EXPECT_EQ(gram(old), kRows);
  const int64_t hits = runtime()->stats().reuse_hits;
  EXPECT_EQ(gram(table.Snapshot().columns[0]), kRows);
  EXPECT_GT(runtime()->stats().reuse_hits, hits);
  EXPECT_EQ(gram(Raise(table, 5)), kRows + 3);
  EXPECT_EQ(gram(old), kRows);
}

TEST_P(TableTest, ACopyOfAnOldSnapshotHasItsOwnBlock) {
  LiveTable table = Ones(runtime());
  const Matrix copy = runtime()->Materialize(table.Snapshot().columns[0] * 1);
  ASSERT_OK(runtime()->Ready(copy).Get());
  ASSERT_OK(runtime()->Evict(Raise(table, 0)).Get());
  EXPECT_TRUE(Must(runtime()->Locate(copy).Get()).on_device);
}

TEST_P(TableTest, ALeaseKeepsItsCellsAndHoldsUpNobody) {
  LiveTable table = Ones(runtime());
  const DeviceLease lease = Must(runtime()->AcquireDeviceRead(table.Snapshot().columns[0]).Get());
  for (int64_t id = 0; id < 10; ++id) EXPECT_EQ(RaisedRows(runtime(), Raise(table, id)), id + 1);
  EXPECT_THAT(CellsOf(ReadCells(lease.stream(), lease.reads()[0])), Each(1));
  EXPECT_LT(runtime()->stats().peak_device_bytes, 3 * kBytes);  // One copy serves all ten.
}

TEST_P(TableTest, WithNoRoomForACopyAReaderWaitsForTheLeaseOrFails) {
  const TestRuntime runtime(
      GetParam(), {.device_memory = kBytes / 4 * 5, .memory_wait = absl::Milliseconds(100)});
  LiveTable table = Ones(runtime);
  DeviceLease lease = Must(runtime->Pin({table.Snapshot().columns[0]}).Get());
  const Matrix raised = Raise(table, 0);
  EXPECT_TRUE(Fails(runtime->GetScalar(Sum(raised), {.device = 0}), StatusCode::kResourceExhausted,
                    "budget"));
  lease = {};
  EXPECT_EQ(RaisedRows(runtime, raised), 1);
}

TEST_P(TableTest, NothingElseTakesAVersionsBlock) {
  LiveTable table = Ones(runtime());
  const Matrix old = table.Snapshot().columns[0];
  Variable variable(Raise(table, 0));
  Matrix exported = Raise(table, 1);
  const Matrix last = Raise(table, 2);
  DeviceLease lease = Must(runtime()->AcquireDeviceModify(variable, {.in_place = true}).Get());
  SetBytes(lease.stream(), lease.modifies()[0], 0);
  ASSERT_OK(std::move(lease).Commit().Get());
  EXPECT_OK(runtime()->Export(std::move(exported), nullptr).Get());
  EXPECT_EQ(RaisedRows(runtime(), last), 3);
  EXPECT_EQ(RaisedRows(runtime(), old), 0);
}

TEST_P(TableTest, AnEvictedTableIsWrittenAndComesBack) {
  LiveTable table = Ones(runtime());
  const Matrix old = table.Snapshot().columns[0];
  const Matrix unread = Raise(table, 0);
  EXPECT_TRUE(Must(runtime()->Locate(unread).Get()).on_device);
  ASSERT_OK(runtime()->Evict(unread).Get());
  const Matrix last = Raise(table, 1);
  EXPECT_FALSE(Must(runtime()->Locate(last).Get()).on_device);
  EXPECT_THAT(Cells(old), Each(1));
  EXPECT_EQ(RaisedRows(runtime(), last), 2);
  ASSERT_OK(runtime()->Evict(last).Get());
  EXPECT_EQ(RaisedRows(runtime(), unread), 1);
}

TEST_P(TableTest, ReadersGoToItsDeviceUnlessTheyNameAnother) {
  const TestRuntime runtime(GetParam(), {.logical_devices = 2});
  LiveTable table = Ones(runtime, /*device=*/1);
  const size_t fetched = runtime->stats().fetched_bytes;
  std::vector<Future<HostMatrix>> sums(200);
  for (int64_t id = 0; id < 200; ++id) sums[id] = runtime->Submit(Sum(Raise(table, id)));
  for (int64_t id = 0; id < 200; ++id)
    EXPECT_EQ(Must(sums[id].Get(kPatience)).at(0, 0), (kRows + id + 1) * kCols);
  EXPECT_EQ(runtime->stats().fetched_bytes, fetched);
  EXPECT_EQ(Must(runtime->GetScalar(Sum(Raise(table, 200)), {.device = 0})), (kRows + 201) * kCols);
}

TEST_P(TableTest, ATenantReadsItAndTakesNothingAway) {
  LiveTable table = Ones(runtime());
  const Matrix raised = Raise(table, 0);
  const std::unique_ptr<Tenant> tenant = runtime()->CreateTenant({});
  const Matrix held = tenant->Materialize(raised);
  Raise(table, 1);
  EXPECT_EQ(Must(tenant->Submit(Sum(held)).Get(kPatience)).at(0, 0), (kRows + 1) * kCols);
  ASSERT_OK(tenant->Close().Get(kPatience));
  EXPECT_EQ(RaisedRows(runtime(), table.Snapshot().columns[0]), 2);
  EXPECT_EQ(RaisedRows(runtime(), raised), 1);
}

TEST_P(TableTest, SnapshotsOutliveTheTableAndThenFreeItsMemory) {
  std::optional table = Ones(runtime());
  Matrix first = Raise(*table, 0);
  Matrix second = Raise(*table, 1);
  Raise(*table, 2);
  table.reset();
  EXPECT_EQ(RaisedRows(runtime(), second), 2);
  second = {};
  EXPECT_EQ(RaisedRows(runtime(), first), 1);
  first = {};
  ASSERT_OK(runtime()->TrimCache().Get());
  EXPECT_LT(runtime()->stats().device_bytes, kBytes / 4);
}

TEST_P(TableTest, AShutdownEndsReadersAndWriters) {
  std::optional<LiveTable> table;
  std::vector<Future<HostMatrix>> sums;
  {
    const TestRuntime runtime(GetParam());
    table = Ones(runtime);
    const Matrix old = table->Snapshot().columns[0];
    std::vector<int64_t> all(kRows);
    std::iota(all.begin(), all.end(), 0);
    Must(table->Update(all, {AllOf(kRows, kCols, 2)}));
    for (int i = 0; i < 20; ++i)
      sums.push_back(runtime->Submit(Max(i % 2 == 0 ? old : Raise(*table, i)) + i));
  }
  for (int i = 0; i < 20; ++i) {
    const absl::StatusOr<HostMatrix> most = sums[i].Get(kPatience);
    EXPECT_TRUE(most.ok() ? most->at(0, 0) == i + 1 + i % 2 : absl::IsCancelled(most.status()));
  }
  EXPECT_TRUE(Fails(table->Erase({0}), StatusCode::kCancelled, "shut down"));
  EXPECT_EQ(table->Snapshot().size, kRows);
}

TEST_P(TableTest, ATaskMayNotWrite) {
  LiveTable table = Ones(runtime());
  const Task task({.name = "Writer"},
                  [&](const TaskContext&) { return table.Erase({0}).status(); });
  EXPECT_TRUE(Fails(Get(task.Apply({}, {1, 1})), StatusCode::kFailedPrecondition, "may not write"));
}

TEST(TableFaultTest, AFailedGrowthChangesNothing) {
  const TestRuntime runtime(TestDevice::kChecked);
  LiveTable table = Ones(runtime);
  runtime.checker().FailRandomly(Fault::kLaunch, 1);
  EXPECT_FALSE(table.Apply({.erase_ids = {0}, .append_rows = {AllOf(2, kCols, 5)}}).ok());
  runtime.checker().FailRandomly(Fault::kLaunch, 0);
  EXPECT_EQ(table.Snapshot().size, kRows);
  EXPECT_EQ(RaisedRows(runtime, table.Snapshot().columns[0]), 0);
  runtime.checker().LoseDevice();
  const absl::Status lost = runtime->GetScalar(Sum(Raise(table, 0)), {.device = 0}).status();
  EXPECT_FALSE(lost.ok());
  EXPECT_EQ(table.Erase({0}).status().code(), lost.code());
}

TEST(TableFaultTest, AWriterNeverWaitsForAReaderThatIsRunning) {
  const TestRuntime runtime(TestDevice::kChecked, {.replay = false, .compute_streams = 1});
  LiveTable table = Ones(runtime);
  runtime.checker().Stall("compute0");
  Future<HostMatrix> early = runtime->Submit(Max(table.Snapshot().columns[0]), {.device = 0});
  runtime.checker().AwaitStalled("compute0");
  Future<HostMatrix> late = runtime->Submit(Max(Raise(table, 0)), {.device = 0});
  runtime->stats();
  runtime.checker().Resume("compute0");
  EXPECT_EQ(Must(early.Get(kPatience)).at(0, 0), 1);
  EXPECT_EQ(Must(late.Get(kPatience)).at(0, 0), 2);
}

// Random changes, snapshots and reads of one table, beside a model of it.
class Trial {
 public:
  Trial(const TestRuntime& runtime, uint64_t seed, bool may_fail)
      : runtime_(runtime), random_(seed), may_fail_(may_fail) {}

  void Run(int64_t most_rows) {
    for (int turn = 0; turn < 120 && !testing::Test::HasFailure(); ++turn) {
      Change(most_rows);
      if (Below(2) == 0) kept_.emplace_back(table_.Snapshot(), model_);
      if (kept_.empty()) continue;
      if (Below(2) == 0) Read();
      if (Below(8) == 0) runtime_->Evict(SomeKept().first.columns[0]).Get().IgnoreError();
      if (Below(3) == 0 || kept_.size() > 6) kept_.erase(kept_.begin() + Below(kept_.size()));
    }
    EXPECT_GT(answers_, 10);
  }

 private:
  using Model = std::map<int64_t, double>;  // Each row's cells count up from this.

  int64_t Below(size_t limit) { return static_cast<int64_t>(random_() % limit); }
  const std::pair<TableSnapshot, Model>& SomeKept() { return kept_[Below(kept_.size())]; }

  std::vector<HostMatrix> RowsFrom(const std::vector<double>& firsts) const {
    std::vector<double> cells;
    for (const double first : firsts) {
      for (int64_t col = 0; col < type_.cols; ++col)
        cells.push_back(first + static_cast<double>(col % 7));
    }
    return {HostOf(std::ssize(firsts), type_.cols, cells, type_.dtype), Column(firsts)};
  }

  void Change(int64_t most_rows) {
    TableChange change;
    std::vector<double> updated;
    const size_t rarity = Below(8) == 0 ? 3 : model_.size() + 1;
    for (const auto& [id, first] : model_) {
      if (Below(rarity) == 0) change.update_ids.push_back(id);
      if (Below(2 * rarity) == 0) change.erase_ids.push_back(id);
    }
    updated.resize(change.update_ids.size());
    std::vector<double> appended(Below((most_rows - model_.size()) / 8 + 1));
    for (std::vector<double>* firsts : {&updated, &appended})
      std::ranges::generate(*firsts, [this] { return static_cast<double>(1 + Below(100)); });
    change.update_rows = RowsFrom(updated);
    change.append_rows = RowsFrom(appended);
    const absl::StatusOr<TableCommit> commit = table_.Apply(change);
    if (may_fail_ && !commit.ok()) return;
    ASSERT_OK(commit);
    for (size_t i = 0; i < updated.size(); ++i) model_[change.update_ids[i]] = updated[i];
    for (const int64_t id : change.erase_ids) model_.erase(id);
    for (size_t i = 0; i < appended.size(); ++i)
      ASSERT_TRUE(model_.emplace(commit->ids[i], appended[i]).second);
  }

  // Often one step reads several versions.
  void Read() {
    const int64_t rows = SomeKept().first.live.rows();
    Matrix total = Fill(rows, 1, 0);
    std::vector<double> expected(rows);
    double rest = 1;
    for (int64_t col = 0; col < type_.cols; ++col) rest += static_cast<double>(col % 7);
    for (int64_t terms = 1 + Below(3); terms > 0; --terms) {
      const auto& [snapshot, model] = SomeKept();
      if (snapshot.live.rows() != rows) continue;
      const Matrix sums = Sum(Cast(snapshot.columns[0], DType::kDouble), Axis::kEachRow);
      total = total + Where(snapshot.live, sums + snapshot.columns[1] + 1, 0);
      for (const auto& [id, first] : model)
        expected[id] += first * static_cast<double>(type_.cols + 1) + rest;
    }
    const absl::StatusOr<HostMatrix> answer =
        runtime_->Submit(total, {.reuse = Below(2) == 0}).Get(kPatience);
    if (may_fail_ && !answer.ok() && !absl::IsDeadlineExceeded(answer.status())) return;
    ASSERT_OK(answer);
    EXPECT_TRUE(Near(CellsOf(*answer), expected));
    ++answers_;
  }

  static constexpr TableColumn kTypes[] = {{131, DType::kUint8}, {65, DType::kHalf},
                                           {33, DType::kInt32},  {17, DType::kInt64},
                                           {32, DType::kFloat},  {64, DType::kBFloat16}};

  const TestRuntime& runtime_;
  std::mt19937_64 random_;
  const bool may_fail_;
  const TableColumn type_ = kTypes[Below(std::size(kTypes))];
  LiveTable table_ = Must(runtime_->CreateTable({{type_, {}}, int64_t{1} << Below(10)}));
  Model model_;
  std::vector<std::pair<TableSnapshot, Model>> kept_;
  int answers_ = 0;
};

TEST_P(TableTest, EverySnapshotKeepsItsRowsInAnyBudget) {
  // The table comes to take about 100 KB.
  for (const size_t budget : {size_t{64} << 10, size_t{256} << 10, size_t{64} << 20}) {
    for (uint64_t seed = 1; seed <= (GetParam() == TestDevice::kCuda ? 1U : 3U); ++seed) {
      SCOPED_TRACE(testing::Message() << "budget " << budget << ", seed " << seed);
      const TestRuntime runtime(GetParam(), {.device_memory = budget}, seed);
      Trial(runtime, budget + seed, /*may_fail=*/false).Run(700);
    }
  }
}

TEST(TableFaultTest, FailedLaunchesAndCopiesLoseNoRow) {
  for (uint64_t seed = 1; seed <= 12; ++seed) {
    SCOPED_TRACE(seed);
    const TestRuntime runtime(TestDevice::kChecked, {}, seed);
    Trial trial(runtime, seed, /*may_fail=*/true);
    runtime.checker().FailRandomly(Fault::kLaunch, 0.05);
    runtime.checker().FailRandomly(Fault::kCopy, 0.05);
    trial.Run(300);
  }
}

}  // namespace
}  // namespace weir
