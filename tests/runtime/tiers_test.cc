// Eviction policies, write-back, pinned memory and the disk.

#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <latch>

#include "device/checked/checker.h"
#include "memory/resident.h"
#include "memory/victims.h"
#include "tests/runtime/squares.h"
#include "tests/support/tasks.h"

namespace weir::squares {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;

// Which of `usages` leaves first.
size_t Chosen(EvictionPolicy policy, const std::vector<Usage>& usages, size_t lacking = 1,
              uint64_t request = 10) {
  std::deque<Resident> residents;
  Victims victims(policy);
  for (const Usage& usage : usages) victims.Add(&residents.emplace_back(residents.size()), usage);
  return victims.Choose(lacking, request)->bytes();
}

TEST(VictimsTest, EachPolicyHasItsOwnOrder) {
  std::vector<Usage> usages = {{.bytes = 100, .last_use = 1, .uses = 5, .next_step = 1},
                               {.bytes = 900, .last_use = 2, .uses = 1, .next_step = 2},
                               {.bytes = 500, .last_use = 3, .uses = 4, .next_step = 3},
                               {.bytes = 200, .last_use = 4, .uses = 3, .next_step = 9}};
  EXPECT_EQ(Chosen(EvictionPolicy::kLeastRecentlyUsed, usages), 0);
  EXPECT_EQ(Chosen(EvictionPolicy::kLeastFrequentlyUsed, usages), 1);
  EXPECT_EQ(Chosen(EvictionPolicy::kFewestBlocks, usages, 300), 2);
  EXPECT_EQ(Chosen(EvictionPolicy::kFewestBlocks, usages, 2000), 1);
  EXPECT_EQ(Chosen(EvictionPolicy::kNextUse, usages), 3);
}

TEST(VictimsTest, TheDefaultTakesStaleThenNewThenDistantValues) {
  const Usage queued = {.last_use = 1, .next_step = 1000};
  const Usage soon = {.last_use = 2, .last_request = 9, .period = 2};
  const Usage distant = {.last_use = 3, .last_request = 9, .period = 8};
  const Usage once = {.last_use = 4, .last_request = 10};
  const Usage stale = {.last_use = 5, .last_request = 2, .period = 1};
  EXPECT_EQ(Chosen(EvictionPolicy::kNextUse, {queued, soon, distant, once, stale}), 4);
  EXPECT_EQ(Chosen(EvictionPolicy::kNextUse, {queued, soon, distant, once}), 3);
  EXPECT_EQ(Chosen(EvictionPolicy::kNextUse, {queued, soon, distant}), 2);
  EXPECT_EQ(Chosen(EvictionPolicy::kNextUse, {queued, soon}), 1);
}

// Room for this many squares, and for the small values that go with them.
constexpr size_t RoomFor(int squares) { return squares * kBytes + kBytes / 2; }

std::vector<Matrix> Inputs(int count) {
  std::vector<Matrix> inputs(count);
  for (int i = 0; i < count; ++i) inputs[i] = Square(i);
  return inputs;
}

// How many squares `work` uploads.
template <typename Work>
size_t Uploads(const TestRuntime& runtime, Work work) {
  const size_t before = runtime->stats().uploaded_bytes;
  work();
  return (runtime->stats().uploaded_bytes - before) / kBytes;
}

class TiersTest : public RuntimeTest {
 protected:
  TiersTest() { fs::create_directories(folder_); }
  ~TiersTest() override { fs::remove_all(folder_); }

