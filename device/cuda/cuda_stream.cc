#include "device/cuda/cuda_stream.h"

#include <cusolverDn.h>
#include <nvtx3/nvToolsExtCudaRt.h>

#include <atomic>

#include "async/spin.h"
#include "device/cuda/launching.h"

namespace weir {
namespace {

class CudaEvent final : public Event {
 public:
  CudaEvent(EventPool& pool, OwnedEvent event) : pool_(pool), event_(std::move(event)) {}
  ~CudaEvent() override { pool_.Return(std::move(event_)); }

  cudaEvent_t get() const { return event_.get(); }

  absl::StatusOr<bool> Passed() override { return HasPassed(get(), "the device was lost"); }

  // cudaEventSynchronize would spin for as long as the wait lasts.
  absl::Status Await() override {
    absl::StatusOr<bool> passed = false;
    PollUntil([&] {
      passed = Passed();
      return !passed.ok() || *passed;
    });
    // Memory pools take note of this call, and not of a query.
    return passed.ok() ? ToStatus(cudaEventSynchronize(get()), "the device was lost")
                       : passed.status();
  }

  absl::Status Precede(CUstream_st* stream) override {
    return ToStatus(cudaStreamWaitEvent(stream, get()), "cudaStreamWaitEvent");
  }

  absl::StatusOr<double> SecondsSince(const Event& start) const override {
    float milliseconds = 0;
    WEIR_RETURN_IF_ERROR(ToStatus(
        cudaEventElapsedTime(&milliseconds, static_cast<const CudaEvent&>(start).get(), get()),
        "cudaEventElapsedTime"));
    return milliseconds / 1e3;
  }

 private:
  EventPool& pool_;
  OwnedEvent event_;
};

// CUDA first waits for all the work on the card.
void FreeUnpooled(int ordinal, void* data) {
  const ScopedCudaThread scope(ordinal);
  ToStatus(cudaFree(data), "cudaFree").IgnoreError();
}

class CudaStream final : public Stream {
 public:
  CudaStream(int ordinal, cudaMemPool_t pool, EventPools& events)
      : ordinal_(ordinal), pool_(pool), events_(events) {}

  ~CudaStream() override {
    const ScopedCudaThread scope(ordinal_);
    if (stream_ != nullptr) cudaStreamSynchronize(stream_.get());
    solver_.reset();
    blas_.reset();
    stream_.reset();
  }

  absl::Status Open(const StreamOptions& options, int multiprocessors) {
    context_.kind = DeviceKind::kCuda;
    context_.multiprocessors = multiprocessors;
    context_.take_error = [] { return ToStatus(cudaGetLastError(), "a CUDA call in the task"); };
    // CUDA clamps a priority to its range, in which 0 is the default and the least.
    const int priority = options.urgency == StreamOptions::Urgency::kUrgent  ? -100
                         : options.urgency == StreamOptions::Urgency::kShort ? -1
                                                                             : 0;
    WEIR_RETURN_IF_ERROR(
        ToStatus(cudaStreamCreateWithPriority(&context_.stream, cudaStreamNonBlocking, priority),
                 "cudaStreamCreate"));
    stream_.reset(context_.stream);
    nvtxNameCudaStreamA(stream_.get(), ("weir " + options.name).c_str());
    if (options.libraries == StreamOptions::Libraries::kNone) return absl::OkStatus();
    WEIR_RETURN_IF_ERROR(ToStatus(cublasCreate(&context_.blas), "cublasCreate"));
    blas_.reset(context_.blas);
    WEIR_RETURN_IF_ERROR(ToStatus(cublasSetStream(blas_.get(), stream_.get()), "cublasSetStream"));
    // Or the parts of a 16-bit product's sum would each be rounded to 16 bits.
    WEIR_RETURN_IF_ERROR(
        ToStatus(cublasSetMathMode(blas_.get(), CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                 "cublasSetMathMode"));
    if (options.libraries == StreamOptions::Libraries::kBlas) return absl::OkStatus();
    WEIR_RETURN_IF_ERROR(ToStatus(cusolverDnCreate(&context_.solver), "cusolverDnCreate"));
    solver_.reset(context_.solver);
    return ToStatus(cusolverDnSetStream(solver_.get(), stream_.get()), "cusolverDnSetStream");
  }

  absl::StatusOr<void*> Allocate(size_t bytes) override {
    void* data = nullptr;
    if (pool_ == nullptr) {
      const ScopedCudaThread scope(ordinal_);
      WEIR_RETURN_IF_ERROR(ToStatus(cudaMalloc(&data, bytes), "cudaMalloc"));
      return data;
    }
    WEIR_RETURN_IF_ERROR(
        ToStatus(cudaMallocFromPoolAsync(&data, bytes, pool_, stream_.get()), "cudaMallocAsync"));
    return data;
  }

  // This fails only on a lost context, whose memory is gone anyway.
  void Free(void* data) override {
    if (pool_ == nullptr) return FreeUnpooled(ordinal_, data);
    cudaFreeAsync(data, stream_.get());
  }

  // A pool that is destroyed lasts until the last of its memory is freed.
  std::shared_ptr<void> GiveAway(void* data, CUstream_st* last_user) override {
    if (pool_ == nullptr)
      return {data, [ordinal = ordinal_](void* given) { FreeUnpooled(ordinal, given); }};
    return {data, [ordinal = ordinal_, last_user](void* given) {
              const ScopedCudaThread scope(ordinal);
              ToStatus(cudaFreeAsync(given, last_user), "cudaFreeAsync").IgnoreError();
            }};
  }

  absl::Status Copy(void* to, const void* from, size_t bytes) override {
    return ToStatus(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()),
                    "cudaMemcpyAsync");
  }

