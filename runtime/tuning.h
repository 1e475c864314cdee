// The constants that decide when and where work runs. None bears on a result.

#ifndef WEIR_RUNTIME_TUNING_H_
#define WEIR_RUNTIME_TUNING_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace weir {

// The defaults that RuntimeOptions and Materialize() document. The rest of the program needs the
// card and the host too.

constexpr size_t DefaultDeviceBudget(size_t free_bytes) { return free_bytes / 10 * 8; }
constexpr size_t DefaultCacheBudget(size_t budget) { return budget / 2; }
constexpr size_t DefaultHostPart(size_t usable_bytes) { return usable_bytes / 4; }
inline constexpr size_t kMostUnfinishedMaterializes = 64;
inline constexpr size_t kMostUnfinishedInputBytes = size_t{1} << 30;

// Submitting.

// A loop whose turns wait for Defer() runs ahead once none has ended for this long.
inline constexpr std::chrono::seconds kLoopPatience{1};
// A call that waits for room asks this often whether the calls inside can still end.
inline constexpr std::chrono::nanoseconds kThrottleCheckInterval = std::chrono::seconds(1);
// However much users have leased, a plan counts on this much. Its steps then wait for room.
constexpr size_t LeastPlannedBudget(size_t budget) { return budget / 32; }
// A function's result is copied to be cached, and so must fit twice.
constexpr size_t MostCachedCallBytes(size_t budget) { return budget / 4; }
// Generations of a loop's checkpoints without a handle. See CheckpointTrail.
inline constexpr int64_t kCheckpointsKept = 8;

// Placing, with several devices. Times are in seconds.

inline constexpr double kUploadLatency = 10e-6;
inline constexpr double kFetchLatency = 50e-6;  // Three messages, and an event.
// A copy comes whole. A larger value is computed again, which can be done in panels.
constexpr size_t MostFetchedBytes(size_t budget) { return budget / 2; }
// A shorter branch gains less than a request and a copy of its own cost. So does one that takes no
// longer than a few copies of its result, which is held on both devices.
inline constexpr double kLeastBranchSeconds = 500e-6;
inline constexpr double kLeastBranchCopies = 4;
constexpr size_t MostBranchBytes(size_t budget) { return budget / 16; }
// A copy of a table serves one version only, so its readers go to it however long they must wait.
inline constexpr double kTableCopySeconds = 1e6;
// The pace follows about the last 20 requests, and one compilation must not set it.
inline constexpr double kPaceFade = 0.95;
inline constexpr double kMostPaceSurprise = 8;

// Scheduling.

// How many steps may be ahead of the device. CUDA makes a launch wait once about a thousand are
// queued, and a solver takes a dozen. Few are low, since a launched step cannot be promoted.
inline constexpr size_t kNormalStreamSlots = 64;
inline constexpr size_t kUrgentStreamSlots = 16;
inline constexpr size_t kLowStreamSlots = 4;
inline constexpr int kUrgentStreams = 2;
// What is launched cannot be cancelled or passed. Past this many seconds of it, a priority launches
// only enough to keep each of its streams busy.
inline constexpr double kMostSecondsAhead = 20e-3;
// A request that takes less is short. Beside longer ones, it has a stream and slots of its own.
inline constexpr double kShortSeconds = 500e-6;
inline constexpr size_t kShortUploadBytes = size_t{1} << 20;
inline constexpr size_t kShortStreamSlots = 16;
// Longer requests fall into classes, each this many times as long as the last. Classes share the
// device, and within one requests go in order, so that few have values on the device at once.
inline constexpr double kSizeClassRatio = 8;
inline constexpr int kSizeClasses = 8;
// A wide request's steps are counted, and arrive, a few at a time, so that the actor reads its mail
// in between.
inline constexpr size_t kMostArrivalsInTurn = 256;
// After this many the actor reads its mail and polls again.
inline constexpr int kMostStartsInTurn = 8;
// After this many a lower priority gets a launch, so that it cannot starve.
inline constexpr int kMostPassedOver = 8;
// How far to look for a step that needs no upload, and how many such may overtake one.
inline constexpr int kOvertakingWindow = 64;
// So that polling callers' streams takes a small part of the actor's time, however many there are.
inline constexpr int kRestPerCallerPoll = 8;
inline constexpr size_t kMostCallersPolled = 256;  // At a time.
// As many as may run blocking steps at once, so that a steady load starts no thread.
inline constexpr size_t kMostIdleThreads = 16;

// Executables.

