// Turns a group of vertices into a fused program.

#ifndef WEIR_PLANNER_PASSES_LOWERING_H_
#define WEIR_PLANNER_PASSES_LOWERING_H_

#include <cstdint>
#include <vector>

#include "kernels/fused/program.h"
#include "planner/graph.h"
#include "planner/passes/space.h"

namespace weir {

struct Lowered {
  Program program;                         // Its inputs and outputs are the cluster's, in order.
  absl::InlinedVector<uint64_t, 4> reads;  // For each output, a bit for each input that it uses.
  std::vector<int> literals;               // The vertices that its scalars come from.
};

Lowered Lower(const Graph& graph, const Cluster& cluster, const Space& space, size_t slab_bytes);

}  // namespace weir

#endif  // WEIR_PLANNER_PASSES_LOWERING_H_
