// Weir beside the CUDA work of the program that embeds it.

#include <cuda_runtime_api.h>

#include <thread>

#include "absl/time/clock.h"
#include "device/checked/checker.h"
#include "tests/serving/holdups.h"
#include "tests/support/stream_holder.h"

namespace weir {
namespace {

class CheckedInteropTest : public testing::Test {
 protected:
  CheckedInteropTest() { runtime_.checker().Stall("own"); }
  void Release() const { runtime_.checker().Resume("own"); }

  const TestRuntime runtime_{TestDevice::kChecked};
  CUstream_st* const stream_ = runtime_.checker().ForeignStream("own");
};

TEST_F(CheckedInteropTest, ARequestWaitsForTheCallersStreamAndOthersDoNot) {
  const auto request = [] { return Sum(Uniformly(2, 2, 1) * 3); };
  // By now a lane would take the next one straight from its caller.
  for (int i = 0; i < 8; ++i) EXPECT_EQ(runtime_.Scalar(request()), 12);
  const Matrix same = request();
  std::vector<Future<HostMatrix>> waiting(3);
  waiting[0] = runtime_->Submit(request(), {.after_stream = stream_});
  waiting[1] = runtime_->Submit(same, {.after_stream = stream_});
  waiting[2] = runtime_->Submit(Uniformly(1, 1, 12), {.after_stream = stream_});
  EXPECT_EQ(runtime_.Scalar(same), 12);
  for (Future<HostMatrix>& future : waiting) EXPECT_FALSE(future.IsReady());
  Release();
  for (Future<HostMatrix>& future : waiting) EXPECT_EQ(future.Get(kPatience)->at(0, 0), 12);
}

TEST_F(CheckedInteropTest, ADeadlineOrAShutdownEndsTheWaitForTheCallersStream) {
  const Counted counted;
  Future<HostMatrix> late =
      runtime_->Submit(counted(Uniformly(1, 1, 0)),
                       {.deadline = absl::Now() + absl::Milliseconds(50), .after_stream = stream_});
  Future<HostMatrix> left =
      runtime_->Submit(counted(Uniformly(1, 1, 1)), {.after_stream = stream_});
  EXPECT_TRUE(Fails(late.Get(kPatience), absl::StatusCode::kDeadlineExceeded, "deadline"));
  runtime_->Shutdown();
  EXPECT_TRUE(Fails(left.Get(kPatience), absl::StatusCode::kCancelled, "shut down"));
  EXPECT_EQ(counted.calls(), 0);
}

TEST_F(CheckedInteropTest, ALostDeviceEndsTheWaitForTheCallersStream) {
  Future<HostMatrix> waiting = runtime_->Submit(Uniformly(1, 1, 1) * 2, {.after_stream = stream_});
  runtime_.checker().LoseDevice();
  EXPECT_TRUE(Fails(waiting.Get(kPatience), absl::StatusCode::kInternal, "lost"));
}

TEST_F(CheckedInteropTest, ALeaseEndsOnlyOnceTheCallersStreamHasFinished) {
  absl::StatusOr<DeviceLease> lease =
      runtime_->AcquireDeviceRead(Uniformly(1, 1, 0), {.stream = stream_}).Get(kPatience);
  ASSERT_OK(lease);
  Future<void> ended = std::move(*lease).Commit();
  absl::SleepFor(absl::Milliseconds(20));
  EXPECT_FALSE(ended.IsReady());
  Release();
  EXPECT_OK(ended.Get(kPatience));
}

class CudaInteropTest : public testing::Test {
 protected:
  void SetUp() override {
    NeedGpu();
    if (IsSkipped() || HasFailure()) return;
    runtime_.emplace(TestDevice::kCuda);
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
    cell_ = holder_.emplace(stream_, 1).cells();
  }

  void TearDown() override {
    if (!runtime_.has_value()) return;
    cudaStreamDestroy(stream_);
  }

  void Occupy() const { holder_->Occupy(); }
  void Release() const { holder_->Release(); }

  std::optional<TestRuntime> runtime_;
  cudaStream_t stream_ = nullptr;
  double* cell_ = nullptr;

