// A request, compiled.

#ifndef WEIR_RUNTIME_EXECUTABLE_EXECUTABLE_H_
#define WEIR_RUNTIME_EXECUTABLE_EXECUTABLE_H_

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "base/sightings.h"
#include "kernels/kernel.h"
#include "planner/plan.h"
#include "planner/signature.h"
#include "runtime/executable/routine.h"

namespace weir {

// A plan and its kernels, for one device. It serves any graph with its signature: the graph's
// claimed vertices are its inputs, and its scalars are its arguments. A request runs it step by
// step or, if it is small, packed into a Routine.
//
// Thread-safe. The plan and the kernels never change; routines are only added.
class Executable {
 public:
  // It may consume the step. A kernel that `borrows` a task does not keep it alive.
  using MakeKernel = absl::FunctionRef<std::unique_ptr<Kernel>(PlanStep& step, bool borrows)>;

  // One request's use of one step's kernel.
  struct Launch {
    std::shared_ptr<Kernel> kernel;
    std::optional<Future<void>> compiled;  // Nothing if there is no need to wait.
    ScalarWords scalars;
  };

  // For one request: it has no kernels to share.
  explicit Executable(std::shared_ptr<const Plan> plan);
  // Makes the kernels that requests can share, and starts compiling them. It is left incomplete if
  // the request is cancelled meanwhile.
  Executable(std::shared_ptr<const Plan> plan, const Graph& graph, MakeKernel make,
             const PlanOptions& options = {});

  const std::shared_ptr<const Plan>& plan() const { return plan_; }
  // Whether it has every kernel that can be shared. It keeps none that was still compiling, since
  // that may yet fail.
  bool is_complete() const { return is_complete_; }

  // Tasks and steps on sparse values get a new kernel each time.
  Launch LaunchFor(const Graph& graph, size_t step, MakeKernel make) const;

  // The whole request as one call of a routine. Nothing if it is too large, if a kernel cannot be
  // recorded, or if that would hide a value from the reuse cache. `drawn` has the random values
  // that requests have asked for.
  std::optional<RoutineCall> Pack(const Graph& graph, const PlanOptions& options, MakeKernel make,
                                  Sightings& drawn) const;

 private:
  using Vertices = absl::InlinedVector<int, 4>;

  // What a routine depends on, besides the signature.
  struct Variant {
    friend bool operator==(const Variant&, const Variant&) = default;

    Vertices fresh;  // These inputs travel with it.
    Key live_tasks;  // Those that are not capturable.
    bool packs_long_steps;
  };
  struct Packing {
    Variant variant;
    std::shared_ptr<Routine> routine;  // Null if none suits.
    std::vector<int> draws;            // It may hide these only the first time they are asked for.
  };
  static constexpr size_t kMostPackings = 8;

  const Packing* PackingFor(const Graph& graph, const PlanOptions& options, MakeKernel make) const;
  std::shared_ptr<Routine> MakeRoutine(const Graph& graph, const PlanOptions& options,
                                       MakeKernel make) const;

  const std::shared_ptr<const Plan> plan_;
  std::vector<std::shared_ptr<Kernel>> kernels_;  // By step. Null where none is shared.
  bool is_complete_ = false;

  // The first `packing_count_` are immutable, and are read without the mutex.
  mutable std::array<std::unique_ptr<const Packing>, kMostPackings> packings_;
  mutable std::atomic<size_t> packing_count_ = 0;
  mutable std::mutex packing_mutex_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_EXECUTABLE_H_
