#include "planner/effort.h"

#include <algorithm>
#include <optional>

namespace weir {
namespace {

constexpr double kFlopsPerByte = 12;
// Factorisations and sorts run far below the peak of products.
constexpr double kSolverPenalty = 10;

double Real(auto count) { return static_cast<double>(count); }

// Nothing for an operator that only moves, maps or reduces cells.
std::optional<double> Flops(const Node& node) {
  const Shape& a = node.inputs().empty() ? node.shape() : node.inputs()[0]->shape();
  const double cells = Real(node.shape().cells());
  switch (node.op().op) {
    case Op::kMatMul:
      return 2 * cells * Real(node.op().ints[0] != 0 ? a.rows : a.cols);
    case Op::kExtension:
      return Real(a.rows) * Real(node.op().ints[2]);
    case Op::kSolve:
    case Op::kCholesky:
    case Op::kLeastSquares:
      return kSolverPenalty * Real(a.cells()) * Real(a.cols + node.shape().cols);
    case Op::kSolveTriangular:
      return kSolverPenalty * cells * Real(a.rows);
    case Op::kSymmetricEigen:
    case Op::kSvd:
      return 20 * kSolverPenalty * Real(a.cells()) * Real(std::min(a.rows, a.cols));
    case Op::kSort:
    case Op::kTopK:
      return 16 * kFlopsPerByte * Real(a.bytes());
    case Op::kTask:
    case Op::kCall:
    case Op::kUserCell:
    case Op::kUserRow:
    case Op::kSparseFused:
    case Op::kToSparse:
      return 0;
    default:
      return node.shape().is_sparse() ? std::optional(0.0) : std::nullopt;
  }
}

double BytesMoved(const Graph& graph, const PlanStep& step) {
  size_t read = 0;
  size_t written = 0;
  for (const PlanInput& input : step.inputs) read += input.shape.bytes();
  for (const PlanOutput& output : step.outputs) written += output.shape.bytes();
  // These read only what they write, but memory comes 64 bytes at a time.
  const Vertex& first = graph.vertices[step.members[0]];
  if (first.op() == Op::kSlice || first.op() == Op::kGatherRows) {
    read = std::min(read, std::max<size_t>(written, first.shape().rows * 64));
  }
  return Real(read + written);
}

}  // namespace

double EffortOf(const Node& node) {
  const Op op = node.op().op;
  if (IsSource(node) || IsView(node) || op == Op::kOutput) return 0;
  size_t bytes = node.shape().bytes();
  if (op == Op::kCell || op == Op::kCast || op == Op::kSlice || op == Op::kGatherRows)
    return Real(bytes);
  for (const NodePtr& input : node.inputs()) bytes += input->shape().bytes();
  return Real(bytes) + Flops(node).value_or(0) / kFlopsPerByte;
}

void EstimateEfforts(const Graph& graph, Plan& plan) {
  std::vector<double> cheap_before(graph.vertices.size());
  for (PlanStep& step : plan.steps) {
    double effort = BytesMoved(graph, step);
    bool computes = false;
    for (int member : step.members) {
      const std::optional<double> flops = Flops(*graph.vertices[member].node);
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
                        : graph.vertices[output.vertex].known_as().op().op;
      output.is_expensive = computes || op == Op::kMatMul || op == Op::kReduce ||
                            op == Op::kRBind || op == Op::kCBind ||
                            before + output.effort >= 8 * Real(output.shape.bytes());
      if (!output.is_expensive) cheap_before[output.vertex] = before + output.effort;
    }
  }
}

}  // namespace weir
