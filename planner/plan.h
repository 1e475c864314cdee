// The steps that compute a graph's roots: a pure function of the graph and its claims.

#ifndef WEIR_PLANNER_PLAN_H_
#define WEIR_PLANNER_PLAN_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <variant>
#include <vector>

#include "kernels/fused/program.h"
#include "kernels/kernel.h"
#include "kernels/products/selection.h"
#include "kernels/slabs.h"
#include "planner/graph.h"

namespace weir {

// Cells that lie in the stored value of `vertex`.
struct PlanInput {
  bool is_contiguous() const { return gap == 0 && !is_transposed; }
  // The cells from the start of one stored row to the start of the next.
  int64_t stride() const { return is_transposed ? shape.rows : shape.cols + gap; }
  // Whether it starts at a multiple of 16 bytes and, if it has gaps, each row does.
  bool is_aligned() const {
    return offset % 16 == 0 && (gap == 0 || stride() * SizeOf(shape.dtype) % 16 == 0);
  }
  bool operator==(const PlanInput&) const = default;

  int vertex = 0;
  size_t offset = 0;  // Bytes.
  Shape shape;
  int64_t gap = 0;  // The cells between two rows, which a slice of columns leaves out.
  bool is_transposed =
      false;  // It is stored column by column. Only fused work reads such an input.
};

// The inputs of a step that can fail one of its outputs. By default, all.
struct Reads {
  size_t begin = 0;
  size_t end = std::numeric_limits<size_t>::max();
  uint64_t bits = ~uint64_t{0};  // For those among the first 64.

  bool Has(size_t input) const { return input >= 64 || (bits >> input & 1) != 0; }
};

struct PlanOutput {
  static constexpr int kUnasked = -1;  // One of an operator's several results, which nobody wants.

  int vertex = kUnasked;
  Shape shape;
  Reads reads;
  double effort = 0;  // Its share of the step's. See planner/passes/passes.h.
  bool is_expensive = false;
};

struct FusedWork {
  Program program;
  std::vector<int> literals;  // As in Lowered.
  bool is_aligned = true;     // Every full-size input starts at a multiple of 16 bytes.
};

// One operator, or a batch of like ones.
struct OpWork {
  absl::InlinedVector<Node*, 1> nodes;  // Those of the members. Only StepOn() sets them.
  Likeness::MakeKernel make_batch = nullptr;
};

// A product, which is the last member and has the first two inputs, and what is done with it.
struct ProductWork {
  const Program* program() const { return epilogue.has_value() ? &epilogue->program : nullptr; }

  Shape shape;  // The product's.
  // Its input 0 is the product, and the rest are the step's other inputs.
  std::optional<FusedWork> epilogue;
  std::optional<Selection> selection;  // Which the first member makes.
  Node* node = nullptr;                // Only StepOn() sets these two.
  Node* first = nullptr;
};

struct PlanStep {
  double effort() const {
    double total = 0;
    for (const PlanOutput& output : outputs) total += output.effort;
    return total;
  }

  std::variant<OpWork, FusedWork, ProductWork> work;
  absl::InlinedVector<int, 8> members;  // The vertices that it computes.
  absl::InlinedVector<PlanInput, 3> inputs;
  absl::InlinedVector<PlanOutput, 1> outputs;
  Slabs slabs;
};

struct Plan {
  // Depth first: each step comes after its inputs' steps, and soon after, so few values are alive.
  std::vector<PlanStep> steps;
  std::vector<PlanInput> roots;  // Meaningless for a root that is an error.
};

// It names no node, and serves any graph with the same signature, through the calls below.
// It fails only if the request is cancelled.
absl::StatusOr<Plan> MakePlan(const Graph& graph, const PlanOptions& options);

// The step with `graph`'s nodes, to make its kernel from.
PlanStep StepOn(const Graph& graph, PlanStep step);
// The node that an output is known as, and the key of its value.
const Node& NodeOfOutput(const Graph& graph, const PlanStep& step, size_t output);
Key KeyOfOutput(const Graph& graph, const PlanStep& step, size_t output);

// The effort of one operator before any planning, on the guess that cell-wise ones will fuse.
double EffortOf(const Node& node);

}  // namespace weir

#endif  // WEIR_PLANNER_PLAN_H_
