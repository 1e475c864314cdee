#include "planner/graph.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/shape.h"
#include "base/status.h"
#include "lineage/stand_in.h"
#include "lineage/task_call.h"
#include "planner/allowance.h"
#include "planner/cancellation.h"
#include "planner/keeping.h"
#include "planner/panels.h"
#include "planner/rewrites.h"
#include "planner/rows.h"
#include "planner/searches.h"
#include "planner/sparse_fusion.h"

namespace weir {
namespace {

// A key would not do to remember a failure by: a held matrix that has failed has the key of a
// formula that may succeed. Requests for rows are made anew each time, so theirs is their input's.
using Identity = std::pair<const Node*, Key>;

Identity IdentityOf(const Node& node) {
  return {IsRequest(node) ? node.inputs()[0].get() : &node, node.key()};
}

// The first root, with any others that are panels of the same result.
absl::Span<const NodePtr> FirstResult(absl::Span<const NodePtr> roots) {
  size_t count = 1;
  while (count < roots.size() && IsRequest(*roots[0]) && IsRequest(*roots[count]) &&
         roots[count]->inputs()[0] == roots[0]->inputs()[0])
    ++count;
  return roots.first(count);
}

// A guess that saves growing the tables. A loop's graph is tall, though little of it is new.
size_t LikelyVertices(absl::Span<const NodePtr> roots) {
  constexpr int kPerLevel = 3;
  return std::clamp(roots.empty() ? 0 : roots[0]->height(), 8, 128) * size_t{kPerLevel};
}

class Walk {
 public:
  Walk(const PlanOptions& options, Probe probe, size_t roots)
      : options_(options),
        probe_(probe),
        poll_(options),
        rewriter_(options),
        searches_(options, rewriter_),
        splitter_(options, rewriter_, replays_, poll_),
        allowance_(options.most_nodes, roots) {}

  Graph Run(absl::Span<const NodePtr> roots) && {
    const size_t likely = LikelyVertices(roots);
    graph_.vertices.reserve(likely);
    index_.reserve(likely);
    keeping_.Reserve(likely);
    for (absl::Span<const NodePtr> rest = roots; !rest.empty();) {
      const absl::Span<const NodePtr> result = FirstResult(rest);
      rest.remove_prefix(result.size());
      const absl::Status status = AddResult(result);
      if (poll_.IsCancelled()) {
        graph_.roots.resize(roots.size());
        graph_.Cancel(poll_.status());
        return std::move(graph_);
      }
      if (status.ok()) continue;
      graph_.roots.insert(graph_.roots.end(), result.size(), status);
      allowance_.Refuse(graph_);
      if (allowance_.has_too_many_spares()) DropSpares();
    }
    if (allowance_.has_spares()) DropSpares();
    std::ranges::move(claimed_leaves_, std::back_inserter(graph_.rewritten));
    keeping_.Choose(options_, graph_);
    replays_.Report();
    return std::move(graph_);
  }

 private:
  struct Frame {
    const NodePtr* node;
    size_t walked_before;
    NodePtr replacement;
    bool takes_key = false;
    absl::InlinedVector<int, 4>
        visited;  // The vertices of its inputs so far, or of its replacement.
  };

  // Adds its roots to the graph, unless it fails.
  absl::Status AddResult(absl::Span<const NodePtr> roots) {
    absl::InlinedVector<int, 1> vertices;
    for (const NodePtr& root : roots) {
      if (absl::Status status = Visit(root); !status.ok()) {
        if (poll_.status().ok()) RememberFailure(status);
        stack_.clear();
        return status;
      }
      vertices.push_back(index_[root->key()]);
    }
    if (!allowance_.Grant(graph_, vertices)) return TooManyNodesError(options_.most_nodes);
    for (int index : vertices) {
      graph_.roots.emplace_back(index);
      Vertex& vertex = graph_.vertices[index];
      vertex.must_store |= options_.keeps_roots || !IsView(*vertex.node);
    }
    return absl::OkStatus();
  }

  // A failure is that of every node on the stack. A size is that of those that have passed it.
  void RememberFailure(const absl::Status& status) {
    const bool is_for_size = std::exchange(is_too_large_, false);
    for (const Frame& frame : stack_) {
      if (is_for_size && !IsTooLarge(frame)) break;
      failures_.emplace(IdentityOf(**frame.node), status);
    }
  }

