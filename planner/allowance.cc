#include "planner/allowance.h"

#include <algorithm>
#include <utility>
#include "absl/strings/str_cat.h"

namespace weir {

absl::Status TooManyNodesError(size_t most_nodes) {
  return absl::ResourceExhaustedError(
      absl::StrCat("the graph has more than ", most_nodes,
                   " nodes to compute; Materialize parts of it, or raise max_graph_nodes"));
}

bool Allowance::Grant(const Graph& graph, absl::Span<const int> roots) {
  const size_t needed = is_spare_.empty() ? walked_ : TakeSpares(graph, roots);
  if (needed > left()) {
    has_refused_ = true;
    wasted_ += needed;
    return false;
  }
  if (is_spare_.empty()) granted_vertices_ = graph.vertices.size();
  spare_nodes_ += walked_;
  spare_nodes_ -= std::min(needed, spare_nodes_);
  granted_ += needed;
  walked_ = 0;
  return true;
}

size_t Allowance::TakeSpares(const Graph& graph, absl::Span<const int> roots) {
  is_spare_.resize(graph.vertices.size(), true);
  std::vector<int> taken;
  size_t nodes = 0;
  const auto take = [&](int v) {
    if (!is_spare_[v]) return;
    is_spare_[v] = false;
    taken.push_back(v);
    nodes += graph.vertices[v].nodes;
  };
  std::ranges::for_each(roots, take);
  for (size_t next = 0; next < taken.size() && nodes <= left(); ++next)
    std::ranges::for_each(graph.vertices[taken[next]].inputs, take);
  for (int v : taken) is_spare_[v] = nodes > left();
  return nodes;
}

void Allowance::Refuse(const Graph& graph) {
  if (is_spare_.empty()) is_spare_.resize(granted_vertices_, false);
  is_spare_.resize(graph.vertices.size(), true);
  has_refused_ |= walked_ > left();
  spare_nodes_ += walked_;
  wasted_ += std::exchange(walked_, 0);
  if (wasted_ / kMostWastedWalks > most_nodes_) {
    // The rest get a share each, so that a call's planning stays linear whatever it asks for.
    most_each_ = std::max(most_nodes_ / roots_, kLeastNodesOfResult);
  }
}

std::vector<int> Allowance::DropSpares(Graph& graph) {
  is_spare_.resize(graph.vertices.size(), false);
  std::vector<int> places(graph.vertices.size(), -1);
  std::vector<Vertex> kept;
  std::vector<bool> is_spare;
  for (size_t v = 0; v < places.size(); ++v) {
    if (is_spare_[v] && graph.vertices[v].op() != Op::kInput) continue;
    places[v] = static_cast<int>(kept.size());
    for (int& input : kept.emplace_back(std::move(graph.vertices[v])).inputs) input = places[input];
    is_spare.push_back(is_spare_[v]);
  }
  for (absl::StatusOr<int>& root : graph.roots) {
    if (root.ok()) root = places[*root];
  }
  graph.vertices = std::move(kept);
  is_spare_ = std::move(is_spare);
  granted_vertices_ = 0;
  spare_nodes_ = 0;
  return places;
}

}  // namespace weir
