#include "runtime/submit/known_graphs.h"

#include <algorithm>
#include <utility>

#include "async/spin.h"
#include "lineage/hasher.h"
#include "ops/binds.h"

namespace weir {
namespace {

// Whether nothing but its form bears on how it is gathered. A turn marks part of a loop.
bool IsOrdinary(const Node& node) {
  return !node.is_near_bind() && node.results().empty() && node.turn() == nullptr &&
         node.stand_in() == nullptr;
}

}  // namespace

std::shared_ptr<const KnownGraph> KnownGraph::Of(const Graph& graph, const RoutineCall& call) {
  if (graph.vertices.size() > kMostKnownVertices || !graph.rewritten.empty() || call.hides_draws ||
      !call.tasks.empty())
    return nullptr;
  const auto suits = [](const Vertex& vertex) {
    if (vertex.claim) return vertex.op() == Op::kInput || vertex.op() == Op::kHeld;
    return IsOrdinary(*vertex.node) && !IsBind(*vertex.node);
  };
  if (!std::ranges::all_of(graph.vertices, suits)) return nullptr;

  auto known = std::make_shared<KnownGraph>();
  known->routine_ = call.routine;
  for (const absl::StatusOr<int>& root : graph.roots) known->roots_.push_back(*root);
  known->forms_.reserve(graph.vertices.size());
  for (const Vertex& vertex : graph.vertices) {
    const Node& node = *vertex.node;
    Form& form = known->forms_.emplace_back(&node.def(), node.shape(), node.op().method,
                                            static_cast<bool>(vertex.claim), vertex.is_fresh,
                                            vertex.is_leased, vertex.inputs);
    if (form.is_claimed) continue;
    node.def().Sign(node, [&](absl::Span<const uint64_t> words) {
      form.signed_words.insert(form.signed_words.end(), words.begin(), words.end());
    });
  }
  return known;
}

bool KnownGraph::HasForm(const Node& node, const Form& form) {
  if (&node.def() != form.def || node.shape() != form.shape ||
      node.inputs().size() != form.inputs.size() || !node.status().ok())
    return false;
  if (form.is_claimed) return true;
  if (node.op().method != form.method || !IsOrdinary(node)) return false;
  size_t matched = 0;
  bool agrees = true;
  node.def().Sign(node, [&](absl::Span<const uint64_t> words) {
    for (const uint64_t word : words) {
      agrees &= matched < form.signed_words.size() && word == form.signed_words[matched];
      ++matched;
    }
  });
  return agrees && matched == form.signed_words.size();
}

std::optional<Graph> KnownGraph::Match(absl::Span<const NodePtr> roots,
                                       const ValueStore& store) const {
  if (roots.size() != roots_.size()) return std::nullopt;
  Graph graph = {.vertices = std::vector<Vertex>(forms_.size()),
                 .roots = {roots_.begin(), roots_.end()}};
  // Two vertices may now have one key, which only computes a value twice.
  const auto place = [&](int v, const NodePtr& node) {
    Node*& placed = graph.vertices[v].node;
    if (placed == nullptr) placed = node.get();
    return placed == node.get() || (placed->key() == node->key() && node->status().ok());
  };
  for (size_t i = 0; i < roots.size(); ++i) {
    if (!place(roots_[i], roots[i])) return std::nullopt;
  }
  for (size_t v = forms_.size(); v-- > 0;) {
    const Form& form = forms_[v];
    Vertex& vertex = graph.vertices[v];
    if (vertex.node == nullptr || !HasForm(*vertex.node, form)) return std::nullopt;
    const Node& node = *vertex.node;
    for (size_t i = 0; i < form.inputs.size(); ++i) {
      if (!place(form.inputs[i], node.inputs()[i])) return std::nullopt;
    }
    vertex.is_fresh = form.is_fresh;
    if (form.is_claimed && !form.is_fresh) {
      vertex.claim = node.ClaimIfSound(store);
      if (!vertex.claim || vertex.claim->seems_leased() != form.is_leased) return std::nullopt;
    } else if (node.FindAttachment(&store) != nullptr || (form.is_fresh && !node.is_unique())) {
      return std::nullopt;
    }
  }
  return graph;
}

Key KnownGraphs::NameOf(absl::Span<const NodePtr> roots, const PlanOptions& options, size_t quota) {
  Hasher hasher;
  hasher.Add(options.reuse, options.budget, quota);
  for (const NodePtr& root : roots) hasher.Add(root->outline());
  return std::move(hasher).Finish();
}

std::shared_ptr<const KnownGraph> KnownGraphs::Find(const Key& name) {
  const auto lock = LockSoon(mutex_);
  const std::shared_ptr<const KnownGraph>* const found = kept_.Find(name);
  return found != nullptr ? *found : nullptr;
}

void KnownGraphs::Add(const Key& name, std::shared_ptr<const KnownGraph> known) {
  if (known == nullptr) return;
  const size_t size = known->size();
  std::shared_ptr<const KnownGraph> replaced;  // It outlives the lock, as does the next.
  std::vector<std::shared_ptr<const KnownGraph>> dropped;
  const auto lock = LockSoon(mutex_);
  if (std::shared_ptr<const KnownGraph>* const found = kept_.Find(name))
    replaced = std::move(*found);
  kept_.Erase(name);
  dropped = kept_.Add(name, std::move(known), size);
}

void KnownGraphs::Clear() {
  std::vector<std::shared_ptr<const KnownGraph>> dropped;
  const std::scoped_lock lock(mutex_);
  dropped = kept_.Clear();
}

}  // namespace weir
