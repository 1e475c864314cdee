#include "device/cuda/cuda_device.h"

#include <cusolverDn.h>
#include <nvtx3/nvToolsExtCudaRt.h>

#include <limits>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "async/spin.h"
#include "base/fork.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "device/cuda/launching.h"

namespace weir {
namespace {

constexpr int kOldestComputeCapability = 75;

template <auto kDestroy>
struct Destroyer {
  void operator()(auto handle) const { kDestroy(handle); }
};
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;
using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;

// Events that nobody refers to any more. A wait already enqueued is not disturbed by reuse.
class EventPool {
 public:
  explicit EventPool(unsigned flags) : flags_(flags) {}

  absl::StatusOr<OwnedEvent> Take() {
    if (const std::scoped_lock lock(mutex_); !spare_.empty()) {
      OwnedEvent event = std::move(spare_.back());
      spare_.pop_back();
      return event;
    }
    cudaEvent_t event = nullptr;
    WEIR_RETURN_IF_ERROR(ToStatus(cudaEventCreateWithFlags(&event, flags_), "cudaEventCreate"));
    return OwnedEvent(event);
  }

  void Clear() { spare_.clear(); }

  void Return(OwnedEvent event) {
    const std::scoped_lock lock(mutex_);
    spare_.push_back(std::move(event));
  }

 private:
  const unsigned flags_;
  std::mutex mutex_;
  std::vector<OwnedEvent> spare_;
};

struct EventPools {
  EventPool plain{cudaEventDisableTiming};
  EventPool timed{cudaEventDefault};
};

class CudaEvent final : public Event {
 public:
  CudaEvent(EventPool& pool, OwnedEvent event) : pool_(pool), event_(std::move(event)) {}
  ~CudaEvent() override { pool_.Return(std::move(event_)); }

  cudaEvent_t get() const { return event_.get(); }

  absl::StatusOr<bool> Passed() override {
    const cudaError_t state = cudaEventQuery(get());
    if (state == cudaSuccess || state == cudaErrorNotReady) return state == cudaSuccess;
    return ToStatus(state, "the device was lost");
  }