  bool IsTooLarge(const Frame& frame) const {
    return allowance_.walked() - frame.walked_before > allowance_.left();
  }

  absl::Status RefuseForSize() {
    is_too_large_ = true;
    return TooManyNodesError(options_.most_nodes);
  }

  void DropSpares() {
    std::exchange(replays_, {}).Report();  // While its turns live.
    const std::vector<int> places = allowance_.DropSpares(graph_);
    graph_.rewritten = keeping_.Renumber(places);
    absl::flat_hash_map<Key, int> index;
    for (const auto& [key, vertex] : index_) {
      if (places[vertex] >= 0) index.emplace(key, places[vertex]);
    }
    index_ = std::move(index);
  }

  absl::Status Visit(const NodePtr& root) {
    WEIR_RETURN_IF_ERROR(Enter(root));
    while (!stack_.empty()) {
      if (poll_.IsCancelled()) return poll_.status();
      Frame& frame = stack_.back();
      const Nodes& inputs = (*frame.node)->inputs();
      const size_t next = frame.visited.size();
      if (next == (frame.replacement != nullptr ? 1 : inputs.size())) {
        if (IsTooLarge(frame)) return RefuseForSize();
        const int vertex = Leave(frame);
        stack_.pop_back();
        HandUp(vertex);
      } else if (frame.replacement != nullptr) {
        WEIR_RETURN_IF_ERROR(Enter(frame.replacement));
      } else {
        keeping_.NoteUse(**frame.node, *inputs[next]);
        WEIR_RETURN_IF_ERROR(Enter(inputs[next]));
      }
    }
    return absl::OkStatus();
  }

  void HandUp(int vertex) {
    if (!stack_.empty()) stack_.back().visited.push_back(vertex);
  }

