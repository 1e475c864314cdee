// One device's executables, for requests that recur.

#ifndef WEIR_RUNTIME_EXECUTABLE_EXECUTABLE_CACHE_H_
#define WEIR_RUNTIME_EXECUTABLE_EXECUTABLE_CACHE_H_

#include <atomic>
#include <memory>
#include <mutex>

#include "base/lru.h"
#include "base/sightings.h"
#include "runtime/executable/executable.h"
#include "runtime/tuning.h"

namespace weir {

// Thread-safe. It keeps an executable when it sees its signature for the second time, so requests
// that never recur displace nothing.
class ExecutableCache {
 public:
  // Plans the graph unless it has its executable. If it `will_recur`, that is kept at first sight.
  // It fails only if the request is cancelled.
  absl::StatusOr<std::shared_ptr<const Executable>> For(const Graph& graph,
                                                        const PlanOptions& options,
                                                        Executable::MakeKernel make,
                                                        bool will_recur);

  // Lets go of the kernels, and so of what they hold of CUDA's libraries.
  void Clear();

  Sightings& drawn() { return drawn_; }  // For Executable::Pack().

  // How often the planner has run.
  int64_t plans() const { return plans_; }

 private:
  std::shared_ptr<const Executable> Find(const Key& signature);

  std::atomic<int64_t> plans_ = 0;
  Sightings sighted_{1 << 14};
  Sightings drawn_{1 << 12};
  std::mutex mutex_;  // Guards the next.
  Lru<Key, std::shared_ptr<const Executable>> kept_{kMostExecutables, kMostExecutableVertices};
};

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_EXECUTABLE_CACHE_H_