  absl::Status Launch(absl::Span<const Region>, absl::Span<const Region>, Body body) override {
    body(context_);
    return absl::OkStatus();
  }

  absl::StatusOr<Script> Transcribe(Script script, bool is_captured) override {
    cudaGraph_t created = nullptr;
    const absl::Status status = is_captured ? Capture(script, created) : Build(script, created);
    const Owned<cudaGraph_t, cudaGraphDestroy> graph(created);
    WEIR_RETURN_IF_ERROR(status);
    cudaGraphExec_t made = nullptr;
    WEIR_RETURN_IF_ERROR(
        ToStatus(cudaGraphInstantiate(&made, graph.get()), "cudaGraphInstantiate"));
    // The script keeps its kernels loaded.
    return [script = std::move(script), launchable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>(
                                            made)](const StreamContext& context) {
      return ToStatus(cudaGraphLaunch(launchable.get(), context.stream), "cudaGraphLaunch");
    };
  }

  // Polling memory takes none of the driver's locks, which other threads need to launch.
  bool AwaitFlag(uint32_t& flag) override {
    return SpinAheadOfCallers(
        [&] { return std::atomic_ref(flag).load(std::memory_order_acquire) != 0; }, kSpinTime);
  }

  absl::StatusOr<std::shared_ptr<Event>> Record() override { return RecordFrom(events_.plain); }
  absl::StatusOr<std::shared_ptr<Event>> RecordTimed() override {
    return RecordFrom(events_.timed);
  }

  absl::Status Wait(const std::shared_ptr<Event>& event) override {
    return event->Precede(stream_.get());
  }

  const StreamContext& context() const override { return context_; }

 private:
  absl::Status Build(const Script& script, cudaGraph_t& graph) {
    WEIR_RETURN_IF_ERROR(ToStatus(cudaGraphCreate(&graph, 0), "cudaGraphCreate"));
    const GraphBuilding building(graph);
    return CatchExceptions([&] { return script(context_); });
  }

  absl::Status Capture(const Script& script, cudaGraph_t& graph) {
    WEIR_RETURN_IF_ERROR(
        ToStatus(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal),
                 "cudaStreamBeginCapture"));
    absl::Status status = CatchExceptions([&] { return script(context_); });
    status.Update(ToStatus(cudaStreamEndCapture(stream_.get(), &graph), "cudaStreamEndCapture"));
    return status;
  }

  absl::StatusOr<std::shared_ptr<Event>> RecordFrom(EventPool& events) {
    WEIR_ASSIGN_OR_RETURN(OwnedEvent event, events.Take());
    WEIR_RETURN_IF_ERROR(ToStatus(cudaEventRecord(event.get(), stream_.get()), "cudaEventRecord"));
    return std::make_shared<CudaEvent>(events, std::move(event));
  }

  const int ordinal_;
  cudaMemPool_t pool_;
  EventPools& events_;
  StreamContext context_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cublasHandle_t, cublasDestroy> blas_;
  Owned<cusolverDnHandle_t, cusolverDnDestroy> solver_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> CreateCudaStream(int ordinal, int multiprocessors,
                                                         cudaMemPool_t memory, EventPools& events,
                                                         const StreamOptions& options) {
  const ScopedCudaThread scope(ordinal);
  auto stream = std::make_unique<CudaStream>(ordinal, memory, events);
  WEIR_RETURN_IF_ERROR(stream->Open(options, multiprocessors));
  return stream;
}

}  // namespace weir
