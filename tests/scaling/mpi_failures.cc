// One rank, the last, meets a fault, and every rank must get an error. Run under mpirun, with two
// ranks or more.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "absl/time/clock.h"
#include "tests/scaling/faulty_mpi.h"
#include "tests/scaling/ranks_test.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

class MpiFailureTest : public RanksTest {
 protected:
  ~MpiFailureTest() override { SetMpiFault(MpiFault::kNone); }

  void Join(const GroupOptions& options = {}) {
    group_ = Group::Create(*runtime_, MPI_COMM_WORLD, options).value();
    EXPECT_THAT(runtime_.Cells(group_->AllReduce(Fill(1, 1, 1))), ElementsAre(size_));
    WaitForAllRanks();
  }
  void InjectOnLast(MpiFault fault) const {
    if (is_last_) SetMpiFault(fault);
  }
  absl::Status Outcome(const Matrix& matrix) const {
    return runtime_->Submit(matrix).Get(kSoon).status();
  }
  absl::Status Reduce() const { return Outcome(group_->AllReduce(Fill(300, 300, 1))); }
  // A rank may have finished its part of a collective before another failed in it.
  absl::Status ThisOrNext(const Matrix& matrix) const {
    const absl::Status status = Outcome(matrix);
    return status.ok() ? Reduce() : status;
  }

  const TestRuntime runtime_{TestDevice::kCpu};
  std::unique_ptr<Group> group_;
};

TEST_F(MpiFailureTest, AnErrorReachesAllLongBeforeThePatienceAndStaysTheCause) {
  const std::pair<MpiFault, std::string> cases[] = {{MpiFault::kGatherFails, "MPI_Iallgather"},
                                                    {MpiFault::kReduceFails, "MPI_Iallreduce"},
                                                    {MpiFault::kReduceFailsLater, "MPI_Iallreduce"},
                                                    {MpiFault::kBroadcastFails, "MPI_Ibcast"}};
  for (const auto& [fault, call] : cases) {
    Join();
    InjectOnLast(fault);
    const Matrix x = Fill(300, 300, 1);
    const absl::Status first = ThisOrNext(
        fault == MpiFault::kBroadcastFails ? group_->Broadcast(x, 0) : group_->AllReduce(x));
    SetMpiFault(MpiFault::kNone);
    const std::string cause = last_ + ": " + call;
    EXPECT_TRUE(Fails(first, StatusCode::kInternal, cause));
    EXPECT_TRUE(Fails(Reduce(), StatusCode::kInternal, cause));
    EXPECT_TRUE(Fails(group_->Agree(absl::OkStatus()).Get(kSoon), StatusCode::kInternal, cause));
    group_.reset();
  }
}

TEST_F(MpiFailureTest, AnErrorWhileJoiningFailsCreateOnAll) {
  for (const MpiFault fault : {MpiFault::kReceiveFails, MpiFault::kGatherFails}) {
    InjectOnLast(fault);
    EXPECT_TRUE(
        Fails(Group::Create(*runtime_, MPI_COMM_WORLD), StatusCode::kInternal, last_ + ": MPI_I"));
  }
}

TEST_F(MpiFailureTest, OneRanksBadLimitFailsCreateOnAll) {
  EXPECT_TRUE(Fails(Group::Create(*runtime_, MPI_COMM_WORLD,
                                  {.patience = is_last_ ? absl::ZeroDuration() : kShortPatience}),
                    StatusCode::kInvalidArgument, last_ + ": patience"));
}

TEST_F(MpiFailureTest, AFailureEndsTheWaitForAnInputAndForTheQueuedCalls) {
  Join();
  InjectOnLast(MpiFault::kGatherFails);
  auto [promise, never] = Promise<Matrix>::Create();
  const Matrix x = is_last_ ? Fill(1, 1, 1) : runtime_->Defer({1, 1}, std::move(never));
  Matrix sum;
  for (int i = 0; i < 70; ++i) sum = group_->AllReduce(x);
  EXPECT_TRUE(Fails(Outcome(sum), StatusCode::kInternal, last_));
  group_.reset();
}

TEST_F(MpiFailureTest, ARankThatCannotEvenTellTheOthersIsMissed) {
  Join({.patience = kShortPatience});
  InjectOnLast(MpiFault::kAllCallsFail);
  EXPECT_TRUE(Fails(Reduce(), is_last_ ? StatusCode::kInternal : StatusCode::kUnavailable, last_));
}

TEST_F(MpiFailureTest, ARankThatIsStuckInsideMpiIsMissed) {
  Join({.patience = kShortPatience});
  InjectOnLast(MpiFault::kGatherBlocks);
  const Matrix sum = group_->AllReduce(Fill(1, 1, 1));
  if (is_last_) {
    WaitForAllRanks();
    SetMpiFault(MpiFault::kNone);
  }
  EXPECT_TRUE(Fails(Outcome(sum), StatusCode::kUnavailable, "heard nothing from " + last_));
  if (!is_last_) WaitForAllRanks();
}

// The result is too large for malloc to keep, so writing to it once it was freed would crash.
TEST_F(MpiFailureTest, AnExchangeThatStallsFailsAndKeepsItsMemoryForMpi) {
  constexpr int64_t kCells = 5 << 20;
  Join({.patience = kShortPatience});
  InjectOnLast(MpiFault::kReduceIsLost);
  EXPECT_TRUE(Fails(Outcome(group_->AllReduce(Fill(kCells, 1, 1))), StatusCode::kDeadlineExceeded,
                    "for the other ranks in MPI_Iallreduce"));
  group_.reset();
  runtime_->Shutdown();
  WaitForAllRanks();
  if (!is_last_) return WaitForAllRanks();
  EXPECT_TRUE(FinishLostReduce());
  EXPECT_EQ(*static_cast<const double*>(LastReduceResult()), size_);
  WaitForAllRanks();
}

