#include "planner/graph.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "lineage/task_call.h"
#include "planner/panels.h"
#include "planner/rewrites.h"

namespace weir {
namespace {

// A node that a user can still reach is kept once it is this far from the last kept value: six
// steps, or four times as many operators of the kind that fuse.
constexpr int kCheckpointDistance = 24;

int DistanceOf(const Node& node) {
  const Op op = node.op().op;
  if (IsSource(node) || op == Op::kOutput) return 0;
  return op == Op::kCell || op == Op::kCast || IsView(node) ? 1 : 4;
}

class Walk {
 public:
  Walk(const PlanOptions& options, Probe probe) : options_(options), probe_(probe) {}

  Graph Run(absl::Span<const NodePtr> roots) && {
    for (const NodePtr& root : roots) {
      const absl::Status status = Visit(root);
      stack_.clear();
      if (!status.ok()) {
        graph_.roots.emplace_back(status);
        continue;
      }
      const int index = index_[root->key()];
      graph_.roots.emplace_back(index);
      Vertex& vertex = graph_.vertices[index];
      vertex.must_store |= options_.keeps_roots || !IsView(*vertex.node);
    }
    return std::move(graph_);
  }

 private:
  struct Frame {
    const NodePtr* node;
    NodePtr replacement;
    size_t visited = 0;
  };

  absl::Status Visit(const NodePtr& root) {
    WEIR_RETURN_IF_ERROR(Enter(root));
    while (!stack_.empty()) {
      Frame& frame = stack_.back();
      const Nodes& inputs = (*frame.node)->inputs();
      if (frame.visited == (frame.replacement != nullptr ? 1 : inputs.size())) {
        Leave(frame);
        stack_.pop_back();
      } else if (frame.replacement != nullptr) {
        ++frame.visited;
        WEIR_RETURN_IF_ERROR(Enter(frame.replacement));
      } else {
        WEIR_RETURN_IF_ERROR(Enter(inputs[frame.visited++]));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Enter(const NodePtr& node) {
    WEIR_RETURN_IF_ERROR(node->status());
    if (index_.contains(node->key())) return absl::OkStatus();
    WEIR_ASSIGN_OR_RETURN(Claim claim, probe_(node));
    if (claim) {
      Add({.node = node.get(), .claim = std::move(claim)}, 0);
      return absl::OkStatus();
    }
    Frame frame = {.node = &node};
    std::optional<Matrix> better = SplitIntoPanels(node, options_.budget);
    if (!better.has_value() && options_.rewrites) better = Rewrite(*node);
    if (better.has_value()) {
      frame.replacement = NodeOf(*better);
      graph_.rewritten.push_back(frame.replacement);
    }
    stack_.push_back(std::move(frame));
    return absl::OkStatus();
  }

  void Leave(const Frame& frame) {
    const NodePtr& node = *frame.node;
    int index = 0;
    if (frame.replacement != nullptr) {
      index = index_[frame.replacement->key()];
      index_[node->key()] = index;
    } else {
      Vertex vertex = {.node = node.get()};
      int distance = 0;
      for (const NodePtr& input : node->inputs()) {
        vertex.inputs.push_back(index_[input->key()]);
        distance = std::max(distance, distances_[vertex.inputs.back()]);
      }
      index = Add(std::move(vertex), RunsOnce(*node) ? 0 : distance + DistanceOf(*node));
    }
    // A larger value may exist only inside a fused kernel.
    const bool fits = node->shape().bytes() <= options_.budget / 2;
    if (distances_[index] > kCheckpointDistance && node->has_handle() && fits) {
      graph_.checkpoints.push_back({node, index});
      graph_.vertices[index].must_store = true;
      distances_[index] = 0;
    }
  }

  int Add(Vertex vertex, int distance) {
    const int index = static_cast<int>(graph_.vertices.size());
    index_[vertex.node->key()] = index;
    vertex.awaits_user =
        vertex.claim ? vertex.claim->awaits_user()
                     : vertex.op() == Op::kTask && TaskCallOf(*vertex.node).task->options.blocking;
    for (int input : vertex.inputs) vertex.awaits_user |= graph_.vertices[input].awaits_user;
    graph_.vertices.push_back(std::move(vertex));
    distances_.push_back(distance);
    return index;
  }

  const PlanOptions& options_;
  const Probe probe_;
  Graph graph_;
  std::vector<int> distances_;
  absl::flat_hash_map<Key, int> index_;
  std::deque<Frame> stack_;  // A frame may point into the one below it.
};

}  // namespace

Graph Gather(absl::Span<const NodePtr> roots, const PlanOptions& options, Probe probe) {
  return Walk(options, probe).Run(roots);
}

bool IsSource(const Node& node) { return node.op().op == Op::kFill || node.op().op == Op::kIndex; }

bool IsView(const Node& node) {
  const Shape& shape = node.shape();
  switch (node.op().op) {
    case Op::kReshape:
      return true;
    case Op::kTranspose:
      return shape.rows == 1 || shape.cols == 1;
    case Op::kSlice:
      return node.op().ints[2] == 0 &&
             (shape.rows == 1 || shape.cols == node.inputs()[0]->shape().cols);
    default:
      return false;
  }
}

}  // namespace weir
