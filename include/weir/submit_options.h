// How a request is to be run, and what happens when there are too many.

#ifndef WEIR_SUBMIT_OPTIONS_H_
#define WEIR_SUBMIT_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/time/time.h"
#include "weir/device_info.h"

struct CUevent_st;

#pragma GCC visibility push(default)
namespace weir {

// Each has its own queue and streams. Higher goes first, but a lower one that is waiting still gets
// a share of the launches. Work that requests share has the highest priority among them.
enum class Priority : uint8_t { kLow, kNormal, kHigh };

// Calls that compute no result, such as Pin, Evict and Locate, go by `device` alone.
struct SubmitOptions {
  // A position in Runtime::devices(). Without one, a request goes where it can start soonest. A
  // call that deals in your own streams or device memory then takes the first device.
  std::optional<int> device;
  bool reuse = true;  // If not, the request takes nothing from the cache and leaves nothing there.

  std::optional<Priority> priority;  // By default the tenant's, or kNormal.

  // Results that are not ready by then fail at once, with DeadlineExceeded or Cancelled. Work that
  // is not launched is skipped, unless another request needs it. A materialised matrix fails only
  // if its own step is skipped.
  absl::Time deadline = absl::InfiniteFuture();
  std::stop_token stop;

  std::string label;  // For statistics and traces.

  // The request starts only after what is now in this cudaStream_t, and after this cudaEvent_t as
  // it is now recorded. The caller does not wait for either. Its results are not cached.
  std::optional<CUstream_st*> after_stream;
  CUevent_st* after_event = nullptr;
};

enum class WhenFull : uint8_t {
  kWait,    // Until there is room, or the request is cancelled. A thread that may not wait goes on.
  kRefuse,  // With ResourceExhausted, before any planning.
};

// Bounds the calls of Submit, Materialize and Acquire that are unfinished, for each priority by
// itself. A tenant with less than an equal part of the limits is let in although others have
// reached them, up to twice the number of calls.
struct QueueLimits {
  size_t requests = 1 << 16;
  // Of their results and their new inputs. A call is let in while there are fewer than this. By
  // default, a quarter of the memory that the process may use.
  std::optional<size_t> bytes;
  WhenFull when_full = WhenFull::kWait;
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_SUBMIT_OPTIONS_H_
