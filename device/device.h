// The seam between Weir and a device: memory, streams, events, copies and launches.

#ifndef WEIR_DEVICE_DEVICE_H_
#define WEIR_DEVICE_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weir/device_info.h"

struct CUevent_st;
struct cublasContext;
struct cusolverDnContext;

namespace weir {

// Bytes that a launch touches.
struct Region {
  const void* data = nullptr;
  size_t bytes = 0;
};

// What a launch's body enqueues on. The handles are null on the CPU, where the body computes.
struct StreamContext {
  DeviceKind kind = DeviceKind::kCpu;
  CUstream_st* stream = nullptr;
  cublasContext* blas = nullptr;
  cusolverDnContext* solver = nullptr;
  int multiprocessors = 0;
  // Gives and clears the error that an unchecked call has left on this thread.
  absl::Status (*take_error)() = absl::OkStatus;
};

// A point in a stream. An event exists only once it is recorded, so it can always be waited for.
// Thread-safe. An error from either call means that the device is lost.
class Event {
 public:
  virtual ~Event() = default;
  virtual absl::StatusOr<bool> Passed() = 0;
  virtual absl::Status Await() = 0;

  // For one of Weir's own threads: holds later work in a CUDA stream until this has passed.
  virtual absl::Status Precede(CUstream_st* /*stream*/) { return Await(); }

  // Both must come from RecordTimed(), and have passed.
  virtual absl::StatusOr<double> SecondsSince(const Event& start) const = 0;
};

// A point in a stream that is known only by its handle. Thread-safe, and may outlive the device.
class ForeignEvent {
 public:
  virtual ~ForeignEvent() = default;
  virtual absl::StatusOr<bool> Passed() = 0;
  // Holds later work in `stream` until this has passed.
  virtual absl::Status Precede(CUstream_st* stream) = 0;
};

// Null where there is nothing to wait for, as on the CPU.
using ForeignEventPtr = std::shared_ptr<ForeignEvent>;

inline absl::Status WaitOn(CUstream_st* stream, const ForeignEventPtr& event) {
  return event != nullptr ? event->Precede(stream) : absl::OkStatus();
}

// Whether it is cudaStreamPerThread, which names another stream on each thread.
inline bool IsPerThreadStream(CUstream_st* stream) {
  return reinterpret_cast<uintptr_t>(stream) == 2;
}

// An ordered queue of work, used by one thread at a time. Calls return without waiting for the
// work. Destruction waits for it.
class Stream {
 public:
  using Body = absl::AnyInvocable<void(const StreamContext&)>;
  // Something for a body to call, any number of times, that does the same each time.
  using Script = absl::AnyInvocable<absl::Status(const StreamContext&) const>;

  virtual ~Stream() = default;

  // Device memory, aligned to kBlockAlignment. Usable by work ordered after this point.
  virtual absl::StatusOr<void*> Allocate(size_t bytes) = 0;

  // The caller must have seen every stream that touched `data` pass that point.
  virtual void Free(void* data) = 0;

  // The same, but the memory lasts as long as the result, which may outlive the device. It is then
  // freed after the work that is in `last_user`, a stream that is not Weir's.
  virtual std::shared_ptr<void> GiveAway(void* data, CUstream_st* last_user) = 0;

  // Each side is device memory, or comes from Device::AllocateHost. `from` may be on a device that
  // has let this one read it, and must then be complete.
  virtual absl::Status Copy(void* to, const void* from, size_t bytes) = 0;

  // CUDA calls `body` at once, and it enqueues kernels. The CPU calls it later, in stream order.
  // It touches only the regions given, and reads nothing in `writes` that it has not written.
  // After an error, it is never called.
  virtual absl::Status Launch(absl::Span<const Region> reads, absl::Span<const Region> writes,
                              Body body) = 0;

  // A script with the effect of this one, which may be far cheaper to call. Nothing is enqueued.
  // CUDA makes it a graph, so it must only launch kernels, and copy or set device memory. Unless
  // the stream `is_captured`, it must do so through device/cuda/launching.h.
  virtual absl::StatusOr<Script> Transcribe(Script script, bool /*is_captured*/) { return script; }

