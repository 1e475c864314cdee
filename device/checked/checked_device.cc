#include "device/checked/checked_device.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "base/status.h"
#include "device/cpu/cpu_device.h"

namespace weir {
namespace {

// NaN as a float or a double, and -1 as an index.
void Poison(const Region& region) {
  if (region.bytes > 0) std::memset(const_cast<void*>(region.data), 0xff, region.bytes);
}

}  // namespace

class CheckedEvent final : public Event {
 public:
  CheckedEvent(Checker& checker, std::shared_ptr<Event> inner, RaceChecker::VectorClock clock)
      : checker_(checker), inner_(std::move(inner)), clock_(std::move(clock)) {}

  const std::shared_ptr<Event>& inner() const { return inner_; }
  const RaceChecker::VectorClock& clock() const { return clock_; }

  // A lost CUDA context runs nothing more. These streams do, so they report the loss only once
  // they have passed.
  absl::StatusOr<bool> Passed() override {
    if (!*inner_->Passed()) return false;
    const std::scoped_lock lock(checker_.mutex_);
    checker_.races_.Observe(clock_);
    WEIR_RETURN_IF_ERROR(checker_.Health());
    return true;
  }

  absl::Status Await() override {
    WEIR_RETURN_IF_ERROR(inner_->Await());
    return Passed().status();
  }

  // No time passes here, so what a test sees does not depend on the delays that are injected.
  absl::StatusOr<double> SecondsSince(const Event&) const override {
    return absl::UnimplementedError("the checked device has no clock");
  }

 private:
  Checker& checker_;
  const std::shared_ptr<Event> inner_;
  const RaceChecker::VectorClock clock_;
};

class CheckedForeignEvent final : public ForeignEvent {
 public:
  // Requires the checker's mutex.
  CheckedForeignEvent(std::shared_ptr<Checker> checker, std::string stream)
      : checker_(std::move(checker)), stream_(std::move(stream)) {
    IsOver();
  }

  absl::StatusOr<bool> Passed() override {
    const std::scoped_lock lock(checker_->mutex_);
    WEIR_RETURN_IF_ERROR(checker_->Health());
    return IsOver();
  }

  // The body of a launch computes at once, so it has to wait here.
  absl::Status Precede(CUstream_st* stream) override {
    std::unique_lock lock(checker_->mutex_);
    if (stream == nullptr) checker_->changed_.wait(lock, [this] { return IsOver(); });
    return absl::OkStatus();
  }

 private:
  bool IsOver() { return has_passed_ = has_passed_ || !checker_->stalled_.contains(stream_); }

  const std::shared_ptr<Checker> checker_;
  const std::string stream_;
  bool has_passed_ = false;  // Under the checker's mutex.
};

class CheckedStream final : public Stream {
 public:
  CheckedStream(Checker& checker, std::string name, std::unique_ptr<Stream> inner)
      : checker_(checker), name_(std::move(name)), inner_(std::move(inner)) {
    const std::scoped_lock lock(checker_.mutex_);
    id_ = checker_.races_.AddStream(name_);
  }

  ~CheckedStream() override { Synchronize(*this).IgnoreError(); }

  absl::StatusOr<void*> Allocate(size_t bytes) override {
    const std::scoped_lock lock(checker_.mutex_);
    WEIR_RETURN_IF_ERROR(checker_.Inject(Fault::kAllocate));
    if (checker_.live_bytes_ + bytes > checker_.capacity_) {
      return absl::ResourceExhaustedError("the device is full");
    }
    WEIR_ASSIGN_OR_RETURN(void* data, inner_->Allocate(bytes));
    Poison({data, bytes});
    checker_.races_.Track(data, bytes);
    checker_.races_.Access(id_, {}, {{data, bytes}});
    checker_.live_bytes_ += bytes;
    checker_.peak_bytes_ = std::max(checker_.peak_bytes_, checker_.live_bytes_);
    return data;
  }

  void Free(void* data) override {
    const std::scoped_lock lock(checker_.mutex_);
    const size_t violations = checker_.races_.violations().size();
    const size_t bytes = checker_.races_.Forget(data);
    checker_.live_bytes_ -= bytes;
    if (checker_.races_.violations().size() > violations) {
      if (bytes > 0) still_in_use_.emplace_back(data, std::free);
      return;
    }
    Poison({data, bytes});
    inner_->Free(data);
  }

  std::shared_ptr<void> GiveAway(void* data, CUstream_st* last_user) override {
    const std::scoped_lock lock(checker_.mutex_);
    checker_.live_bytes_ -= checker_.races_.Forget(data);
    return inner_->GiveAway(data, last_user);
  }