  // A way in to the file that has no name.
  fs::path SpillFilePath() const {
    for (const auto& descriptor : fs::directory_iterator("/proc/self/fd")) {
      std::error_code closed;
      if (fs::read_symlink(descriptor, closed).parent_path() == fs::canonical(folder_))
        return descriptor.path();
    }
    return {};
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / ("spill" + std::to_string(getpid()));
};
WEIR_ON_EVERY_DEVICE(TiersTest);

TEST_P(TiersTest, ARepeatedScanInOneRequestLoadsOnlyWhatDoesNotFit) {
  const TestRuntime runtime(GetParam(), {.device_memory = RoomFor(8), .reuse = false});
  const std::vector<Matrix> inputs = Inputs(12);
  const auto pass = [&] {
    Matrix total = Fill(1, 1, 0);
    for (const Matrix& x : inputs) total = total + Max(x);
    EXPECT_EQ(runtime.Scalar(total), 66);
  };
  pass();
  for (int i = 0; i < 3; ++i) EXPECT_EQ(Uploads(runtime, pass), 4);
}

TEST_P(TiersTest, ARepeatedScanAcrossRequestsBeatsLru) {
  for (EvictionPolicy policy : {EvictionPolicy::kNextUse, EvictionPolicy::kLeastRecentlyUsed}) {
    const TestRuntime runtime(GetParam(),
                              {.device_memory = RoomFor(8), .eviction = policy, .reuse = false});
    const std::vector<Matrix> inputs = Inputs(12);
    const auto passes = [&] {
      for (int i = 0; i < 48; ++i) EXPECT_EQ(runtime.Scalar(Max(inputs[i % 12])), i % 12);
    };
    passes();
    const size_t uploads = Uploads(runtime, passes);
    EXPECT_TRUE(policy == EvictionPolicy::kNextUse ? uploads <= 20 : uploads == 48) << uploads;
  }
}

TEST_P(TiersTest, NewValuesDoNotPushOutOnesThatRecurButStaleOnesGiveWay) {
  const TestRuntime runtime(GetParam(), {.device_memory = RoomFor(4), .reuse = false});
  const auto read = [&](const std::vector<Matrix>& inputs) {
    return Uploads(runtime, [&] {
      for (const Matrix& x : inputs) EXPECT_OK(runtime.Get(Max(x)));
    });
  };
  const std::vector<Matrix> hot = Inputs(3);
  std::vector<std::vector<Matrix>> scans;
  for (int round = 0; round < 5; ++round) {
    const size_t uploads = read(hot);
    EXPECT_TRUE(round < 2 || uploads == 0) << round;
    read(scans.emplace_back(Inputs(5)));
  }
  const std::vector<Matrix> next = Inputs(4);
  for (int round = 0; round < 10; ++round) read(next);
  EXPECT_EQ(read(next), 0);
}

TEST_P(TiersTest, TheOldestBlockStaysIfTheWaitingStepReadsIt) {
  for (int policy = 0; policy < 4; ++policy) {
    const TestRuntime runtime(
        GetParam(), {.device_memory = RoomFor(3), .eviction = static_cast<EvictionPolicy>(policy)});
    const std::vector<Matrix> inputs = Inputs(3);
    for (const Matrix& x : inputs) EXPECT_OK(runtime.Get(Max(x)));
    EXPECT_EQ(
        Uploads(runtime, [&] { EXPECT_TRUE(Near(runtime.Cells(inputs[0] + Square(5)), All(5))); }),
        1);
  }
}

TEST_P(TiersTest, AGraphIsOrderedSoThatFewValuesWait) {
  const TestRuntime runtime(GetParam(),
                            {.device_memory = RoomFor(5), .reuse = false, .fusion = false});
  const Matrix x = Square(1);
  Matrix total = x;
  for (int i = 0; i < 20; ++i)
    total = Transpose(MatMul(Fill(kSide, 1, i), Fill(1, kSide, 1))) + total;
  const std::string plan = runtime->Explain(total);
  EXPECT_LT(plan.find("Add"), plan.find("step 12:")) << plan;
  EXPECT_TRUE(Near(runtime.Cells(total), All(191)));
}

TEST_P(TiersTest, UnderPressureValuesAreCopiedOutBeforeTheirRoomIsNeeded) {
  const TestRuntime runtime(GetParam(), {.device_memory = 16 * kBytes});
  std::vector<Matrix> held(17);
  for (int i = 0; i < 16; ++i) held[i] = Held(runtime, i);
  EXPECT_EQ(runtime->stats().host_bytes, 0);
  held[16] = Held(runtime, 16);
  EXPECT_TRUE(Eventually([&] { return runtime->stats().spilled_bytes == 5 * kBytes; }));
  EXPECT_EQ(runtime->stats().evictions, 1);
  EXPECT_EQ(Uploads(runtime, [&] { EXPECT_TRUE(Near(runtime.Cells(held[1]), All(1))); }), 0);
}

TEST(CheckedTiersTest, AValueOnItsWayOutIsUsedWithoutWaitingForTheCopy) {
  const TestRuntime runtime(TestDevice::kChecked, {.device_memory = 16 * kBytes});
  std::vector<Matrix> held(19);
  for (int i = 0; i < 17; ++i) held[i] = Held(runtime, i);
  ASSERT_TRUE(Eventually([&] { return runtime->stats().spilled_bytes == 5 * kBytes; }));
  runtime.checker().Stall("evict");
  for (int i = 17; i < 20; ++i) held.push_back(Held(runtime, i));
  runtime.checker().AwaitStalled("evict");
  EXPECT_TRUE(Near(runtime.Cells(held[5]), All(5)));
  runtime.checker().Resume("evict");
}

TEST_P(TiersTest, APinnedMatrixIsAnInputLikeAnyOther) {
  Matrix x = FromHost(*runtime()->MakePinned({300, 500, DType::kFloat}, [](const View& view) {
    std::fill_n(view.as<float>(), view.cells(), 2.0F);
  }));
  Future<HostMatrix> sum = runtime()->Submit(Sum(x));
  x = {};
  EXPECT_EQ(sum.Get(kPatience)->at(0, 0), 300000);
  const auto never = [](const View&) { ADD_FAILURE(); };
  EXPECT_TRUE(
      Fails(runtime()->MakePinned({-1, 1}, never), StatusCode::kInvalidArgument, "negative"));
  EXPECT_TRUE(Fails(runtime()->MakePinned({1 << 22, 1 << 22}, never),
                    StatusCode::kResourceExhausted, "larger"));
}

TEST_P(TiersTest, AnInputThatKeepsComingBackGetsAPinnedCopyUntilTheRoomIsNeeded) {
  constexpr size_t kMiB = 1 << 20;
  const TestRuntime runtime(
      GetParam(), {.device_memory = 3 * kMiB / 2, .host_memory = 4 * kMiB, .reuse = false});
  const std::vector<Matrix> inputs = {Uniformly(256, 512, 0), Uniformly(256, 512, 1)};
  for (int i = 0; i < 10; ++i) {
    EXPECT_EQ(runtime.Scalar(Max(inputs[i % 2])), i % 2);
    EXPECT_EQ(runtime->stats().host_bytes, std::clamp(i - 3, 0, 2) * kMiB);
  }
  std::vector<Matrix> held(5);
  for (int i = 0; i < 5; ++i) {
    held[i] = runtime->Materialize(Fill(256, 512, i));
    EXPECT_OK(runtime->Ready(held[i]).Get(kPatience));
  }
  held.pop_back();
  EXPECT_EQ(runtime.Scalar(Max(inputs[1])), 1);
}

TEST_P(TiersTest, FragmentationFailsNoStepThatFits) {
  // A GPU gets the sizes at which its pool is known to fragment.
  const int64_t mib = GetParam() == TestDevice::kCuda ? 1 << 20 : 1 << 12;
  const TestRuntime runtime(GetParam(),
                            {.device_memory = 1024UL * mib, .host_memory = 0, .reuse = false});
  const auto take = [&](int64_t mibs) {
    Matrix held = runtime->Materialize(Fill(mibs * mib / 8, 1, 1));
    EXPECT_OK(runtime->Ready(held).Get(kPatience));
    return held;
  };
  take(700);
  std::vector<Matrix> kept(20);
  for (Matrix& matrix : kept) matrix = take(1);
  take(800);
  kept.assign(256, {});
  for (Matrix& matrix : kept) matrix = take(4);
  for (size_t i = 0; i < kept.size(); i += 2) kept[i] = {};
  EXPECT_EQ(runtime.Scalar(Sum(take(256))), 32 * mib);
}

TEST_P(TiersTest, ShuttingDownInTheMiddleOfHeavyEvictionCompletesEveryFuture) {
  const TestRuntime runtime(
      GetParam(),
      {.device_memory = 8 * kBytes, .host_memory = 8 * kBytes, .spill_folder = folder_});
  std::latch midway(16);
  std::vector<std::jthread> clients(16);
  for (int client = 0; client < 16; ++client) {
    clients[client] = std::jthread([&, client] {
      const std::vector<Matrix> mine =
          runtime->Materialize({Square(client) + 1, Square(client) + 2});
      for (int turn = 0;; ++turn) {
        if (turn == 3) midway.count_down();
        const absl::StatusOr<HostMatrix> sum = runtime.Get(mine[0] + mine[1] * turn);
        if (turn >= 3 && absl::IsCancelled(sum.status())) return;
        EXPECT_OK(sum);
        EXPECT_TRUE(!sum.ok() || Near(CellsOf(*sum), All(client + 1 + (client + 2) * turn)));
      }
    });
  }
  midway.wait();
  runtime->Shutdown();
}

TEST_P(TiersTest, ValuesPastTheHostBudgetGoToAnUnnamedPrivateFile) {
  {
    const TestRuntime runtime(
        GetParam(),
        {.device_memory = 2 * kBytes, .host_memory = 2 * kBytes, .spill_folder = folder_});
    std::vector<Matrix> held(10);
    for (int i = 0; i < 10; ++i) held[i] = Held(runtime, i);
    EXPECT_EQ(runtime->stats().host_bytes, 2 * kBytes);
    EXPECT_EQ(runtime->stats().disk_bytes, 6 * kBytes);
    // With no name in the folder, not even a kill can leave the file behind.
    EXPECT_TRUE(fs::is_empty(folder_));
    EXPECT_EQ(fs::status(SpillFilePath()).permissions(),
              fs::perms::owner_read | fs::perms::owner_write);
    for (int i = 0; i < 10; ++i) EXPECT_TRUE(Near(runtime.Cells(held[i]), All(i)));
  }
  EXPECT_EQ(SpillFilePath(), fs::path());
  EXPECT_TRUE(Fails(Runtime::Create({.spill_folder = folder_ / "absent"}), StatusCode::kNotFound,
                    "absent"));
}

TEST_P(TiersTest, WithEveryTierFullTheNewcomerFailsAndHeldValuesSurvive) {
  const TestRuntime runtime(GetParam(), {.device_memory = kBytes,
                                         .host_memory = kBytes,
                                         .spill_folder = folder_,
                                         .disk_memory = kBytes});
  std::vector<Matrix> held = {Held(runtime, 0), Held(runtime, 1), Held(runtime, 2)};
  EXPECT_TRUE(Fails(runtime.Get(Fill(kSide, kSide, 3)), StatusCode::kResourceExhausted,
                    "so is the disk tier"));
  EXPECT_TRUE(Near(runtime.Cells(held[2]), All(2)));
  held.pop_back();
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(Near(runtime.Cells(held[i % 2]), All(i % 2)));
}

TEST_P(TiersTest, ADamagedSpillFileGivesAnErrorAndNeverWrongCells) {
  const TestRuntime runtime(GetParam(),
                            {.device_memory = kBytes, .host_memory = 0, .spill_folder = folder_});
  const std::vector<Matrix> held = {Held(runtime, 0), Held(runtime, 1), Held(runtime, 2)};
  std::fstream(SpillFilePath(), std::ios::in | std::ios::out).seekp(100) << "x";
  EXPECT_TRUE(Fails(runtime.Get(held[0]), StatusCode::kDataLoss, "damaged"));
  EXPECT_TRUE(Fails(runtime->Pin({held[0]}).Get(kPatience), StatusCode::kDataLoss, "damaged"));
  EXPECT_OK(runtime->Pin({held[1]}).Get(kPatience));
  EXPECT_TRUE(Near(runtime.Cells(held[1]), All(1)));
  fs::resize_file(SpillFilePath(), 2 * kBytes + 10);
  EXPECT_TRUE(Fails(runtime.Get(held[2]), StatusCode::kDataLoss, "cut short"));
}

TEST_P(TiersTest, ADiskThatRefusesAWriteLosesNothing) {
  const TestRuntime runtime(GetParam(),
                            {.device_memory = kBytes, .host_memory = 0, .spill_folder = folder_});
  const Matrix sevens = Held(runtime, 7);
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight = {kBytes / 2, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const absl::Status refused = runtime.Get(Fill(kSide, kSide, 9)).status();
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(refused.message(), testing::HasSubstr("writing the spill file"));
  EXPECT_TRUE(Near(runtime.Cells(Fill(kSide, kSide, 9)), All(9)));
  EXPECT_TRUE(Near(runtime.Cells(sevens), All(7)));
}

}  // namespace
}  // namespace weir::squares
