// Ordering Weir's work and the streams of the program around it.

#ifndef WEIR_RUNTIME_JOBS_CALLER_STREAMS_H_
#define WEIR_RUNTIME_JOBS_CALLER_STREAMS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "weir/device_info.h"
#include "weir/submit_options.h"

namespace weir {

// A point in a stream that is not Weir's. Null on the CPU, where there is nothing to wait for.
using CallerPoint = std::shared_ptr<CUevent_st>;

// Any thread may call these. None waits.
absl::StatusOr<CallerPoint> RecordOn(const DeviceInfo& device, CUstream_st* stream);
// After `after_stream` and `after_event` as they are now. Null if neither is given.
absl::StatusOr<CallerPoint> RecordAfter(const DeviceInfo& device, const SubmitOptions& options);

// On a thread of Weir's: makes `stream` wait.
absl::Status Await(CUstream_st* stream, const CallerPoint& point);
// The same, for a point that is not null: asks, and does not wait.
absl::StatusOr<bool> HasPassed(const CallerPoint& point);

}  // namespace weir

#endif  // WEIR_RUNTIME_JOBS_CALLER_STREAMS_H_
