// The one limit on the threads of oneTBB and OpenBLAS, each of which has a pool for the process.

#ifndef WEIR_KERNELS_CPU_THREADS_H_
#define WEIR_KERNELS_CPU_THREADS_H_

#include "absl/status/status.h"

namespace weir {

// Takes RuntimeOptions::cpu_threads. The first call sets the limit for good, since OpenBLAS adds in
// another order on other threads. A later one fails if it names another number. Thread-safe.
absl::Status SetUpCpuThreads(int wanted);

}  // namespace weir

#endif  // WEIR_KERNELS_CPU_THREADS_H_
