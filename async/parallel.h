// The only door to oneTBB.

#ifndef WEIR_ASYNC_PARALLEL_H_
#define WEIR_ASYNC_PARALLEL_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace weir {

// The cores that this process may use.
int CoreCount();

// Calls `body(begin, end)` for pieces that cover [0, count), of about `grain` or more, and returns
// when all are done. The caller takes part, so this never waits for a busy worker to come free.
// The pieces vary between runs: a reduction must fix its own partition, and loop over that.
void ParallelFor(int64_t count, int64_t grain, absl::FunctionRef<void(int64_t, int64_t)> body);

// memcpy, on several threads if it is large. Either pointer may be null if `bytes` is 0.
void ParallelCopy(void* to, const void* from, size_t bytes);

// From now on oneTBB has at most that many threads at work, counting one caller, in all of the
// process. Call it at most once.
void LimitParallelThreads(int threads);
// The most threads that share a ParallelFor().
int ParallelThreads();

// Starts the threads that ParallelFor() uses. oneTBB would start them as it needs them, and ends
// the process if that fails on one of its own. This throws instead, in most cases.
void StartParallelThreads();

}  // namespace weir

#endif  // WEIR_ASYNC_PARALLEL_H_
