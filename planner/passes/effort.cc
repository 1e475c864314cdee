#include "ops/tuning.h"
#include "planner/passes/passes.h"

#include <algorithm>
#include <optional>
#include "ops/segments.h"

namespace weir {
namespace {

double Real(auto count) { return static_cast<double>(count); }

// Bags read a row of the table for each id.
size_t BytesRead(const Node& node, size_t input, Shape shape) {
  if (input == SegmentInput::kTable && IsBags(node)) shape.rows = ReducedRowsOf(node).rows;
  return shape.bytes();
}

double BytesMoved(const Graph& graph, const PlanStep& step) {
  size_t read = 0;
  size_t written = 0;
  const Vertex& first = graph.vertices[step.members[0]];
  for (size_t i = 0; i < step.inputs.size(); ++i)
    read += BytesRead(*first.node, i, step.inputs[i].shape);
  for (const PlanOutput& output : step.outputs) written += output.shape.bytes();
  // Memory comes 64 bytes at a time.
  if (first.node->def().traits().reads_only_its_result) {
    read = std::min(read, std::max<size_t>(written, first.shape().rows * 64));
  }
  return Real(read + written);
}

}  // namespace

double EffortOf(const Node& node) {
  const Op op = node.kind();
  if (IsSource(node) || IsView(node) || op == Op::kOutput) return 0;
  size_t bytes = node.shape().bytes();
  if (op == Op::kCell || op == Op::kCast || node.def().traits().reads_only_its_result)
    return Real(bytes);
  for (size_t i = 0; i < node.inputs().size(); ++i)
    bytes += BytesRead(node, i, node.inputs()[i]->shape());
  return Real(bytes) + node.def().Flops(node).value_or(0) / kFlopsPerByte;
}

void EstimateEfforts(Draft& draft) {
  const Graph& graph = draft.graph;
  std::vector<double> cheap_before(graph.vertices.size());
  for (PlanStep& step : draft.plan.steps) {
    if (draft.poll.IsCancelled()) return;
    double effort = BytesMoved(graph, step);
    bool computes = false;
    for (int member : step.members) {
      const Node& node = *graph.vertices[member].node;
      const std::optional<double> flops = node.def().Flops(node);
      effort += flops.value_or(0) / kFlopsPerByte;
      computes |= flops.has_value();
    }
    double before = 0;
    for (const PlanInput& input : step.inputs)
      before = std::max(before, cheap_before[input.vertex]);
    for (PlanOutput& output : step.outputs) {
      output.effort = std::max(effort / Real(step.outputs.size()), 1.0);
      // It differs from the members' if it was rewritten.
      const Op op = output.vertex == PlanOutput::kUnasked
                        ? Op::kOutput
                        : graph.vertices[output.vertex].known_as().kind();
      output.is_expensive = computes || op == Op::kMatMul || op == Op::kReduce ||
                            op == Op::kRBind || op == Op::kCBind ||
                            before + output.effort >= kExpensiveEffort * Real(output.shape.bytes());
      if (!output.is_expensive) cheap_before[output.vertex] = before + output.effort;
    }
  }
}

}  // namespace weir