  absl::Status Copy(void* to, const void* from, size_t bytes) override {
    return Enqueue(Fault::kCopy, {{from, bytes}}, {{to, bytes}}, [=](const StreamContext&) {
      std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to));
    });
  }

  absl::Status Launch(absl::Span<const Region> reads, absl::Span<const Region> writes,
                      Body body) override {
    return Enqueue(Fault::kLaunch, reads, writes, std::move(body));
  }

  // As on a GPU, the wait is sometimes given up, and a lost device raises nothing.
  bool AwaitFlag(uint32_t& flag) override {
    const auto is_raised = [&] { return std::atomic_ref(flag).load() != 0; };
    std::unique_lock lock(checker_.mutex_);
    if (is_raised() && unstarted_ > 0)
      checker_.races_.Report("a flag on stream " + name_ + " was raised before its launch");
    if (checker_.random_() % 4 == 0) return false;
    lock.unlock();
    Synchronize(*inner_).IgnoreError();
    lock.lock();
    if (!is_raised() || !checker_.Health().ok()) return false;
    checker_.races_.Observe(checker_.races_.Record(id_));
    return true;
  }

  absl::StatusOr<std::shared_ptr<Event>> Record() override {
    WEIR_ASSIGN_OR_RETURN(std::shared_ptr<Event> event, inner_->Record());
    const std::scoped_lock lock(checker_.mutex_);
    return std::make_shared<CheckedEvent>(checker_, std::move(event), checker_.races_.Record(id_));
  }

  absl::Status Wait(const std::shared_ptr<Event>& event) override {
    const auto& checked = static_cast<const CheckedEvent&>(*event);
    const std::scoped_lock lock(checker_.mutex_);
    checker_.races_.Wait(id_, checked.clock());
    return inner_->Wait(checked.inner());
  }

  const StreamContext& context() const override { return inner_->context(); }

 private:
  absl::Status Enqueue(Fault fault, absl::Span<const Region> reads, absl::Span<const Region> writes,
                       Body body) {
    const std::scoped_lock lock(checker_.mutex_);
    WEIR_RETURN_IF_ERROR(checker_.Inject(fault));
    checker_.races_.Access(id_, reads, writes);
    std::vector<Region> outputs(writes.begin(), writes.end());
    for (const Region& read : reads) {  // What is written in place keeps its cells.
      std::erase_if(outputs, [&](const Region& output) { return output.data == read.data; });
    }
    ++unstarted_;
    return inner_->Launch(
        reads, writes,
        [this, outputs = std::move(outputs),
         copied = fault == Fault::kCopy ? std::optional(reads[0].bytes) : std::nullopt,
         body = std::move(body)](const StreamContext& context) mutable {
          checker_.TakeTurn(name_, copied);
          --unstarted_;
          for (const Region& output : outputs) Poison(output);
          body(context);
        });
  }

  Checker& checker_;
  const std::string name_;
  int id_ = 0;
  std::atomic<int> unstarted_ = 0;  // Copies and launches.
  // Freed too soon. Kept, so that the test sees a report and not a crash.
  std::vector<std::shared_ptr<void>> still_in_use_;
  const std::unique_ptr<Stream> inner_;
};

class CheckedDevice final : public Device {
 public:
  explicit CheckedDevice(std::shared_ptr<Checker> checker) : checker_(std::move(checker)) {}

  DeviceInfo Describe() const override {
    DeviceInfo info = inner_->Describe();
    info.name = "checked device";
    const std::scoped_lock lock(checker_->mutex_);
    const size_t capacity = checker_->capacity_;
    info.free_bytes =
        std::min(info.free_bytes, capacity - std::min(capacity, checker_->live_bytes_));
    return info;
  }

  Rates rates() const override { return checker_->rates_; }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(const StreamOptions& options) override {
    WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, inner_->CreateStream(options));
    return std::make_unique<CheckedStream>(*checker_, options.name, std::move(stream));
  }

  absl::StatusOr<std::shared_ptr<void>> AllocateHost(size_t bytes) override {
    const std::scoped_lock lock(checker_->mutex_);
    WEIR_RETURN_IF_ERROR(checker_->Inject(Fault::kAllocateHost));
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<void> memory, inner_->AllocateHost(bytes));
    Poison({memory.get(), bytes});
    checker_->races_.Track(memory.get(), bytes);
    checker_->live_host_bytes_ += bytes;
    return std::shared_ptr<void>(memory.get(), [checker = checker_, memory](void* data) {
      const std::scoped_lock freeing(checker->mutex_);
      checker->live_host_bytes_ -= checker->races_.Forget(data);
    });
  }

  bool NotifyOnProgress(std::function<void()> listener) override {
    return inner_->NotifyOnProgress(std::move(listener));
  }

  absl::StatusOr<ForeignEventPtr> RecordOn(CUstream_st* stream) override {
    const std::scoped_lock lock(checker_->mutex_);
    const auto found = checker_->foreign_.find(stream);
    if (found == checker_->foreign_.end()) return nullptr;
    return std::make_shared<CheckedForeignEvent>(checker_, *found->second);
  }

  absl::Status CopyOn(CUstream_st* stream, void* to, const void* from, size_t bytes) override {
    return inner_->CopyOn(stream, to, from, bytes);
  }

 private:
  const std::shared_ptr<Checker> checker_;
  const std::unique_ptr<Device> inner_ = CreateCpuDevice();
};

std::unique_ptr<Device> CreateCheckedDevice(std::shared_ptr<Checker> checker) {
  return std::make_unique<CheckedDevice>(std::move(checker));
}

}  // namespace weir
