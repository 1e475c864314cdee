#include "device/cpu/cpu_device.h"

#include <atomic>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "async/parallel.h"
#include "async/spin.h"
#include "async/worker.h"
#include "base/host_memory.h"
#include "base/status.h"

namespace weir {
namespace {

class CpuEvent final : public Event {
 public:
  absl::StatusOr<bool> Passed() override { return passed_.load(); }

  absl::Status Await() override {
    passed_.wait(false);
    return absl::OkStatus();
  }

  absl::StatusOr<double> SecondsSince(const Event& start) const override {
    return Seconds(passed_at_ - static_cast<const CpuEvent&>(start).passed_at_);
  }

  void Pass() {
    passed_at_ = Clock::now();
    passed_ = true;
    passed_.notify_all();
  }

 private:
  std::atomic<bool> passed_ = false;
  Clock::time_point passed_at_;
};

class CpuStream final : public Stream {
 public:
  CpuStream(const std::string& name, std::function<void()> on_progress)
      : on_progress_(std::move(on_progress)), thread_("weir-s-" + name) {}

  absl::StatusOr<void*> Allocate(size_t bytes) override {
    void* data = AllocateAligned(bytes);
    if (data != nullptr) return data;
    return absl::ResourceExhaustedError(absl::StrCat("the system refused ", bytes, " bytes"));
  }

  void Free(void* data) override { std::free(data); }

  std::shared_ptr<void> GiveAway(void* data, CUstream_st*) override { return {data, std::free}; }

  absl::Status Copy(void* to, const void* from, size_t bytes) override {
    thread_.Post([=] { ParallelCopy(to, from, bytes); });
    return absl::OkStatus();
  }

  absl::Status Launch(absl::Span<const Region>, absl::Span<const Region>, Body body) override {
    thread_.Post([this, body = std::move(body)]() mutable { body(context_); });
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<Event>> Record() override {
    auto event = std::make_shared<CpuEvent>();
    thread_.Post([this, event] {
      event->Pass();
      if (on_progress_ != nullptr) on_progress_();
    });
    return event;
  }

  absl::Status Wait(const std::shared_ptr<Event>& event) override {
    thread_.Post([event] { event->Await().IgnoreError(); });
    return absl::OkStatus();
  }

  const StreamContext& context() const override { return context_; }

 private:
  const StreamContext context_;
  const std::function<void()> on_progress_;
  Worker thread_;
};

class CpuDevice final : public Device {
 public:
  DeviceInfo Describe() const override {
    // Nothing says how much of the page cache could be had, so half of all memory counts as free.
    // That leaves room for the host cache and for the matrices that users hold.
    return {.kind = DeviceKind::kCpu,
            .name = absl::StrCat("CPU, ", CoreCount(), " cores"),
            .total_bytes = total_bytes_,
            .free_bytes = total_bytes_ / 2};
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(const StreamOptions& options) override {
    return CatchExceptions([&]() -> absl::StatusOr<std::unique_ptr<Stream>> {
      return std::make_unique<CpuStream>(options.name, on_progress_);
    });
  }

  absl::StatusOr<std::shared_ptr<void>> AllocateHost(size_t bytes) override {
    return AllocateHostMemory(bytes);
  }

  bool NotifyOnProgress(std::function<void()> listener) override {
    on_progress_ = std::move(listener);
    return true;
  }

  absl::Status CopyOn(CUstream_st*, void* to, const void* from, size_t bytes) override {
    ParallelCopy(to, from, bytes);
    return absl::OkStatus();
  }

 private:
  const size_t total_bytes_ = UsableHostBytes();
  std::function<void()> on_progress_;
};

}  // namespace

std::unique_ptr<Device> CreateCpuDevice() { return std::make_unique<CpuDevice>(); }

}  // namespace weir
