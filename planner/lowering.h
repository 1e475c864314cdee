// Turns a group of vertices into a fused program.

#ifndef WEIR_PLANNER_LOWERING_H_
#define WEIR_PLANNER_LOWERING_H_

#include <cstdint>
#include <vector>

#include "kernels/fused/program.h"
#include "planner/graph.h"
#include "planner/space.h"

namespace weir {

struct Lowered {
  Program program;                         // Its inputs and outputs are the cluster's, in order.
  absl::InlinedVector<uint64_t, 4> reads;  // For each output, a bit for each input that it uses.
};

Lowered Lower(const Graph& graph, const Cluster& cluster, const Space& space);

}  // namespace weir

#endif  // WEIR_PLANNER_LOWERING_H_