 private:
  std::optional<StreamHolder> holder_;
};

TEST_F(CudaInteropTest, ARequestWaitsForTheCallersStreamOrEventAndOthersDoNot) {
  const Task read({.name = "Read"}, [&](const TaskContext& context) {
    cudaMemcpyAsync(context.outputs[0].data, cell_, sizeof(double), cudaMemcpyDefault,
                    context.stream);
    return absl::OkStatus();
  });
  const Counted other;
  ASSERT_OK(
      (*runtime_)->Submit(other(Uniformly(1, 1, 0)), {.after_stream = stream_}).Get(kPatience));
  ASSERT_OK((*runtime_)->AcquireDeviceRead(Uniformly(1, 1, 0)).Get(kPatience));
  for (const bool by_event : {false, true}) {
    Occupy();
    cudaEvent_t event = nullptr;
    ASSERT_EQ(cudaEventCreate(&event), cudaSuccess);
    ASSERT_EQ(cudaEventRecord(event, stream_), cudaSuccess);
    Future<HostMatrix> waiting = (*runtime_)->Submit(
        read.Apply({}, {1, 1}),
        by_event ? SubmitOptions{.after_event = event} : SubmitOptions{.after_stream = stream_});
    ASSERT_EQ(cudaEventDestroy(event), cudaSuccess);
    // Neither a request for the same value nor a lease is held up, however many wait.
    const Matrix same = other(Uniformly(1, 1, 1));
    std::vector<Future<HostMatrix>> many(20);
    for (auto& future : many) future = (*runtime_)->Submit(same, {.after_stream = stream_});
    EXPECT_EQ(runtime_->Scalar(same), 0);
    EXPECT_OK((*runtime_)->AcquireDeviceRead(same).Get(kPatience));
    absl::SleepFor(absl::Milliseconds(20));
    EXPECT_FALSE(waiting.IsReady());
    Release();
    EXPECT_EQ(waiting.Get(kPatience)->at(0, 0), 1);
  }
}

TEST_F(CudaInteropTest, TheCallersStreamWaitsForAResultAndKeepsItsMemory) {
  ASSERT_OK((*runtime_)->AcquireDeviceRead(Uniformly(1, 1, 0)).Get(kPatience));
  const Flag started(TestDevice::kCuda);
  const Flag finished(TestDevice::kCuda);
  const Matrix result = started.RaiseAndAwait(finished);
  absl::StatusOr<DeviceLease> lease =
      (*runtime_)->AcquireDeviceRead(result, {.stream = stream_}).Get(kPatience);
  ASSERT_OK(lease);
  EXPECT_EQ(lease->stream(), stream_);
  double* const copy = cell_;
  *copy = 0;
  ASSERT_EQ(
      cudaMemcpyAsync(copy, lease->reads()[0].data, sizeof(double), cudaMemcpyDefault, stream_),
      cudaSuccess);
  EXPECT_EQ(cudaStreamQuery(stream_), cudaErrorNotReady);
  finished.Raise();
  ASSERT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  EXPECT_EQ(*copy, 1);

  Occupy();
  Future<void> ended = std::move(*lease).Commit();
  absl::SleepFor(absl::Milliseconds(20));
  EXPECT_FALSE(ended.IsReady());
  Release();
  EXPECT_OK(ended.Get(kPatience));
}

TEST_F(CudaInteropTest, TheProgramCapturesItsOwnGraphWhileWeirIsBusy) {
  std::atomic<int> served = 0;
  // New sizes keep it allocating, loading and recording.
  const std::jthread client([&](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); ++i, ++served) {
      const int rows = 20 + i / 4 % 500;
      ASSERT_EQ(runtime_->Cells(MatMul(Uniformly(rows, 32, i), Uniformly(32, 32, 1)))[0], 32.0 * i);
    }
  });
  for (int round = 1; round <= 20; ++round) {
    ASSERT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_EQ(cudaMemsetAsync(cell_, round, sizeof(double), stream_), cudaSuccess);
    for (const int before = served; served < before + 10 && !HasFailure();)
      std::this_thread::yield();
    EXPECT_EQ(runtime_->Scalar(Sum(Uniformly(1, 3, round))), 3 * round);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t launchable = nullptr;
    ASSERT_EQ(cudaStreamEndCapture(stream_, &graph), cudaSuccess);
    ASSERT_EQ(cudaGraphInstantiate(&launchable, graph), cudaSuccess);
    EXPECT_EQ(cudaGraphLaunch(launchable, stream_), cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
    EXPECT_EQ(*cell_, OfBytes(round));
    cudaGraphExecDestroy(launchable);
    cudaGraphDestroy(graph);
  }
  EXPECT_GT((*runtime_)->stats().replays, 0);
}

TEST_F(CudaInteropTest, TheProgramSynchronisesTheDeviceWhileWeirRecords) {
  std::atomic<bool> is_done = false;
  const std::jthread client([&] {
    for (int i = 0; i < 1200; ++i)
      EXPECT_EQ(runtime_->Cells(MatMul(Uniformly(20 + i / 4, 32, i), Uniformly(32, 32, 1))).at(0),
                32.0 * i);
    is_done = true;
  });
  int failures = 0;
  while (!is_done) failures += cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
  EXPECT_EQ(failures, 0);
  EXPECT_GT((*runtime_)->stats().replays, 0);
}

}  // namespace
}  // namespace weir
