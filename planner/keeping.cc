#include "planner/keeping.h"

#include <algorithm>
#include <ranges>

#include "absl/hash/hash.h"
#include "lineage/task_call.h"
#include "ops/products.h"
#include "planner/footprint.h"
#include "planner/fused_searches.h"

namespace weir {
namespace {

int DistanceOf(const Node& node) {
  const Op op = node.kind();
  if (IsSource(node) || op == Op::kOutput) return 0;
  return op == Op::kCell || op == Op::kCast || IsView(node) ? 1 : kStepDistance;
}

}  // namespace

void Keeping::Reserve(size_t nodes) {
  if (nodes <= nodes_.capacity()) return;
  nodes_.reserve(nodes);
  uses_.reserve(nodes);
}

void Keeping::NoteUse(const Node& consumer, const Node& input) {
  if (input.height() > kCheckpointDistance / kStepDistance && consumer.needs_inputs())
    ++uses_[&input];
}

std::vector<NodePtr> Keeping::Renumber(absl::Span<const int> places) {
  for (Visited& visited : nodes_) visited.vertex = places[visited.vertex];
  const auto is_gone = [](const Visited& visited) { return visited.vertex < 0; };
  nodes_.erase(std::ranges::remove_if(nodes_, is_gone).begin(), nodes_.end());
  std::vector<NodePtr> left;
  left.reserve(nodes_.size());
  for (const Visited& visited : nodes_) left.push_back(visited.node);
  return left;
}

void Keeping::Choose(const PlanOptions& options, Graph& graph) {
  std::vector<Graph::Checkpoint> chosen;
  for (Visited& visited : nodes_) {
    const Node& node = *visited.node;
    Vertex& vertex = graph.vertices[visited.vertex];
    if (vertex.node == &node && vertex.claim) {
      if (node.FindAttachment(&vertex.claim->store()) != nullptr) continue;
      vertex.distance = vertex.claim->provenance().distance;
    } else if (vertex.node == &node && !RunsOnce(node)) {
      for (int input : vertex.inputs)
        vertex.distance = std::max(vertex.distance, graph.vertices[input].distance);
      vertex.distance += DistanceOf(node);
    } else if (vertex.node != &node) {
      ++vertex.distance;  // A rewrite takes time too.
    }
    // A larger dense value may exist only in panels, or inside a fused kernel.
    const bool is_due =
        vertex.distance > kCheckpointDistance && node.results().empty() &&
        (node.shape().is_sparse() || node.shape().bytes() <= options.most_stacked_bytes());
    if (!is_due || !(node.has_handle() || node.needs() > uses_[&node])) continue;
    if (IsView(node) && !Footprints(options).FitsAsCopy(node)) continue;
    vertex.distance = 0;
    chosen.push_back({std::move(visited.node), visited.vertex});
  }
  int without_handles = 0;
  for (Graph::Checkpoint& checkpoint : std::views::reverse(chosen)) {
    if (!checkpoint.node->has_handle() && ++without_handles > kMostWithoutHandles) continue;
    graph.vertices[checkpoint.vertex].must_store = true;
    graph.checkpoints.push_back(std::move(checkpoint));
  }
  std::ranges::reverse(graph.checkpoints);
}

void KeepReusableProducts(const PlanOptions& options, Sightings& computed, Graph& graph) {
  if (!options.reuse || !graph.cancellation.ok()) return;
  std::vector<Vertex>& vertices = graph.vertices;
  absl::InlinedVector<bool, 256> is_score(vertices.size());
  for (size_t v = vertices.size(); v-- > 0;) {
    Vertex& vertex = vertices[v];
    if (!vertex.claim &&
        ((is_score[v] && IsByCell(*vertex.node)) || SelectionOf(*vertex.node).has_value())) {
      for (int input : vertex.inputs) is_score[input] = true;
    }
    if (vertex.claim || is_score[v] || !TakesEpilogue(*vertex.node)) continue;
    // A 16-bit sum over rows is kept once it is rounded.
    const ProductNode product(*vertex.node);
    vertex.must_store |= (product.is_flipped(0) && !product.is_sixteen_bit()) ||
                         computed.Sight(absl::HashOf(vertex.node->key()));
  }
}

}  // namespace weir
