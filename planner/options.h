#ifndef WEIR_PLANNER_OPTIONS_H_
#define WEIR_PLANNER_OPTIONS_H_

#include <cstddef>
#include <functional>
#include <limits>
#include "absl/status/status.h"
#include "kernels/products/tiling.h"
#include "lineage/stand_in.h"
#include "planner/tuning.h"

namespace weir {

struct PlanOptions {
  bool rewrites = true;
  bool fusion = true;
  bool batching = true;
  bool reuse = true;
  bool keeps_roots = false;  // Each root gets a block of its own, and is never a view of another.
  // They do not keep the request from being a routine. No plan depends on it.
  bool packs_long_steps = false;
  size_t most_nodes = std::numeric_limits<size_t>::max();
  size_t whole_budget = std::numeric_limits<size_t>::max() / 2;  // The device's.
  // That, less what users' leases take. It decides what is fused and cut into panels,
  // and never a bit of any result.
  size_t budget = whole_budget;
  // The runtime's smallest budget over kSlabsInBudget. Orders of addition depend on it, so it is
  // the same for all of a runtime's requests. See rows.h.
  size_t slab_bytes = budget / kSlabsInBudget;
  size_t largest_budget = whole_budget;  // Of the runtime's devices. It too can bear on an order.
  // The slowest device's Rates::compute. It decides what is cut for its length, and no bit either.
  double effort_per_second = std::numeric_limits<double>::infinity();
  // Fusing and batching keep more computed values alive at once, but no more than this. A tenant's
  // quota lowers it.
  size_t most_merged_bytes = std::numeric_limits<size_t>::max();
  ProductCard card;  // That of all the runtime's devices, if they agree. It bears on no bit.
  const ValueStore* store = nullptr;  // The device's, if there is one.
  Asker asker;
  // An error once the request is no longer wanted, which ends its planning. May be null. No plan
  // depends on it.
  std::function<absl::Status()> check_wanted;

  // Of a result that is computed in parts and then joined, which needs both at once.
  size_t most_joined_bytes() const { return slab_bytes * (kSlabsInBudget / 4); }
  // Of a value that can be stacked from panels, each rounded up.
  size_t most_stacked_bytes() const { return budget / 16 * 7; }
  // Of a value that is cut into panels for its own sake, and not left whole for a reader to fuse.
  size_t most_panelled_bytes() const { return whole_budget / 32 * 15; }
  // Of a step that keeps others waiting for too long.
  double long_effort() const { return kLongStepSeconds * effort_per_second; }
};

}  // namespace weir

#endif  // WEIR_PLANNER_OPTIONS_H_
