#include "device/cuda/cuda_device.h"

#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/fork.h"
#include "base/status.h"
#include "device/cuda/cuda_libraries.h"
#include "device/cuda/cuda_status.h"
#include "device/cuda/cuda_stream.h"

namespace weir {
namespace {

constexpr int kOldestComputeCapability = 75;

class CudaForeignEvent final : public ForeignEvent {
 public:
  CudaForeignEvent(int ordinal, cudaEvent_t event) : ordinal_(ordinal), event_(event) {}

  ~CudaForeignEvent() override {
    const ScopedCudaThread scope(ordinal_);
    event_.reset();
  }

  absl::StatusOr<bool> Passed() override {
    return HasPassed(event_.get(), "waiting for your stream");
  }

  absl::Status Precede(CUstream_st* stream) override {
    const ScopedCudaThread scope(ordinal_);
    return ToStatus(cudaStreamWaitEvent(stream, event_.get()), "cudaStreamWaitEvent");
  }

 private:
  const int ordinal_;
  OwnedEvent event_;
};

// Streams that are lent to users' code. Thread-safe; own it by shared_ptr.
class StreamLender : public std::enable_shared_from_this<StreamLender> {
 public:
  explicit StreamLender(int ordinal) : ordinal_(ordinal) {}
  ~StreamLender() {
    const ScopedCudaThread scope(ordinal_);
    idle_.clear();
  }

  absl::StatusOr<std::shared_ptr<CUstream_st>> Lend() {
    cudaStream_t stream = nullptr;
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      stream = idle_.back().release();
      idle_.pop_back();
    }
    if (stream == nullptr) {
      const ScopedCudaThread scope(ordinal_);
      WEIR_RETURN_IF_ERROR(
          ToStatus(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate"));
    }
    return std::shared_ptr<CUstream_st>(
        stream, [self = shared_from_this()](cudaStream_t lent) { self->TakeBack(lent); });
  }

 private:
  static constexpr size_t kMostIdle = 64;

  void TakeBack(cudaStream_t stream) {
    if (const std::scoped_lock lock(mutex_); idle_.size() < kMostIdle) {
      idle_.emplace_back(stream);
      return;
    }
    const ScopedCudaThread scope(ordinal_);
    ToStatus(cudaStreamDestroy(stream), "cudaStreamDestroy").IgnoreError();
  }

  const int ordinal_;
  std::mutex mutex_;
  std::vector<Owned<cudaStream_t, cudaStreamDestroy>> idle_;  // Under that mutex.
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
    if (pool_ == nullptr) return false;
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
    return CreateCudaStream(info_.ordinal, multiprocessors_, pool_.get(), events_, options);
  }

  absl::StatusOr<std::shared_ptr<CUstream_st>> LendStream() override { return lender_->Lend(); }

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

  void Trim() override {
    if (pool_ != nullptr) cudaMemPoolTrimTo(pool_.get(), 0);
  }

  size_t SlackBytes() const override {
    if (pool_ == nullptr) return 0;
    uint64_t reserved = 0;
    uint64_t used = 0;
    cudaMemPoolGetAttribute(pool_.get(), cudaMemPoolAttrReservedMemCurrent, &reserved);
    cudaMemPoolGetAttribute(pool_.get(), cudaMemPoolAttrUsedMemCurrent, &used);
    return reserved > used ? reserved - used : 0;
  }

  // A host function costs 27 us a launch, and is never run after a context error.
  bool NotifyOnProgress(std::function<void()>) override { return false; }

  absl::StatusOr<ForeignEventPtr> RecordOn(CUstream_st* stream) override {
    const ScopedCudaThread scope(info_.ordinal);
    cudaEvent_t created = nullptr;
    WEIR_RETURN_IF_ERROR(
        ToStatus(cudaEventCreateWithFlags(&created, cudaEventDisableTiming), "cudaEventCreate"));
    auto event = std::make_shared<CudaForeignEvent>(info_.ordinal, created);
    WEIR_RETURN_IF_ERROR(ToStatus(cudaEventRecord(created, stream), "recording on your stream"));
    return event;
  }

  // Only a stream can take an event as it is now, so that its owner may record it again or destroy
  // it.
  absl::StatusOr<ForeignEventPtr> RecordAfter(CUevent_st* event, ForeignEventPtr other) override {
    const ScopedCudaThread scope(info_.ordinal);
    cudaStream_t created = nullptr;
    WEIR_RETURN_IF_ERROR(
        ToStatus(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "cudaStreamCreate"));
    const Owned<cudaStream_t, cudaStreamDestroy> both(created);
    WEIR_RETURN_IF_ERROR(ToStatus(cudaStreamWaitEvent(created, event), "waiting for your event"));
    WEIR_RETURN_IF_ERROR(WaitOn(created, other));
    return RecordOn(created);
  }

  absl::Status CopyOn(CUstream_st* stream, void* to, const void* from, size_t bytes) override {
    const ScopedCudaThread scope(info_.ordinal);
    return ToStatus(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream), "copying");
  }

 private:
  const DeviceInfo info_;
  const int multiprocessors_;
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;  // Null if the card has none.
  EventPools events_;
  const std::shared_ptr<StreamLender> lender_ = std::make_shared<StreamLender>(info_.ordinal);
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
  if (HasCudaDriver()) {
    WEIR_RETURN_IF_ERROR(LoadCudaRuntime());
    cudaDriverGetVersion(&driver);
  }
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

absl::StatusOr<std::unique_ptr<Device>> CreateCudaDevice(int ordinal, CudaPools pools) {
  WEIR_RETURN_IF_ERROR(LoadCudaLibraries());
  cudaDeviceProp properties = {};
  WEIR_RETURN_IF_ERROR(
      ToStatus(cudaGetDeviceProperties(&properties, ordinal), absl::StrCat("GPU ", ordinal)));
  DeviceInfo info = {.kind = DeviceKind::kCuda,
                     .ordinal = ordinal,
                     .name = properties.name,
                     .compute_capability = properties.major * 10 + properties.minor,
                     .multiprocessors = properties.multiProcessorCount};
  if (info.compute_capability < kOldestComputeCapability) {
    return absl::FailedPreconditionError(
        absl::StrCat("GPU ", ordinal, " (", info.name, ") has compute capability ",
                     properties.major, ".", properties.minor, ", and Weir needs 7.5"));
  }
  WEIR_RETURN_IF_ERROR(ToStatus(cudaInitDevice(ordinal, 0, 0), absl::StrCat("GPU ", ordinal)));
  const ScopedCudaThread scope(ordinal);
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool;
  if (properties.memoryPoolsSupported != 0 && pools == CudaPools::kIfSupported) {
    WEIR_ASSIGN_OR_RETURN(pool, CreatePool(ordinal));
  }
  return std::make_unique<CudaDevice>(std::move(info), properties.multiProcessorCount,
                                      std::move(pool));
}

}  // namespace weir
