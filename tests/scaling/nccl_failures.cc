// NCCL fails on one rank, the last, and waits for ever on the others. Run under mpirun, with two
// ranks or more.

#include "absl/time/clock.h"
#include "distributed/nccl_channel.h"
#include "tests/scaling/fake_nccl.h"
#include "tests/scaling/ranks_test.h"

namespace weir {
namespace {

using absl::StatusCode;

TEST(CardPlaceTest, SlicesOfOneCardAreNotDistinct) {
  const CardPlace first = {.uuid = {1}, .host = {'a'}, .bus = {0, 7, 0}};
  const auto beside_first = [&](const CardPlace& other) {
    return AreDistinctCards({first, other});
  };
  EXPECT_FALSE(beside_first({.uuid = {2}, .host = {'a'}, .bus = {0, 7, 0}}));
  EXPECT_FALSE(beside_first({.uuid = {1}, .host = {'b'}, .bus = {0, 8, 0}}));
  EXPECT_FALSE(beside_first({}));
  EXPECT_TRUE(beside_first({.uuid = {2}, .host = {'b'}, .bus = {0, 7, 0}}));
  EXPECT_TRUE(beside_first({.uuid = {2}, .host = {'a'}, .bus = {0, 8, 0}}));
}

class NcclFailureTest : public RanksTest {
 protected:
  NcclFailureTest() { fake_.Reset(); }
  // A connection that is destroyed fails the other ranks' too.
  ~NcclFailureTest() override {
    WaitForAllRanks();
    EXPECT_LT(absl::Now() - start_, kSoon);
  }

  absl::Status Open(const GroupOptions& options = {}) {
    channel_.reset();
    WaitForAllRanks();
    ranks_.emplace(Connection::Open(MPI_COMM_WORLD, options).value());
    WEIR_ASSIGN_OR_RETURN(channel_,
                          NcclChannel::Open(*ranks_, {.kind = DeviceKind::kCuda}, options));
    return channel_ != nullptr ? absl::OkStatus() : absl::UnknownError("it chose MPI");
  }

  // Afterwards only the channel can have a share in the operands.
  absl::Status Reduce() {
    const auto cell = std::make_shared<double>(1);
    operands_ = cell;
    const std::vector<Collective> calls(size_, {Collective::Kind::kAllReduce, {1, 1}});
    return channel_->Run(calls, cell.get(), {{1, 1}, cell.get()}, nullptr, cell);
  }

  const absl::Time start_ = absl::Now();
  FakeNccl& fake_ = FakeNccl::Get();
  std::weak_ptr<void> operands_;
  std::optional<Communicator> ranks_;
  std::unique_ptr<NcclChannel> channel_;
};

TEST_F(NcclFailureTest, ASetUpThatIsRefusedFailsOnAll) {
  fake_.state = ncclInProgress;
  if (is_last_) fake_.returned = ncclSystemError;
  EXPECT_TRUE(Fails(Open(), StatusCode::kInternal, last_ + ": ncclCommInitRankConfig"));
  EXPECT_TRUE(fake_.is_non_blocking);
  EXPECT_EQ(fake_.aborts, is_last_ ? 0 : 1);
}

TEST_F(NcclFailureTest, ASetUpThatFailsLaterFailsOnAll) {
  fake_.state = is_last_ ? ncclSystemError : ncclInProgress;
  EXPECT_TRUE(Fails(Open(), StatusCode::kInternal, last_ + ": NCCL"));
  EXPECT_EQ(fake_.aborts, 1);
}

TEST_F(NcclFailureTest, ASetUpThatNeverEndsTimesOut) {
  fake_.state = ncclInProgress;
  EXPECT_TRUE(Fails(Open({.create_timeout = kShortPatience}), StatusCode::kDeadlineExceeded,
                    "NCCL's set-up"));
}

TEST_F(NcclFailureTest, AFirstCollectiveThatFailsAtAnyStageFailsOnAll) {
  for (const bool at_once : {true, false}) {
    for (const bool are_others_connecting : {true, false}) {
      fake_.Reset();
      EXPECT_OK(Open());
      WaitForAllRanks();
      fake_.is_kernel_running = !are_others_connecting;
      if (are_others_connecting) fake_.state = ncclInProgress;
      if (is_last_) (at_once ? fake_.returned : fake_.state) = ncclSystemError;
      EXPECT_TRUE(
          Fails(Reduce(), StatusCode::kInternal, last_ + (at_once ? ": ncclGroupEnd" : ": NCCL")));
      channel_.reset();
      EXPECT_EQ(fake_.aborts, 1);
    }
  }
}

TEST_F(NcclFailureTest, NoRankTakesItsResultUntilEveryKernelHasEnded) {
  EXPECT_OK(Open({.patience = kShortPatience}));
  EXPECT_OK(Reduce());
  EXPECT_TRUE(operands_.expired());
  fake_.is_kernel_running = is_last_;
  EXPECT_TRUE(Fails(Reduce(), StatusCode::kDeadlineExceeded, "waited 2s"));
}

TEST_F(NcclFailureTest, AnAbortThatBlocksKeepsTheOperandsAndTheCardAndHoldsUpNobody) {
  EXPECT_OK(Open({.patience = kShortPatience}));
  WaitForAllRanks();
  fake_.does_abort_block = true;
  fake_.state = is_last_ ? ncclRemoteError : ncclInProgress;
  EXPECT_TRUE(Fails(Reduce(), StatusCode::kInternal, last_));
  fake_.state = ncclSuccess;
  EXPECT_TRUE(Fails(Open(), StatusCode::kUnknown, "it chose MPI"));
  EXPECT_FALSE(operands_.expired());
  fake_.does_abort_block = false;
  NcclChannel::AwaitAllIdle();
  EXPECT_TRUE(operands_.expired());
  EXPECT_OK(Open());
}

}  // namespace
}  // namespace weir