inline constexpr size_t kMostExecutables = 2048;
inline constexpr size_t kMostExecutableVertices = 1 << 18;  // In the graphs of them all.
// The recent products that a device remembers, so as to store one that is asked for again.
inline constexpr size_t kSightedProducts = 1 << 16;
// A request is packed into a routine if no step moves more than a GPU does in the time of a launch.
inline constexpr double kMostBriefStepEffort = 32 << 20;
// So is one of many steps that are short on average, since the actor would take about as long over
// each as the device. Once started it cannot be cancelled or passed, so its time is bounded.
inline constexpr size_t kLeastShortSteps = 8;
inline constexpr double kMostShortStepSeconds = 250e-6;
inline constexpr double kMostRoutineSeconds = kMostSecondsAhead / 2;
// So is one of many tasks that each take the device less time than the actor takes over a step. A
// lane then calls them in turn, on one stream.
inline constexpr size_t kLeastLiveTasks = 32;
inline constexpr double kMostLiveTaskSeconds = 25e-6;
// A routine holds all its memory at once. Step by step, a larger request needs less.
constexpr size_t MostRoutineBytes(size_t budget) { return budget / 16; }
// A batch mostly reads what its requests share, which any plan would need at once.
constexpr size_t MostBatchRoutineBytes(size_t budget) { return budget / 4; }
// Routines of about one size get blocks of one size, which they can take over from each other.
constexpr size_t LeastRoutineBytes(size_t budget) {
  return std::min<size_t>(budget / 256, 1 << 20);
}
// Workspace that a kernel can do without must not push data off the device.
constexpr size_t MostOptionalWorkspace(size_t budget) { return budget / 16; }

// Formulas and batches.

// Matching a graph against a formula is not cancelled, so it must be brief.
inline constexpr size_t kMostFormulaVertices = 1 << 13;
// The first run compiles. An executable is kept, and packed, when it is needed again, and that run
// is timed.
inline constexpr int kRunsToPack = 2;
inline constexpr size_t kMostBindings = 8;        // Of one formula.
inline constexpr size_t kMostTracings = 1 << 14;  // Of one compiled function.
// About what the host takes between one small batch and the next, which other batches can use.
inline constexpr double kSecondsBetweenBatches = 25e-6;
// The waiting requests that a queue's first batch is chosen from.
inline constexpr size_t kFirstReach = 1024;
// Buckets double up to 32 rows, which cost a GPU little more than one. Past 128, padding adds a
// quarter at most.
inline constexpr uint64_t kLeastRowsBetweenLargeBuckets = 32;
inline constexpr uint64_t kBucketsInOctave = 4;
inline constexpr int64_t kMostBatchRows = 1 << 16;
// The time that a batch's rows may add to reading what they share: this much, or so many times
// that. By then each further row costs what it would in another batch.
inline constexpr double kMostBatchSeconds = 2e-3;
inline constexpr double kMostBatchGrowth = 4;
// A request may wait for the batches ahead before its own runs.
inline constexpr double kBatchesInDeadline = 4;
constexpr size_t MostBatchValueBytes(size_t budget) { return budget / 8; }
// The first constants of a formula, in which the requests of a batch may differ.
inline constexpr size_t kMostPromoted = 16;

// Lanes.

// Each spins while it is busy. Its callers and the actor need cores too, and a lane that has to
// share one stalls its requests for a time slice.
constexpr int NormalLanes(int cores) { return std::clamp(cores * 3 / 8, 2, 8); }
inline constexpr int kUrgentLanes = 2;
// For routines that are not short, at normal priority: one runs while the other is answered and
// filled again. The other priorities have one each.
inline constexpr int kLongLanes = 2;
// Under steady traffic too, a lease must end by itself.
inline constexpr std::chrono::milliseconds kLongestKeptLease{50};
// A lane takes the scratch of the largest routine that has had the same inputs within this time.
inline constexpr std::chrono::seconds kScratchMemory{1};
constexpr size_t MostSharedScratch(size_t budget) { return budget / 64; }
// Any more go to the actor, which can give them another lane.
inline constexpr int kMostPendingOnLane = 8;
// A lane that has at most so many calls to answer takes its next routine meanwhile.
inline constexpr size_t kMostCallsAnsweredSoon = 8;
// A caller that copies its own inputs holds the lane's mutex meanwhile.
inline constexpr size_t kMostStagedByCaller = size_t{64} << 10;

// Tables.

// Room that is spare is scanned too, and with its bookkeeping must stay within a quarter of the
// table. Each row is copied about eight times as a table grows.
constexpr int64_t GrownCapacity(int64_t rows) { return rows + std::max<int64_t>(rows / 8, 8); }
// A larger column is kept in panels, or no step that read it would have room for a result.
constexpr size_t MostWholeColumnBytes(size_t budget) { return budget / 8 * 7; }
// A writer lets this many changed rows pile up on the host. Sending them may reload the table, so
// they are a fixed part of it, with about this much to index each. Fewer are not worth a request.
constexpr size_t MostUnsentRows(size_t rows, size_t row_bytes) {
  constexpr size_t kIndexBytes = 64;
  return std::max<size_t>(rows * row_bytes / 64, 64 << 10) / (row_bytes + kIndexBytes);
}

// Housekeeping.

// The actor asks the driver how full the card is, and gives memory back if it is short.
inline constexpr std::chrono::seconds kTidyInterval{1};
constexpr bool IsCardShort(size_t free_bytes, size_t total) { return free_bytes < total / 32; }
// Asking could hold up launches, so under steady traffic it does only if it has this much to give.
constexpr size_t LeastBytesToGiveBack(size_t budget) { return budget / 256; }
inline constexpr double kTrimmedWhenCardIsShort = 0.5;  // Of the cached bytes.
// Host cells that the actor leaves to another thread to free.
inline constexpr size_t kSlowToFreeBytes = size_t{1} << 20;
// Names and labels are users' text, and so unbounded. Later ones are counted together.
inline constexpr size_t kMostNamesInStats = 1024;

}  // namespace weir

#endif  // WEIR_RUNTIME_TUNING_H_
