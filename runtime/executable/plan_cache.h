// One device's plans and routines, for requests that recur.

#ifndef WEIR_RUNTIME_EXECUTABLE_PLAN_CACHE_H_
#define WEIR_RUNTIME_EXECUTABLE_PLAN_CACHE_H_

#include <atomic>
#include <memory>
#include <mutex>

#include "base/lru.h"
#include "base/sightings.h"
#include "planner/plan.h"
#include "planner/signature.h"
#include "runtime/executable/routine.h"

namespace weir {

// Thread-safe. It keeps a plan or a routine when it sees its signature for the second time.
class PlanCache {
 public:
  using MakeKernel = absl::FunctionRef<std::unique_ptr<Kernel>(PlanStep&)>;

  Plan PlanFor(const Graph& graph, const Signature& signature, const PlanOptions& options);

  // Null if the graph is new, or does not suit a routine.
  std::shared_ptr<Routine> RoutineFor(const Graph& graph, const Signature& signature,
                                      const PlanOptions& options, MakeKernel make_kernel);

  // How often the planner has run.
  int64_t plans() const { return plans_; }

 private:
  static constexpr size_t kMostEntries = 2048;
  static constexpr size_t kMostVertices = 1 << 18;  // In the graphs of all entries.

  std::atomic<int64_t> plans_ = 0;
  Sightings sighted_{1 << 14};
  std::mutex mutex_;
  Lru<Key, std::shared_ptr<const Plan>> outlines_{kMostEntries, kMostVertices};
  Lru<Key, std::shared_ptr<Routine>> routines_{kMostEntries, kMostVertices};  // Null if none suits.
};

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_PLAN_CACHE_H_
