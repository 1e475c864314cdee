// The constants that decide how memory is recycled, copied and evicted. None bears on a result.

#ifndef WEIR_MEMORY_TUNING_H_
#define WEIR_MEMORY_TUNING_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "base/host_memory.h"
#include "base/shape.h"

namespace weir {

// Recycling blocks.

// Whether a block of `larger` bytes may be recycled for `bytes`, which spares a call of the driver.
constexpr bool IsNearSize(size_t larger, size_t bytes) { return larger - bytes <= bytes / 4; }
// With fewer spare bytes than this, streams would take turns at the same blocks.
constexpr size_t FewSpareBytes(size_t budget) { return budget / 16; }
// Spares of sizes that never come back must not fill a budget that the work does not need.
constexpr size_t MostPoolBytes(size_t most_used) { return 2 * most_used; }
// Of one size. The newest are the likeliest to come from the stream that is asking.
inline constexpr size_t kNewestSparesTried = 16;

// Copying.

// The most that an actor copies on the host by itself, which takes a few microseconds.
constexpr size_t SmallCopyBytes(size_t budget) {
  return std::clamp<size_t>(RoundUp(budget / 1024, kBlockAlignment), 4 << 10, 64 << 10);
}
// How many such uploads may be in flight. Any more go by the upload thread.
inline constexpr size_t kSmallUploadSlots = 32;
// Larger copies go through pinned chunks, which are kept small beside a small budget.
constexpr size_t StagingChunkBytes(size_t budget) {
  return std::clamp<size_t>(RoundUp(budget / 16, kBlockAlignment), 1 << 10, 8 << 20);
}
// One for the host to fill, one for the stream to carry, and one so that neither waits.
inline constexpr size_t kStagingChunks = 3;
// Pinning is slow, and a spill may have to wait for a whole slab of the host cache.
inline constexpr size_t kLargestPinnedSlab = size_t{256} << 20;
// A large pageable input that keeps coming back gets a pinned copy, while there is ample room.
constexpr bool DeservesPinnedCopy(size_t bytes, int64_t uploads, size_t host_used,
                                  size_t host_budget) {
  return uploads >= 3 && bytes >= size_t{1} << 20 && host_used + bytes <= host_budget / 2;
}

// Changing a table's rows.

// The actor fills a slot in some tens of microseconds. Each changed column of a request takes one.
inline constexpr size_t kSwapSlotBytes = size_t{512} << 10;
inline constexpr size_t kSwapSlots = 8;
inline constexpr size_t kMostSwappedRowBytes = kSwapSlotBytes / 2;
// Rows that wait on the host. Under malloc's threshold for mapping memory, which is slow.
inline constexpr size_t kRowPageBytes = size_t{64} << 10;
// How long the queue waits for the stream of a lease that its user has ended, to spare a copy of
// the block. That stream may never finish.
inline constexpr std::chrono::milliseconds kEndedLeasePatience{20};

// Evicting.

// For this many leases after a value had to be copied out, more are copied ahead of need. That
// starts and stops by how much could be had without a copy.
inline constexpr int kWriteBackLeases = 256;
constexpr size_t WriteBackStartBytes(size_t budget) { return budget / 8; }
constexpr size_t WriteBackStopBytes(size_t budget) { return budget / 4; }
// What short requests may take of the room that a waiting one has made.
constexpr size_t MostPassingBytes(size_t budget) { return budget / 16; }
// After this many, a lease is refused rather than tried for ever.
inline constexpr int kMostFailedSpills = 3;
// Bounds the pause of sorting victims, when memory first runs short.
inline constexpr size_t kMostUnsortedVictims = 4096;

// Cached values.

// Bounds the host memory that describes them, however small they are. A tenant gets the same part
// of these places as of the cache's bytes, but never too few to be of use.
inline constexpr size_t kMostCachedValues = 1 << 16;
inline constexpr size_t kLeastCachedValuesOfTenant = 256;
// The rest of the host cache is for values that are needed.
constexpr size_t MostCachedOnHost(size_t host_budget, size_t cache_budget) {
  return std::min(host_budget / 2, 4 * cache_budget);
}
// One that is on its way to the host keeps its block until it is there, so few may wait their turn.
constexpr size_t MostDemotingBytes(size_t budget) { return budget / 4; }

}  // namespace weir

#endif  // WEIR_MEMORY_TUNING_H_
