// Leases, variables, and the calls that move memory by hand.

#include <cuda_runtime_api.h>

#include "tests/runtime/squares.h"
#include "tests/support/tasks.h"

namespace weir::squares {
namespace {

using absl::StatusCode;

class LeaseTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(LeaseTest);

std::vector<double> Leased(const DeviceLease& lease, const View& view) {
  return CellsOf(ReadCells(lease.stream(), view));
}

// Sets every byte, in place if it can, and says whether it took a new block.
bool Write(const TestRuntime& runtime, const Variable& variable, uint8_t byte) {
  DeviceLease lease =
      runtime->AcquireDeviceModify(variable, {.in_place = true}).Get(kPatience).value();
  const bool allocated = lease.modifies()[0].allocated;
  SetBytes(lease.stream(), lease.modifies()[0], byte);
  EXPECT_OK(std::move(lease).Commit().Get(kPatience));
  return allocated;
}

TEST_P(LeaseTest, ReadersShareAndSayWhetherTheyCopied) {
  const Matrix x = Square(3);
  const DeviceLease first = runtime()->AcquireDeviceRead(x).Get(kPatience).value();
  const DeviceLease second = runtime()->Acquire({x, x + 1}, {}).Get(kPatience).value();
  EXPECT_TRUE(first.reads()[0].copied && first.reads()[0].allocated);
  EXPECT_FALSE(second.reads()[0].copied || second.reads()[0].allocated);
  EXPECT_EQ(first.reads()[0].data, second.reads()[0].data);
  EXPECT_TRUE(Near(Leased(first, first.reads()[0]), All(3)));
  EXPECT_TRUE(Near(Leased(second, second.reads()[1]), All(4)));
  EXPECT_EQ(first.stream() == second.stream(), GetParam() != TestDevice::kCuda);
  EXPECT_FALSE(runtime()->AcquireHostRead(x).Get(kPatience)->copied);
  const HostLease computed = runtime()->AcquireHostRead(x + 1).Get(kPatience).value();
  EXPECT_TRUE(computed.copied && Near(CellsOf(computed.cells), All(4)));
}

TEST_P(LeaseTest, OperandsAndScratchAreGrantedAllAtOnceOrNotAtAll) {
  const TestRuntime runtime(GetParam(), {.device_memory = 2 * kBytes});
  const std::vector<Matrix> two = {Square(1), Square(2)};
  EXPECT_TRUE(Fails(runtime->Acquire(two, {}, {.label = "Mine", .scratch_bytes = 1}).Get(kPatience),
                    StatusCode::kResourceExhausted, "Mine: needs 65792 bytes"));
  EXPECT_EQ(runtime->stats().uploaded_bytes, 0);
  const auto use = [](const DeviceLease& lease) {
    SetBytes(lease.stream(), {{kSide, kSide}, lease.scratch()}, 1);
  };
  EXPECT_OK(runtime->Acquire({}, {}, {.label = "Mine", .scratch_bytes = kBytes})
                .Then(use)
                .Get(kPatience));
  EXPECT_OK(runtime->Acquire(two, {}).Get(kPatience));
  EXPECT_EQ(runtime.Steps("Mine"), 1);
  const Variable twice(two[0]);
  EXPECT_TRUE(
      Fails(runtime->Acquire({}, {twice, twice}).Get(), StatusCode::kInvalidArgument, "twice"));
  EXPECT_TRUE(
      Fails(runtime->AcquireDeviceRead({}).Get(), StatusCode::kInvalidArgument, "never assigned"));
}

TEST_P(LeaseTest, AStepThatNeedsLeasedBytesFailsAndDoesNotHang) {
  const TestRuntime runtime(GetParam(),
                            {.device_memory = 2 * kBytes, .memory_wait = absl::Milliseconds(100)});
  DeviceLease lease = runtime->AcquireDeviceRead(Square(1)).Get(kPatience).value();
  const Matrix needy = Transpose(Square(2));
  EXPECT_TRUE(Fails(runtime.Get(needy), StatusCode::kResourceExhausted, "leases"));
  EXPECT_OK(std::move(lease).Commit().Get(kPatience));
  EXPECT_TRUE(Near(runtime.Cells(needy), All(2)));
}

TEST_P(LeaseTest, AWriteIsInPlaceOnlyIfNoSnapshotCanSeeIt) {
  const Variable variable(Square(1));
  EXPECT_TRUE(Write(runtime(), variable, 0x40));  // An input's cells are the user's.
  EXPECT_EQ(Scalar(Max(variable.Snapshot())), OfBytes(0x40));
  EXPECT_FALSE(Write(runtime(), variable, 0x41));
  EXPECT_EQ(Scalar(Max(variable.Snapshot())), OfBytes(0x41));

  const Matrix built_on_old = variable.Snapshot() * 1;
  EXPECT_TRUE(Write(runtime(), variable, 0x42));
  const Matrix held_again = runtime()->Materialize(variable.Snapshot());
  EXPECT_TRUE(Write(runtime(), variable, 0x43));
  EXPECT_TRUE(Near(Cells(built_on_old), All(OfBytes(0x41))));
  EXPECT_TRUE(Near(Cells(held_again), All(OfBytes(0x42))));
  EXPECT_TRUE(Near(Cells(variable.Snapshot()), All(OfBytes(0x43))));
}

TEST_P(LeaseTest, AWriteInPlaceNeedsRoomForOneAndLeavesNoStaleCopy) {
  const TestRuntime runtime(GetParam(), {.device_memory = kBytes, .reuse = false});
  const Variable variable(Held(runtime, 1));
  EXPECT_OK(runtime->Evict(variable.Snapshot()).Get(kPatience));
  Write(runtime, variable, 0x40);
  EXPECT_OK(runtime->Evict(variable.Snapshot()).Get(kPatience));
  EXPECT_TRUE(Near(runtime.Cells(variable.Snapshot()), All(OfBytes(0x40))));
  // This one is refused before it touches anything.
  EXPECT_FALSE(runtime->AcquireDeviceModify(variable, {.scratch_bytes = 1, .in_place = true})
                   .Get(kPatience)
                   .ok());
  EXPECT_TRUE(Near(runtime.Cells(variable.Snapshot()), All(OfBytes(0x40))));
}

TEST_P(LeaseTest, AReadOperandNeverSharesItsBlockWithAWrittenOne) {
  const TestRuntime runtime(GetParam(), {.reuse = false});
  const Matrix formula = Square(1) + 1;
  const Variable variable(runtime->Materialize(formula));
  EXPECT_OK(runtime->Ready(variable.Snapshot()).Get(kPatience));
  const DeviceLease lease =
      runtime->Acquire({formula}, {variable}, {.in_place = true}).Get(kPatience).value();
  SetBytes(lease.stream(), lease.modifies()[0], 0);
  EXPECT_TRUE(Near(Leased(lease, lease.reads()[0]), All(2)));
}

TEST_P(LeaseTest, AWriteThatWaitsForOtherWorkLeavesSnapshotsAlone) {
  const Variable variable(Square(1));
  Write(runtime(), variable, 0x40);
  Runtime& shared = *runtime();
  const Task reader({.blocking = true}, [&](const TaskContext&) {
    const absl::Status read =
        shared.Submit(Max(variable.Snapshot())).Get(absl::Seconds(20)).status();
    return read.ok() ? absl::NotFoundError("read it") : read;
  });
  EXPECT_TRUE(Fails(shared.Acquire({reader.Apply({}, {1, 1})}, {variable}).Get(kPatience),
                    StatusCode::kNotFound, "read it"));
}

TEST_P(LeaseTest, AWriteInPlaceRisksItsVersionOnlyOnceItHasBeenShownTheCells) {
  Variable variable(Square(1));
  Write(runtime(), variable, 0x40);
  const auto acquire = [&] {
    return runtime()->AcquireDeviceModify(variable, {.in_place = true}).Get(kPatience);
  };
  {
    const DeviceLease untouched = acquire().value();
    EXPECT_TRUE(Fails(Get(variable.Snapshot()), StatusCode::kFailedPrecondition, "in place"));
  }
  {
    const DeviceLease lease = acquire().value();
    EXPECT_FALSE(lease.modifies()[0].allocated);
    EXPECT_TRUE(Near(Leased(lease, lease.modifies()[0]), All(OfBytes(0x40))));
    SetBytes(lease.stream(), {{1, kSide}, lease.modifies()[0].data}, 0);
  }
  EXPECT_TRUE(Fails(acquire(), StatusCode::kAborted, "without Commit"));
  EXPECT_TRUE(Fails(Get(variable.Snapshot()), StatusCode::kAborted, "without Commit"));
  EXPECT_OK(variable.Assign(Square(2)).Get(kPatience));
  EXPECT_TRUE(Near(Cells(variable.Snapshot()), All(2)));
}

TEST_P(LeaseTest, WritersTakeTurnsWhicheverWayTheyNameTheirVariables) {
  const Variable a(Uniformly(1, 1, OfBytes(0)));
  const Variable b(Uniformly(1, 1, OfBytes(0)));
  // Each adds 1 to the byte that it finds.
  const auto increment = [](DeviceLease lease) {
    for (const LeasedMatrix& cell : lease.modifies()) {
      SetBytes(lease.stream(), cell, std::bit_cast<uint64_t>(Leased(lease, cell)[0]) + 1);
    }
    return std::move(lease).Commit();
  };
  Runtime& shared = *runtime();
  std::vector<std::jthread> writers(4);
  for (size_t i = 0; i < writers.size(); ++i) {
    writers[i] = std::jthread([&, i] {
      std::vector<Future<void>> done(16);
      for (Future<void>& one : done)
        one = shared.Acquire({}, {i % 2 == 0 ? a : b, i % 2 == 0 ? b : a}).Then(increment);
      EXPECT_OK(WhenAll(std::move(done)).Get(kPatience));
    });
  }
  writers.clear();
  EXPECT_EQ(Scalar(a.Snapshot()), OfBytes(64));
  EXPECT_EQ(Scalar(b.Snapshot()), OfBytes(64));
}

TEST_P(LeaseTest, PinnedMatricesStayAndOthersCanBeEvictedByHand) {
  const TestRuntime runtime(GetParam(), {.device_memory = 4 * kBytes});
  const auto where = [&](const Matrix& matrix) {
    const Location at = runtime->Locate(matrix).Get(kPatience).value();
    return std::string(at.on_device ? "device " : "") + (at.on_host ? "host " : "") +
           (at.in_use ? "busy" : "");
  };
  const Matrix weights = Square(1);
  EXPECT_EQ(where(weights), "host ");
  EXPECT_EQ(where(weights + 1), "");
  DeviceLease pin = runtime->Pin({weights}).Get(kPatience).value();
  const std::vector<Matrix> held = {Held(runtime, 2), Held(runtime, 3)};
  EXPECT_EQ(where(weights), "device host busy");
  EXPECT_EQ(where(held[0]), "device ");
  EXPECT_TRUE(
      Fails(runtime->Evict(weights).Get(kPatience), StatusCode::kFailedPrecondition, "leased"));
  EXPECT_OK(runtime->Evict(held[1]).Get(kPatience));
  EXPECT_EQ(where(held[1]), "host ");
  EXPECT_EQ(runtime->Evict(SIZE_MAX).Get(kPatience).value_or(0), kBytes);
  EXPECT_EQ(where(weights), "device host busy");
  EXPECT_OK(std::move(pin).Commit().Get(kPatience));
  EXPECT_EQ(runtime->Evict(1).Get(kPatience).value_or(0), kBytes);
  EXPECT_TRUE(Near(runtime.Cells(held[0] + held[1]), All(5)));
}

TEST_P(LeaseTest, TrimGivesMemoryBackToTheDriver) {
  constexpr int64_t kCells = 1 << 22;
  const TestRuntime runtime(GetParam(), {.reuse = false});
  std::vector<Matrix> held = runtime->Materialize({Fill(kCells, 1, 1), Fill(kCells, 1, 2)});
  EXPECT_OK(runtime->Ready(held[1]).Get(kPatience));
  held.pop_back();
  EXPECT_EQ(runtime->Trim(1).value_or(0), kCells * 8);
  EXPECT_EQ(runtime->stats().spilled_bytes, 0);
  EXPECT_EQ(runtime->Trim(SIZE_MAX).value_or(0), kCells * 8);
  const RuntimeStats stats = runtime->stats();
  EXPECT_EQ(stats.device_bytes + stats.spare_bytes + stats.slack_bytes, 0);
  EXPECT_EQ(runtime.Scalar(Sum(held[0])), kCells);
}

TEST_P(LeaseTest, AdoptedMemoryIsReadInPlaceAndReleasedAfterItsLastUse) {
  if (GetParam() == TestDevice::kChecked) GTEST_SKIP() << "it knows only its own memory";
  const TestRuntime runtime(GetParam(), {.device_memory = kBytes / 2});
  std::vector<double> cells(kSide * kSide);
  View memory = {{kSide, kSide}, cells.data()};
  cudaStream_t stream = nullptr;
  if (GetParam() == TestDevice::kCuda) {
    ASSERT_EQ(cudaMalloc(&memory.data, kBytes), cudaSuccess);
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    cudaLaunchHostFunc(
        stream, [](void*) { std::this_thread::sleep_for(std::chrono::seconds(1)); }, nullptr);
  }
  SetBytes(stream, memory, 0x40);
  std::atomic<int> releases = 0;
  Matrix adopted = runtime->Adopt(memory, [&] { ++releases; }, stream);
  EXPECT_EQ(runtime->AcquireDeviceRead(adopted).Get(kPatience)->reads()[0].data, memory.data);
  Future<HostMatrix> least = runtime->Submit(Min(adopted));
  EXPECT_EQ(releases, 0);
  adopted = {};
  EXPECT_EQ(least.Get(kPatience).value().at(0, 0), OfBytes(0x40));
  EXPECT_TRUE(Eventually([&] { return releases == 1; }));
  memory.data = memory.as<double>() + 1;
  EXPECT_TRUE(Fails(runtime->Adopt(memory, [&] { ++releases; }).status(),
                    StatusCode::kInvalidArgument, "16"));
  EXPECT_TRUE(Eventually([&] { return releases == 2; }));
}

TEST_P(LeaseTest, ShutdownFailsLateCommitsAndTheWritersBehindThem) {
  const Variable variable(Square(1));
  DeviceLease survivor;
  Future<DeviceLease> next;
  {
    const TestRuntime runtime(GetParam());
    survivor = runtime->AcquireDeviceModify(variable).Get(kPatience).value();
    next = runtime->AcquireDeviceModify(variable);
  }
  EXPECT_TRUE(
      Fails(std::move(survivor).Commit().Get(kPatience), StatusCode::kCancelled, "shut down"));
  EXPECT_TRUE(Fails(next.Get(kPatience), StatusCode::kCancelled, "shut down"));
  EXPECT_TRUE(Near(Cells(variable.Snapshot()), All(1)));
}

}  // namespace
}  // namespace weir::squares