  // cudaEventSynchronize would spin for as long as the wait lasts.
  absl::Status Await() override {
    absl::StatusOr<bool> passed = false;
    const auto over = [&] {
      passed = Passed();
      return !passed.ok() || *passed;
    };
    const Clock::time_point start = Clock::now();
    for (bool done = SpinUntil(over); !done; done = over()) {
      std::this_thread::sleep_for(NapAfter(Clock::now() - start));
    }
    // Memory pools take note of this call, and not of a query.
    return passed.ok() ? ToStatus(cudaEventSynchronize(get()), "the device was lost")
                       : passed.status();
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

class CudaStream final : public Stream {
 public:
  CudaStream(int ordinal, cudaMemPool_t pool, EventPools& events)
      : ordinal_(ordinal), pool_(pool), events_(events) {}

  ~CudaStream() override {
    const ScopedCudaThread scope(ordinal_);
    if (stream_ != nullptr) cudaStreamSynchronize(stream_.get());
    sparse_.reset();
    solver_.reset();
    blas_.reset();
    stream_.reset();
  }

  absl::Status Open(const StreamOptions& options, int multiprocessors) {
    context_.multiprocessors = multiprocessors;
    // CUDA clamps a priority to its range, in which 0 is the default and the least.
    const int priority = options.is_urgent ? -100 : 0;
    WEIR_RETURN_IF_ERROR(
        ToStatus(cudaStreamCreateWithPriority(&context_.stream, cudaStreamNonBlocking, priority),
                 "cudaStreamCreate"));
    stream_.reset(context_.stream);
    nvtxNameCudaStreamA(stream_.get(), ("weir " + options.name).c_str());
    if (options.libraries == StreamOptions::Libraries::kNone) return absl::OkStatus();
    WEIR_RETURN_IF_ERROR(ToStatus(cublasCreate(&context_.blas), "cublasCreate"));
    blas_.reset(context_.blas);
    WEIR_RETURN_IF_ERROR(ToStatus(cublasSetStream(blas_.get(), stream_.get()), "cublasSetStream"));
    if (options.libraries == StreamOptions::Libraries::kBlas) return absl::OkStatus();
    WEIR_RETURN_IF_ERROR(OpenSparse());
    WEIR_RETURN_IF_ERROR(ToStatus(cusolverDnCreate(&context_.solver), "cusolverDnCreate"));
    solver_.reset(context_.solver);
    return ToStatus(cusolverDnSetStream(solver_.get(), stream_.get()), "cusolverDnSetStream");
  }

  absl::StatusOr<void*> Allocate(size_t bytes) override {
    void* data = nullptr;
    WEIR_RETURN_IF_ERROR(
        ToStatus(cudaMallocFromPoolAsync(&data, bytes, pool_, stream_.get()), "cudaMallocAsync"));
    return data;
  }

  // This fails only on a lost context, whose memory is gone anyway.
  void Free(void* data) override { cudaFreeAsync(data, stream_.get()); }

  // A pool that is destroyed lasts until the last of its memory is freed.
  std::shared_ptr<void> GiveAway(void* data, CUstream_st* last_user) override {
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

  absl::StatusOr<std::shared_ptr<Event>> Record() override { return RecordFrom(events_.plain); }
  absl::StatusOr<std::shared_ptr<Event>> RecordTimed() override {
    return RecordFrom(events_.timed);
  }

  absl::Status Wait(const std::shared_ptr<Event>& event) override {
    return ToStatus(cudaStreamWaitEvent(stream_.get(), static_cast<CudaEvent&>(*event).get()),
                    "cudaStreamWaitEvent");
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

  absl::Status OpenSparse() {
    static std::mutex first_handles_race;
    const std::scoped_lock lock(first_handles_race);
    WEIR_RETURN_IF_ERROR(ToStatus(cusparseCreate(&context_.sparse), "cusparseCreate"));
    sparse_.reset(context_.sparse);
    return ToStatus(cusparseSetStream(sparse_.get(), stream_.get()), "cusparseSetStream");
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
  Owned<cusparseHandle_t, cusparseDestroy> sparse_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(DeviceInfo info, int multiprocessors, Owned<cudaMemPool_t, cudaMemPoolDestroy> pool)
      : info_(std::move(info)), multiprocessors_(multiprocessors), pool_(std::move(pool)) {}

  ~CudaDevice() override {
    const ScopedCudaThread scope(info_.ordinal);
    events_.plain.Clear();
    events_.timed.Clear();
    pool_.reset();
  }

  DeviceInfo Describe() const override {
    const ScopedCudaThread scope(info_.ordinal);
    DeviceInfo info = info_;
    ToStatus(cudaMemGetInfo(&info.free_bytes, &info.total_bytes), "cudaMemGetInfo").IgnoreError();
    return info;
  }

  Rates rates() const override { return {.compute = 2e12, .host = 12e9, .peer = 50e9}; }

  // Access is a property of Weir's own pool, so the rest of the program sees no change.
  bool LetRead(const Device& reader) override {
    const int other = static_cast<const CudaDevice&>(reader).info_.ordinal;
    if (other == info_.ordinal) return true;
    const ScopedCudaThread scope(info_.ordinal);
    const cudaMemAccessDesc access = {.location = {.type = cudaMemLocationTypeDevice, .id = other},
                                      .flags = cudaMemAccessFlagsProtReadWrite};
    int can = 0;
    return ToStatus(cudaDeviceCanAccessPeer(&can, other, info_.ordinal), "cudaDeviceCanAccessPeer")
               .ok() &&
           can != 0 &&
           ToStatus(cudaMemPoolSetAccess(pool_.get(), &access, 1), "cudaMemPoolSetAccess").ok();
  }

  void AdoptThread() const override {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    cudaSetDevice(info_.ordinal);
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(const StreamOptions& options) override {
    const ScopedCudaThread scope(info_.ordinal);
    auto stream = std::make_unique<CudaStream>(info_.ordinal, pool_.get(), events_);
    WEIR_RETURN_IF_ERROR(stream->Open(options, multiprocessors_));
    return stream;
  }

  absl::StatusOr<std::shared_ptr<void>> AllocateHost(size_t bytes) override {
    const ScopedCudaThread scope(info_.ordinal);
    void* data = nullptr;
    WEIR_RETURN_IF_ERROR(ToStatus(cudaHostAlloc(&data, bytes, cudaHostAllocPortable),
                                  absl::StrCat("pinning ", bytes, " bytes of host memory")));
    return std::shared_ptr<void>(data, [ordinal = info_.ordinal](void* pinned) {
      const ScopedCudaThread freeing(ordinal);
      cudaFreeHost(pinned);
    });
  }

  void Trim() override { cudaMemPoolTrimTo(pool_.get(), 0); }

  size_t SlackBytes() const override {
    uint64_t reserved = 0;
    uint64_t used = 0;
    cudaMemPoolGetAttribute(pool_.get(), cudaMemPoolAttrReservedMemCurrent, &reserved);
    cudaMemPoolGetAttribute(pool_.get(), cudaMemPoolAttrUsedMemCurrent, &used);
    return reserved > used ? reserved - used : 0;
  }

  // A host function costs 27 us a launch, and is never run after a context error.
  bool NotifyOnProgress(std::function<void()>) override { return false; }

 private:
  const DeviceInfo info_;
  const int multiprocessors_;
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  EventPools events_;
};

// A pool of Weir's own, which keeps freed memory until Trim() and never makes a stream wait.
absl::StatusOr<Owned<cudaMemPool_t, cudaMemPoolDestroy>> CreatePool(int ordinal) {
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {.type = cudaMemLocationTypeDevice, .id = ordinal};
  cudaMemPool_t created = nullptr;
  WEIR_RETURN_IF_ERROR(ToStatus(cudaMemPoolCreate(&created, &properties), "cudaMemPoolCreate"));
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool(created);
  uint64_t keep = std::numeric_limits<uint64_t>::max();
  int off = 0;
  WEIR_RETURN_IF_ERROR(
      ToStatus(cudaMemPoolSetAttribute(created, cudaMemPoolAttrReleaseThreshold, &keep),
               "cudaMemPoolSetAttribute"));
  WEIR_RETURN_IF_ERROR(
      ToStatus(cudaMemPoolSetAttribute(created, cudaMemPoolReuseAllowInternalDependencies, &off),
               "cudaMemPoolSetAttribute"));
  return pool;
}

absl::Status ForkedAfterCudaError() {
  return absl::FailedPreconditionError("this process was forked after its parent had used CUDA");
}

}  // namespace

absl::StatusOr<int> CountCudaDevices() {
  if (WasInherited(Unforkable::kCuda)) return ForkedAfterCudaError();
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return absl::NotFoundError("no NVIDIA driver is installed");
  if (driver / 1000 < CUDART_VERSION / 1000) {
    return absl::FailedPreconditionError(
        absl::StrCat("the NVIDIA driver supports CUDA ", driver / 1000, ".", driver % 1000 / 10,
                     ", and Weir needs CUDA 13 (driver 580 or later)"));
  }
  BeginUse(Unforkable::kCuda);
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  const absl::Status status = ToStatus(error, "cudaGetDeviceCount");
  if (error == cudaErrorNoDevice || (status.ok() && count == 0)) {
    return absl::NotFoundError("the NVIDIA driver sees no GPU");
  }
  WEIR_RETURN_IF_ERROR(status);
  return count;
}

absl::StatusOr<std::unique_ptr<Device>> CreateCudaDevice(int ordinal) {
  cudaDeviceProp properties = {};
  WEIR_RETURN_IF_ERROR(
      ToStatus(cudaGetDeviceProperties(&properties, ordinal), absl::StrCat("GPU ", ordinal)));
  DeviceInfo info = {.kind = DeviceKind::kCuda,
                     .ordinal = ordinal,
                     .name = properties.name,
                     .compute_capability = properties.major * 10 + properties.minor};
  if (info.compute_capability < kOldestComputeCapability) {
    return absl::FailedPreconditionError(
        absl::StrCat("GPU ", ordinal, " (", info.name, ") has compute capability ",
                     properties.major, ".", properties.minor, ", and Weir needs 7.5"));
  }
  WEIR_RETURN_IF_ERROR(ToStatus(cudaInitDevice(ordinal, 0, 0), absl::StrCat("GPU ", ordinal)));
  const ScopedCudaThread scope(ordinal);
  WEIR_ASSIGN_OR_RETURN(auto pool, CreatePool(ordinal));
  return std::make_unique<CudaDevice>(std::move(info), properties.multiProcessorCount,
                                      std::move(pool));
}

}  // namespace weir