  // Either it hands up the node's vertex, or it adds a frame that will.
  absl::Status Enter(const NodePtr& node) {
    if (!node->status().ok()) return node->status();
    if (const auto found = index_.find(node->key()); found != index_.end()) {
      HandUp(found->second);
      return absl::OkStatus();
    }
    if (!failures_.empty()) {
      if (const auto failure = failures_.find(IdentityOf(*node)); failure != failures_.end())
        return failure->second;
    }
    const size_t walked_before = allowance_.walked();
    if (!allowance_.Count()) return RefuseForSize();
    WEIR_ASSIGN_OR_RETURN(Claim claim, probe_(node));
    if (claim) {
      const bool is_leased = claim->seems_leased();
      const int index =
          Add({.node = node.get(), .claim = std::move(claim), .is_leased = is_leased});
      if (!node->inputs().empty()) keeping_.NoteNode(node, index);
      if (node->inputs().empty() && !graph_.rewritten.empty()) claimed_leaves_.push_back(node);
      HandUp(index);
      return absl::OkStatus();
    }
    if (node->kind() == Op::kToDense && node->shape().bytes() > options_.whole_budget) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "ToDense: the graph needs a dense copy of a ", ToString(node->inputs()[0]->shape()),
          " matrix, which takes ", node->shape().bytes(), " bytes, and the device budget is ",
          options_.whole_budget));
    }
    const std::optional<Replacement> better = Replace(node);
    Frame& frame = stack_.emplace_back(&node, walked_before);
    if (better.has_value()) {
      frame.replacement = NodeOf(better->matrix);
      frame.takes_key = better->takes_key;
      for (const NodePtr& input : node->inputs()) keeping_.NoteUse(*node, *input);
      graph_.rewritten.push_back(frame.replacement);
    }
    return absl::OkStatus();
  }

  // Parts come before panels, since they decide the bits and panels do not.
  std::optional<Replacement> Replace(const NodePtr& node) {
    if (NodePtr source = StandIn::SourceOf(*node, options_.asker))
      return Replacement{MatrixOf(std::move(source))};
    replays_.Note(*node, /*in_panels=*/false);
    if (std::optional<Matrix> fused = FuseEntries(*node, options_))
      return Replacement{*std::move(fused), /*takes_key=*/true};
    if (std::optional<Replacement> parts = rewriter_.Rewrite(*node)) return parts;
    if (std::optional<Replacement> search = searches_.Rewrite(*node)) return search;
    return splitter_.Split(node);
  }

  // A view keeps all of its value on the device. If a step has no room for that, it reads copies.
  void CopyViewsIfNeeded(const Vertex& step) {
    const auto base_of = [&](int v) {
      while (graph_.vertices[v].is_read_in_place()) v = graph_.vertices[v].inputs[0];
      return v;
    };
    const auto bytes_of = [&](int v) {
      return graph_.vertices[v].is_leased ? 0 : BlockBytes(graph_.vertices[v].shape().bytes());
    };
    const auto is_large_view = [&](int v) {
      return base_of(v) != v &&
             bytes_of(base_of(v)) * step.inputs.size() > options_.budget / kLittleInBudget;
    };
    if (IsView(*step.node) || std::ranges::none_of(step.inputs, is_large_view)) return;
    absl::flat_hash_set<int> bases;
    size_t bytes = OwnBytes(*step.node, options_.slab_bytes);
    for (int input : step.inputs)
      bytes += bases.insert(base_of(input)).second ? bytes_of(base_of(input)) : 0;
    if (bytes <= options_.budget) return;
    for (int input : step.inputs) {
      const size_t base = bytes_of(base_of(input));
      if (bytes_of(input) < base && bytes_of(input) + base <= options_.budget)
        graph_.vertices[input].must_store = true;
    }
  }

  int Leave(const Frame& frame) {
    const NodePtr& node = *frame.node;
    int index = 0;
    if (frame.replacement != nullptr) {
      index = frame.visited[0];
      index_[node->key()] = index;
      ++graph_.vertices[index].nodes;
      if (frame.takes_key) TakeKey(graph_.vertices[index], *node);
    } else {
      Vertex vertex = {.node = node.get(), .inputs = {frame.visited.begin(), frame.visited.end()}};
      CopyViewsIfNeeded(vertex);
      index = Add(std::move(vertex));
    }
    keeping_.NoteNode(node, index);
    return index;
  }

  // A result that is small beside its inputs is stored even if it could be fused, so that the next
  // append starts from it.
  void TakeKey(Vertex& vertex, const Node& replaced) const {
    if (vertex.claim || !options_.reuse) return;
    vertex.replaced = &replaced;
    size_t input_bytes = 0;
    for (const NodePtr& input : replaced.inputs()) input_bytes += input->shape().bytes();
    vertex.must_store |=
        replaced.kind() != Op::kSlice && replaced.shape().bytes() <= input_bytes / 16;
  }

  int Add(Vertex&& vertex) {
    const int index = static_cast<int>(graph_.vertices.size());
    index_[vertex.node->key()] = index;
    vertex.awaits_user =
        vertex.claim ? vertex.claim->awaits_user()
                     : vertex.op() == Op::kTask && TaskCallOf(*vertex.node).task->options.blocking;
    for (int input : vertex.inputs) vertex.awaits_user |= graph_.vertices[input].awaits_user;
    graph_.vertices.push_back(std::move(vertex));
    return index;
  }

  const PlanOptions& options_;
  const Probe probe_;
  CancellationPoll poll_;
  Rewriter rewriter_;
  Searches searches_;
  ReplayCount replays_;
  Splitter splitter_;
  Graph graph_;
  Keeping keeping_;
  Allowance allowance_;
  bool is_too_large_ = false;  // That is why the current result has failed.
  absl::flat_hash_map<Identity, absl::Status> failures_;
  Nodes claimed_leaves_;  // Which may outlive the rewritten nodes that led to them.
  absl::flat_hash_map<Key, int> index_;
  std::deque<Frame> stack_;  // A frame may point into the one below it.
};

}  // namespace

void Graph::Cancel(const absl::Status& cause) {
  cancellation = cause;
  std::ranges::fill(roots, cause);
  checkpoints.clear();
}

Graph Gather(absl::Span<const NodePtr> roots, const PlanOptions& options, Probe probe) {
  return Walk(options, probe, roots.size()).Run(roots);
}

}  // namespace weir
