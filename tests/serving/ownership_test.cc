// Nothing is lost, and nothing leaks: writes that are not committed, leases, and tenants that
// close.

#include <algorithm>
#include <memory>
#include <thread>
#include <vector>

#include "device/checked/checker.h"
#include "tests/runtime/squares.h"
#include "tests/serving/holdups.h"
#include "tests/support/thread_shortage.h"

namespace weir::squares {
namespace {

using absl::StatusCode;

class OwnershipTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(OwnershipTest);

// Its version is on the device alone, and nothing else can see it.
Variable CommittedVariable(const TestRuntime& runtime, uint8_t byte) {
  const Variable variable(Square(0));
  DeviceLease lease = runtime->AcquireDeviceModify(variable).Get(kPatience).value();
  SetBytes(lease.stream(), lease.modifies()[0], byte);
  EXPECT_OK(std::move(lease).Commit().Get(kPatience));
  return variable;
}

// Returns once the variable's earlier writers have ended.
void AwaitWriters(const TestRuntime& runtime, const Variable& variable) {
  EXPECT_OK(runtime->AcquireDeviceModify(variable).Get(kPatience));
}

TEST_P(OwnershipTest, AWriterThatGivesUpWaitingChangesNothing) {
  for (const bool in_place : {false, true}) {
    const Variable weights = CommittedVariable(runtime(), 0x40);
    DeviceLease first = runtime()->AcquireDeviceModify(weights).Get(kPatience).value();
    EXPECT_TRUE(Fails(
        runtime()->AcquireDeviceModify(weights, {.in_place = in_place}).Get(absl::Milliseconds(1)),
        StatusCode::kDeadlineExceeded, "not ready"));
    SetBytes(first.stream(), first.modifies()[0], 0x41);
    EXPECT_OK(std::move(first).Commit().Get(kPatience));
    AwaitWriters(runtime(), weights);
    EXPECT_TRUE(Near(Cells(weights.Snapshot()), All(OfBytes(0x41))));
  }
}

TEST_P(OwnershipTest, ReadersSeeTheOldVersionDuringAWriteAndAfterItIsDropped) {
  const Variable weights = CommittedVariable(runtime(), 0x40);
  {
    const DeviceLease lease = runtime()->AcquireDeviceModify(weights).Get(kPatience).value();
    SetBytes(lease.stream(), lease.modifies()[0], 0);
    EXPECT_TRUE(Near(Cells(weights.Snapshot() * 1), All(OfBytes(0x40))));
  }
  AwaitWriters(runtime(), weights);
  EXPECT_TRUE(Near(Cells(weights.Snapshot()), All(OfBytes(0x40))));
}

TEST_P(OwnershipTest, ReadersNeitherWaitForAWritersGradientNorShareItsFailure) {
  const Variable weights = CommittedVariable(runtime(), 0x40);
  const Barrier barrier;
  const Matrix gradient =
      runtime()->Materialize(Solve(Fill(2, 2, 1) + barrier.zero(), Fill(2, 1, 1)));
  Future<DeviceLease> write = runtime()->Acquire({gradient}, {weights});
  const Matrix meanwhile = weights.Snapshot();
  EXPECT_TRUE(Near(Cells(meanwhile), All(OfBytes(0x40))));
  barrier.Open();
  EXPECT_TRUE(Fails(write.Get(kPatience), StatusCode::kInvalidArgument, "singular"));
  EXPECT_TRUE(Near(Cells(meanwhile + weights.Snapshot()), All(2 * OfBytes(0x40))));
}

TEST_P(OwnershipTest, ALeaseMayFinishAndCommitWhileTheRuntimeDrains) {
  const Variable weights = CommittedVariable(runtime(), 0x40);
  DeviceLease lease = runtime()->AcquireDeviceModify(weights).Get(kPatience).value();
  const std::jthread stopper([&] { runtime()->Shutdown(kPatience); });
  ASSERT_TRUE(Eventually([&] { return !runtime()->health().ok(); }));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  SetBytes(lease.stream(), lease.modifies()[0], 0x41);
  EXPECT_OK(std::move(lease).Commit().Get(kPatience));
}

TEST_P(OwnershipTest, DrainingDoesNotWaitForWeightsThatArePinned) {
  DeviceLease pin = runtime()->Pin({Square(2)}).Get(kPatience).value();
  runtime()->Shutdown(absl::InfiniteDuration());
  EXPECT_TRUE(Near(CellsOf(ReadCells(pin.stream(), pin.reads()[0])), All(2)));
  EXPECT_OK(std::move(pin).Commit().Get(kPatience));
}

TEST_P(OwnershipTest, AVariableGetsItsValueAlthoughTheTenantThatComputesItCloses) {
  const auto tenant = runtime()->CreateTenant({});
  const Barrier barrier;
  const Matrix late = runtime()->Materialize(barrier.zero());
  const Variable weights(tenant->Materialize(Square(3) + late));
  Future<void> closed = tenant->Close();
  runtime()->stats();  // The actor has heard.
  barrier.Open();
  EXPECT_OK(closed.Get(kPatience));
  EXPECT_TRUE(Near(Cells(weights.Snapshot()), All(3)));
}

TEST_P(OwnershipTest, ALeasesMemoryOutlivesItsRuntime) {
  DeviceLease reader;
  DeviceLease writer;
  {
    const TestRuntime runtime(GetParam());
    const Matrix shared = Held(runtime, 3);
    reader = runtime->AcquireDeviceRead(shared).Get(kPatience).value();
    writer =
        runtime->Acquire({shared}, {CommittedVariable(runtime, 0x40)}, {.scratch_bytes = kBytes})
            .Get(kPatience)
            .value();
  }
  EXPECT_TRUE(Near(Cells(Square(1) + Square(2)), All(3)));  // It would take freed memory.
  const auto cells = [&](const View& view) { return CellsOf(ReadCells(writer.stream(), view)); };
  reader = {};
  const View scratch = {{kSide, kSide}, writer.scratch()};
  SetBytes(writer.stream(), scratch, 0x41);
  EXPECT_TRUE(Near(cells(scratch), All(OfBytes(0x41))));
  EXPECT_TRUE(Near(cells(writer.reads()[0]), All(3)));
  EXPECT_TRUE(Near(cells(writer.modifies()[0]), All(OfBytes(0x40))));
  EXPECT_TRUE(
      Fails(std::move(writer).Commit().Get(kPatience), StatusCode::kCancelled, "shut down"));
}

TEST_P(OwnershipTest, TenThousandLeasesTakeNoMoreThreadsThanOne) {
  const Matrix weights = Held(runtime(), 1);
  std::vector<DeviceLease> leases;
  leases.push_back(runtime()->AcquireDeviceRead(weights).Get(kPatience).value());
  const size_t threads = CountThreads();
  while (leases.size() < 10000)
    leases.push_back(runtime()->AcquireDeviceRead(weights).Get(kPatience).value());
  EXPECT_LE(CountThreads(), threads);
  leases.clear();
  EXPECT_OK(runtime()->Evict(weights).Get(kPatience));
}

TEST_P(OwnershipTest, ALeaseCountsInTheQueueUntilItIsGranted) {
  const TestRuntime runtime(GetParam(), {.queue = {.requests = 2, .when_full = WhenFull::kRefuse}});
  const Variable weights(Square(1));
  DeviceLease first = runtime->AcquireDeviceModify(weights).Get(kPatience).value();
  Future<DeviceLease> second = runtime->AcquireDeviceModify(weights);
  const Future<DeviceLease> third = runtime->AcquireDeviceModify(weights);
  EXPECT_TRUE(Fails(runtime->AcquireDeviceModify(weights).Get(kPatience),
                    StatusCode::kResourceExhausted, "is full"));
  first = {};
  const DeviceLease granted = second.Get(kPatience).value();
  EXPECT_OK(runtime->AcquireDeviceRead(Square(2)).Get(kPatience));
}

TEST_P(OwnershipTest, OneLeaseMayTakeThousandsOfVariables) {
  std::vector<Variable> variables;
  variables.reserve(4000);
  while (variables.size() < 4000) variables.emplace_back(Uniformly(1, 1, 1));
  for (const bool in_place : {false, true}) {
    DeviceLease lease =
        runtime()->Acquire({}, variables, {.in_place = in_place}).Get(kPatience).value();
    SetBytes(lease.stream(), lease.modifies().back(), in_place ? 0x41 : 0x40);
    EXPECT_NE(lease.modifies()[0].allocated, in_place);
    EXPECT_OK(std::move(lease).Commit().Get(kPatience));
  }
  EXPECT_EQ(Scalar(variables.front().Snapshot()), 1);
  EXPECT_EQ(Scalar(variables.back().Snapshot()), OfBytes(0x41));
}

TEST_P(OwnershipTest, AMatrixCanBeEvictedAsSoonAsItsLeaseIsDropped) {
  const Matrix weights = Held(runtime(), 1);
  for (int turn = 0; turn < 100; ++turn) {
    EXPECT_OK(runtime()->AcquireDeviceRead(weights).Get(kPatience));
    if (turn % 2 == 0) {
      ASSERT_OK(runtime()->Evict(weights).Get(kPatience));
    } else {
      ASSERT_EQ(runtime()->Evict(kBytes).Get(kPatience).value_or(0), kBytes);
    }
  }
}

TEST(CheckedOwnershipTest, EvictingWaitsForTheStreamOfALeaseThatHasEnded) {
  const TestRuntime runtime(TestDevice::kChecked);
  const Matrix weights = Held(runtime, 1);
  runtime.checker().Stall("user");
  EXPECT_OK(runtime->AcquireDeviceRead(weights, {.stream = runtime.checker().ForeignStream("user")})
                .Get(kPatience));
  Future<void> evicted = runtime->Evict(weights);
  EXPECT_TRUE(Fails(evicted.Get(absl::Milliseconds(50)), StatusCode::kDeadlineExceeded, "ready"));
  runtime.checker().Resume("user");
  EXPECT_OK(evicted.Get(kPatience));
}

TEST_P(OwnershipTest, AnEvictedValueIsReadWhereItIs) {
  const TestRuntime runtime(
      GetParam(), {.host_memory = kBytes, .spill_folder = testing::TempDir(), .reuse = false});
  Matrix on_host = runtime->Materialize(Sequence(kSide * kSide));
  const Matrix on_disk = Held(runtime, 2);
  const Matrix input = runtime->Materialize(Square(3));
  for (const Matrix& held : {on_host, on_disk, input}) {
    ASSERT_OK(runtime->Ready(held).Get(kPatience));
    ASSERT_OK(runtime->Evict(held).Get(kPatience));
  }
  const size_t uploaded = runtime->stats().uploaded_bytes;
  const auto read = [&](const Matrix& x) {
    return runtime->AcquireHostRead(x).Get(kPatience).value();
  };
  {
    const HostLease lent = read(on_host);
    EXPECT_FALSE(lent.copied);
    EXPECT_EQ(read(on_host).cells.cells(), lent.cells.cells());
    EXPECT_THAT(runtime.Cells(Slice(on_host, {5, 7})), testing::ElementsAre(5, 6));
    EXPECT_TRUE(Near(CellsOf(read(on_disk).cells), All(2)));
    EXPECT_FALSE(read(input).copied);
    EXPECT_EQ(runtime->stats().uploaded_bytes, uploaded);

    // Its part of the host cache is not used again while it is lent.
    on_host = {};
    const Matrix next = Held(runtime, 4);
    ASSERT_OK(runtime->Evict(next).Get(kPatience));
    EXPECT_EQ(lent.cells.at(9, 0), 9);
  }
  EXPECT_TRUE(Eventually([&] { return runtime->stats().host_bytes == 0; }));
}

TEST_P(OwnershipTest, AValueLivesWhileAnyOwnerDoes) {
  const auto is_lost = [&](const Matrix& x) {
    return Fails(Get(x + 1), StatusCode::kCancelled, "was closed");
  };
  const auto first = runtime()->CreateTenant({});
  const auto second = runtime()->CreateTenant({});
  const Matrix input = Square(4);
  const Matrix by_runtime = runtime()->Materialize(first->Materialize(Fill(kSide, kSide, 1)));
  const Matrix by_second = second->Materialize(first->Materialize(Fill(kSide, kSide, 2)));
  const Variable by_variable(first->Materialize(Fill(kSide, kSide, 3)));
  const Variable over_input(first->Materialize(input));
  const Matrix once = Counted({.name = "Once"})(input);
  const Variable over_formula(Transpose(first->Materialize(Fill(kSide, kSide, 3))) * 2);
  const Matrix by_none = first->Materialize(Fill(kSide, kSide, 5));
  for (const Matrix& x : {by_variable.Snapshot(), over_input.Snapshot(), by_none})
    ASSERT_OK(runtime()->Ready(x).Get(kPatience));
  EXPECT_OK(first->Submit(once).Get(kPatience));
  EXPECT_OK(second->Submit(once).Get(kPatience));

  ASSERT_OK(first->Close().Get(kPatience));
  EXPECT_TRUE(Near(Cells(by_runtime), All(1)));
  EXPECT_TRUE(Near(Cells(by_second), All(2)));
  EXPECT_TRUE(Near(Cells(by_variable.Snapshot()), All(3)));
  EXPECT_TRUE(Near(Cells(over_input.Snapshot()), All(4)));
  EXPECT_TRUE(Near(Cells(over_formula.Snapshot()), All(6)));
  EXPECT_TRUE(Near(Cells(once), All(0)));
  EXPECT_TRUE(is_lost(by_none));

  ASSERT_OK(second->Close().Get(kPatience));
  EXPECT_TRUE(is_lost(by_second));
  EXPECT_TRUE(Near(Cells(by_runtime), All(1)));
}

TEST_P(OwnershipTest, ARequestThatWasAcceptedStillReadsAClosedTenantsValue) {
  const auto leaving = runtime()->CreateTenant({});
  const Barrier barrier;
  const Matrix held = leaving->Materialize(Fill(kSide, kSide, 2));
  ASSERT_OK(runtime()->Ready(held).Get(kPatience));
  Future<HostMatrix> accepted = runtime()->Submit(Max(held + barrier.zero()));
  ASSERT_OK(leaving->Close().Get(kPatience));
  EXPECT_TRUE(Fails(runtime()->Ready(held).Get(kPatience), StatusCode::kCancelled, "was closed"));
  barrier.Open();
  EXPECT_EQ(accepted.Get(kPatience).value().at(0, 0), 2);
  EXPECT_LT(runtime()->stats().device_bytes, kBytes);
}

// Leaves a secret in blocks of every size that the tests below ask for.
void LeaveSecrets(const TestRuntime& runtime) {
  const auto tenant = runtime->CreateTenant({});
  std::vector<Matrix> held;
  for (const int64_t cells : {int64_t{32}, int64_t{64}, int64_t{96}, kSide * kSide}) {
    for (int i = 0; i < 6; ++i) held.push_back(tenant->Materialize(Fill(cells, 1, -1.1 - i)));
  }
  for (const Matrix& x : held) EXPECT_OK(runtime->Ready(x).Get(kPatience));
  EXPECT_OK(tenant->Close().Get(kPatience));
}

TEST_P(OwnershipTest, TasksAndLeasesFindZerosWhereATenantsCellsWere) {
  const Shape square = {kSide, kSide};
  const auto expect_zeros = [](CUstream_st* stream, const View& view) {
    EXPECT_THAT(CellsOf(ReadCells(stream, view)), testing::Each(0));
  };
  LeaveSecrets(runtime());
  const Task spy({.blocking = true, .scratch_bytes = kBytes}, [&](const TaskContext& context) {
    expect_zeros(context.stream, {square, context.scratch});
    return absl::OkStatus();
  });
  EXPECT_TRUE(Near(Cells(spy.Apply({}, square)), All(0)));

  LeaveSecrets(runtime());
  const DeviceLease lease =
      runtime()->Acquire({}, {}, {.scratch_bytes = kBytes}).Get(kPatience).value();
  expect_zeros(lease.stream(), {square, lease.scratch()});
}

TEST_P(OwnershipTest, AReplayedTaskFindsNothingOfAnotherTenants) {
  const auto secretive = runtime()->CreateTenant({});
  const auto curious = runtime()->CreateTenant({});
  const Task idle({.pure = true, .capturable = true},
                  [](const TaskContext&) { return absl::OkStatus(); });
  for (int turn = 0; turn < 6; ++turn) {
    EXPECT_OK(secretive->Submit(Uniformly(4, 4, 7) * 3).Get(kPatience));
    EXPECT_THAT(CellsOf(curious->Submit(idle.Apply({Uniformly(4, 4, 0)}, {4, 4})).Get().value()),
                testing::Each(0));
  }
  EXPECT_GT(runtime()->stats().routines, 6);
}

TEST_P(OwnershipTest, TheGapsInASparseResultAreZero) {
  LeaveSecrets(runtime());
  const HostMatrix sparse = Get(ToSparse(MatrixFrom({{0, 5}, {0, 0}}))).value();
  const absl::Span bytes(static_cast<const uint8_t*>(sparse.cells().get()), sparse.shape().bytes());
  // Two offsets and a column are 1, and 5.0 has two bytes that are not 0.
  EXPECT_EQ(std::ssize(bytes) - std::ranges::count(bytes, 0), 5);
  EXPECT_GT(bytes.size(), 3 * 4 + 4 + 8);
}

}  // namespace
}  // namespace weir::squares
