#include "kernels/cpu_threads.h"

#include <cblas.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "async/parallel.h"

namespace weir {

absl::Status SetUpCpuThreads(int wanted) {
  static const int limit = [&] {
    if (wanted > 0) LimitParallelThreads(wanted);
    // OpenBLAS counts the cores, and knows nothing of a CPU quota.
    if (openblas_get_num_threads() > ParallelThreads()) openblas_set_num_threads(ParallelThreads());
    return ParallelThreads();
  }();
  if (wanted > 0 && std::min(wanted, CoreCount()) != limit) {
    return absl::FailedPreconditionError(absl::StrCat(
        "cpu_threads is ", wanted, ", and the process's first runtime has set it to ", limit));
  }
  StartParallelThreads();
  return absl::OkStatus();
}

}  // namespace weir