  // Waits a while for the last launch to raise `flag`, as the last thing that it does. The flag is
  // in memory from Device::AllocateHost, and was 0 at the launch. If this says yes, the launch has
  // finished, though no event says so. Otherwise the caller must synchronise.
  virtual bool AwaitFlag(uint32_t& /*flag*/) { return false; }

  // The event must not outlive the device.
  virtual absl::StatusOr<std::shared_ptr<Event>> Record() = 0;
  // The same, but slower, with the time at which it passes.
  virtual absl::StatusOr<std::shared_ptr<Event>> RecordTimed() { return Record(); }

  // Holds later work until `event`, which is from the same device, has passed.
  virtual absl::Status Wait(const std::shared_ptr<Event>& event) = 0;

  virtual const StreamContext& context() const = 0;
};

struct StreamOptions {
  enum class Libraries : uint8_t { kNone, kBlas, kAll };
  // Kernels of a later kind go first, between other kernels' blocks.
  enum class Urgency : uint8_t { kPlain, kShort, kUrgent };

  std::string name;
  Libraries libraries = Libraries::kNone;  // It has handles of its own for these.
  Urgency urgency = Urgency::kPlain;
};

// Typical speeds, in bytes a second, for estimates. These are a CPU's.
struct Rates {
  double compute = 1e10;  // Of effort: see planner/passes/passes.h.
  double host = 5e9;      // To or from pageable memory.
  double peer = 5e9;
};

// Thread-safe. Outlives its streams and its memory.
class Device {
 public:
  virtual ~Device() = default;

  // With free_bytes as of this call, and no budget.
  virtual DeviceInfo Describe() const = 0;

  virtual Rates rates() const { return {}; }

  // Lets the streams of `reader`, which is of the same kind, copy straight from this device's
  // memory. Says whether they can.
  virtual bool LetRead(const Device& /*reader*/) { return true; }

  // One of Weir's own threads calls this before it uses a stream. Other calls leave the calling
  // thread's current device as it was.
  virtual void AdoptThread() const {}

  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateStream(const StreamOptions& options) = 0;

  // An idle stream for users' code, which may outlive the device. Null on the CPU. It is lent again
  // once the result has gone, and so should be idle by then.
  virtual absl::StatusOr<std::shared_ptr<CUstream_st>> LendStream() { return nullptr; }

  // Host memory that streams can copy to and from. Slow: keep and reuse it.
  virtual absl::StatusOr<std::shared_ptr<void>> AllocateHost(size_t bytes) = 0;

  // Gives freed memory back to the system.
  virtual void Trim() {}

  // What the device has taken from the system beyond its live allocations.
  virtual size_t SlackBytes() const { return 0; }

  // Asks for `listener` to be called, on any thread, after each event passes. Call before creating
  // streams. Returns false if the device cannot, and must be polled.
  virtual bool NotifyOnProgress(std::function<void()> listener) = 0;

  // The rest take a stream by its handle: one of the program around Weir or, in the body of a
  // launch, the context's.

  // Neither of these two waits. The second comes after `event`, as that is recorded now, and after
  // `other`.
  virtual absl::StatusOr<ForeignEventPtr> RecordOn(CUstream_st* /*stream*/) { return nullptr; }
  virtual absl::StatusOr<ForeignEventPtr> RecordAfter(CUevent_st* /*event*/,
                                                      ForeignEventPtr other) {
    return other;
  }

  // Within the device's memory.
  virtual absl::Status CopyOn(CUstream_st* stream, void* to, const void* from, size_t bytes) = 0;
};

// Records an event on `stream` and waits for it.
inline absl::Status Synchronize(Stream& stream) {
  absl::StatusOr<std::shared_ptr<Event>> event = stream.Record();
  return event.ok() ? (*event)->Await() : event.status();
}

}  // namespace weir

#endif  // WEIR_DEVICE_DEVICE_H_