TEST_F(MpiFailureTest, ARankThatIsStoppedIsMissedAndLearnsOfItAfterwards) {
  Join({.patience = kShortPatience});
  int stopped = getpid();
  MPI_Bcast(&stopped, 1, MPI_INT, size_ - 1, MPI_COMM_WORLD);
  if (is_last_) raise(SIGSTOP);
  EXPECT_TRUE(Fails(Reduce(), StatusCode::kUnavailable, "heard nothing from " + last_));
  if (rank_ == 0) kill(stopped, SIGCONT);
}

// The last rank resumes a little after the others, when they have been silent past the patience.
TEST_F(MpiFailureTest, SuspendingTheWholeJobFailsNothing) {
  Join({.patience = kShortPatience});
  const pid_t own = getpid();
  const pid_t waker = fork();
  if (waker == 0) {
    kill(own, SIGSTOP);
    usleep(is_last_ ? 3'300'000 : 3'000'000);
    kill(own, SIGCONT);
    _exit(0);
  }
  EXPECT_EQ(waitpid(waker, nullptr, 0), waker);
  absl::SleepFor(absl::Milliseconds(500));
  EXPECT_OK(Reduce());
}

TEST_F(MpiFailureTest, ARankThatIsOnlySlowFailsNothing) {
  Join({.patience = kShortPatience});
  const absl::Duration delay = is_last_ ? 1.5 * kShortPatience : absl::ZeroDuration();
  absl::SleepFor(delay);
  auto [promise, input] = Promise<Matrix>::Create();
  const Matrix sum = group_->AllReduce(runtime_->Defer({1, 1}, std::move(input)));
  absl::SleepFor(delay);
  promise.Set(Fill(1, 1, 2));
  EXPECT_THAT(runtime_.Cells(sum), ElementsAre(2 * size_));
}

TEST_F(MpiFailureTest, ACallTimeoutBoundsTheWaitForARankThatIsAlive) {
  Join({.call_timeout = absl::Seconds(1)});
  if (!is_last_) {
    EXPECT_TRUE(Fails(Reduce(), StatusCode::kDeadlineExceeded, "waited 1s"));
  }
  WaitForAllRanks();
}

TEST_F(MpiFailureTest, ARankWhoseRuntimeIsShutDownNeedMakeNoCall) {
  Join({.patience = kShortPatience});
  if (is_last_) {
    runtime_->Shutdown();
  } else {
    EXPECT_TRUE(Fails(Reduce(), StatusCode::kCancelled, last_ + ": the runtime was shut down"));
  }
  WaitForAllRanks();
}

TEST_F(MpiFailureTest, DestroyingAGroupFinishesItsCallsAndFreesItsCommunicator) {
  const int before = FreedCommunicators();
  for (int round = 1; round <= 20; ++round) {
    Join();
    const Matrix sum = group_->AllReduce(Fill(1, 1, round));
    group_.reset();
    EXPECT_THAT(runtime_.Cells(sum), ElementsAre(round * size_));
  }
  EXPECT_EQ(FreedCommunicators(), before + 20);
}

TEST_F(MpiFailureTest, AnErrorWhileClosingDelaysNoDestructorPastThePatience) {
  Join({.patience = kShortPatience});
  InjectOnLast(MpiFault::kBarrierFails);
  const int before = FreedCommunicators();
  const absl::Time start = absl::Now();
  group_.reset();
  EXPECT_LT(absl::Now() - start, kSoon);
  EXPECT_EQ(FreedCommunicators(), before);
}

// These leave MPI unfit for another test, so each ends its processes itself.
class RankExitTest : public MpiFailureTest {
 protected:
  void TearDown() override {
    group_.reset();
    std::cout << (HasFailure() ? "failed" : "survived") << "\n" << std::flush;
    std::_Exit(0);
  }
};

TEST_F(RankExitTest, ARankThatNeverArrivesFailsCreate) {
  if (is_last_) return absl::SleepFor(absl::Seconds(2));
  EXPECT_TRUE(Fails(Group::Create(*runtime_, MPI_COMM_WORLD, {.create_timeout = absl::Seconds(1)}),
                    StatusCode::kDeadlineExceeded, "not every rank called Group::Create"));
}

TEST_F(RankExitTest, ARankThatDiesIsMissed) {
  Join({.patience = kShortPatience});
  if (is_last_) raise(SIGKILL);
  EXPECT_TRUE(Fails(Reduce(), StatusCode::kUnavailable, "heard nothing from " + last_));
}

TEST_F(RankExitTest, ARankThatExitsWithACallInFlightTellsTheOthers) {
  Join();
  auto [promise, never] = Promise<Matrix>::Create();
  const Matrix sum = group_->AllReduce(runtime_->Defer({1, 1}, std::move(never)));
  if (is_last_) std::thread([] { std::exit(0); }).join();
  EXPECT_TRUE(Fails(Outcome(sum), StatusCode::kCancelled, last_ + ": the process is exiting"));
}

TEST_F(RankExitTest, ARankThatFinalizesMpiTellsTheOthers) {
  Join();
  if (is_last_) MPI_Finalize();
  EXPECT_TRUE(Fails(Reduce(), StatusCode::kCancelled, last_ + ": MPI_Finalize was called"));
  if (!is_last_) MPI_Finalize();
}

}  // namespace
}  // namespace weir
