// The constants of distributed/, with their reasons.

#ifndef WEIR_DISTRIBUTED_TUNING_H_
#define WEIR_DISTRIBUTED_TUNING_H_

#include <chrono>
#include <cstddef>

#include "absl/time/time.h"

namespace weir {

// How often a rank sends a heartbeat and looks for notices. An idle group wakes no more than this.
inline constexpr std::chrono::milliseconds kHeartbeatPeriod{200};
// Five heartbeats, so that one that is late is no failure.
inline constexpr absl::Duration kLeastPatience = absl::Seconds(1);
// A longer gap between two polls means that this process was not running.
inline constexpr std::chrono::milliseconds kLongestCountedGap = 2 * kHeartbeatPeriod;
// How long a failed rank tries to get its notices out. The others then notice its silence instead.
inline constexpr absl::Duration kNoticeTime = absl::Seconds(1);

// MPI counts in int, and buffers what it adds. Each piece has the whole patience.
inline constexpr size_t kPieceBytes = size_t{16} << 20;
// MPI moves cells only while it is polled, so a rank does not nap until a piece has taken this
// long.
inline constexpr std::chrono::seconds kPieceSpinTime{1};

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_TUNING_H_
