#include "planner/passes/passes.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "ops/reductions.h"
#include "planner/fused_searches.h"
#include "planner/rows.h"

namespace weir {
namespace {

void Insert(Cluster::Indices& set, int index) {
  if (!absl::c_linear_search(set, index)) set.push_back(index);
}

// Vertices are placed after all their consumers. Each group has a level, above that of every group
// that reads its outputs; nothing is done that would break that, so there is never a cycle.
class Fuser {
 public:
  explicit Fuser(const Draft& draft)
      : graph_(draft.graph),
        options_(draft.options),
        poll_(draft.poll),
        counts_(draft.uses),
        uses_(graph_.vertices.size()),
        stored_bytes_(graph_.vertices.size()) {
    result_.home.assign(graph_.vertices.size(), Grouping::kNone);
    for (size_t i = 0; i < graph_.vertices.size(); ++i) {
      const Vertex& vertex = graph_.vertices[i];
      stored_bytes_[i] = vertex.is_read_in_place() ? stored_bytes_[vertex.inputs[0]]
                         : vertex.is_leased        ? 0
                                                   : vertex.shape().bytes();
    }
  }

  Grouping Run() && {
    for (int v = static_cast<int>(graph_.vertices.size()) - 1; v >= 0 && !poll_.IsCancelled();
         --v) {
      if (counts_[v].is_root || !uses_[v].empty())
        Place(v, counts_[v].is_root || graph_.vertices[v].must_store);
    }
    for (int& home : result_.home) {
      if (home != Grouping::kNone) home = Find(home);
    }
    return std::move(result_);
  }

 private:
  struct Use {
    int group;
    bool needs_memory;  // The group cannot compute the value itself.
  };
  using Uses = absl::InlinedVector<Use, 2>;

  void Place(int v, bool must_store) {
    const Vertex& vertex = graph_.vertices[v];
    Uses uses = Distinct(std::move(uses_[v]));
    if (!vertex.claim && IsSource(*vertex.node)) {
      uses.erase(std::ranges::remove(uses, false, &Use::needs_memory).begin(), uses.end());
      if (must_store || !uses.empty()) StartGroup(v, uses);
      return;
    }
    if (options_.fusion && uses.size() > 1) {
      MergeReaders(v, uses);
      uses = Distinct(std::move(uses));
    }
    if (vertex.claim) return;
    const Role role = RoleFor(v);
    const bool can_join =
        options_.fusion && !uses.empty() && role != Role::kNone && role != Role::kAggregate &&
        role != Role::kCrossProduct &&
        !(role == Role::kRowReduction && vertex.node->attrs<ReduceAttrs>().gives_states);
    if (can_join && !must_store && role == Role::kCell && TryRepeating(v, uses)) return;
    if (can_join && TryJoining(v, uses, must_store || IsWorthCaching(v, role))) return;
    StartGroup(v, uses);
  }

  Role RoleFor(int v) const {
    return counts_[v].is_kept_apart ? Role::kNone : RoleOf(graph_.vertices[v]);
  }

  // A small result of the only pass over a large matrix costs little to store as well, and saves
  // that pass if it is asked for again.
  bool IsWorthCaching(int v, Role role) const {
    if (!options_.reuse || role == Role::kCell) return false;
    const Vertex& vertex = graph_.vertices[v];
    const int x = vertex.inputs[0];
    return counts_[x].readers == 1 &&
           graph_.vertices[x].shape().cols >= kCachedNarrowing * vertex.shape().cols;
  }

  bool TryRepeating(int v, const Uses& uses) {
    if (uses.size() < 2 || absl::c_any_of(uses, [](Use use) { return use.needs_memory; })) {
      return false;
    }
    // Stored, v is written once and read by all groups but one. Repeated, its inputs are read
    // again.
    Cluster alone;
    AddMember(alone, v, /*is_output=*/false);
    size_t input_bytes = 0;
    for (int input : alone.inputs) input_bytes += graph_.vertices[input].shape().bytes();
    // For a single cell, a launch costs more than either.
    if (graph_.vertices[v].shape().cells() > 1 &&
        input_bytes / uses.size() >= graph_.vertices[v].shape().bytes() / (uses.size() - 1)) {
      return false;
    }
    std::vector<Group> joined;
    for (Use use : uses) {
      std::optional<Group> group = With(use.group, v, /*is_output=*/false);
      if (!group.has_value()) return false;
      joined.push_back(*std::move(group));
    }
    for (size_t i = 0; i < uses.size(); ++i) Adopt(uses[i].group, std::move(joined[i]), v);
    return true;
  }

  // Only the consumer that runs before all the others can take v in.
  bool TryJoining(int v, const Uses& uses, bool must_store) {
    const auto level = [&](Use use) { return levels_[use.group]; };
    const Use first = *std::ranges::max_element(uses, {}, level);
    if (first.needs_memory || std::ranges::count(uses, level(first), level) > 1) return false;
    const bool is_output = must_store || uses.size() > 1;
    std::optional<Group> group = With(first.group, v, is_output);
    if (!group.has_value()) return false;
    Adopt(first.group, *std::move(group), v);
    if (is_output) result_.home[v] = first.group;
    return true;
  }

  void StartGroup(int v, const Uses& uses) {
    const int id = static_cast<int>(result_.groups.size());
    int level = 0;
    for (Use use : uses) level = std::max(level, levels_[use.group] + 1);
    Group group;
    if (RoleFor(v) != Role::kNone) {
      AddMember(group.cluster, v, /*is_output=*/true);
      group.space = SpaceOf(graph_, group.cluster);
    }
    if (!group.space.has_value()) {
      const auto& inputs = graph_.vertices[v].inputs;
      group.cluster = {.members = {v}, .inputs = {inputs.begin(), inputs.end()}, .outputs = {v}};
    }
    result_.groups.emplace_back();
    levels_.push_back(level);
    parents_.push_back(id);
    result_.home[v] = id;
    Adopt(id, std::move(group), v);
  }

  // Merges the groups that make a whole pass over v, so that they make one.
  void MergeReaders(int v, const Uses& uses) {
    const Shape& shape = graph_.vertices[v].shape();
    constexpr size_t kMostTried = 3;
    absl::InlinedVector<int, kMostTried + 1> open;
    for (Use use : uses) {
      const std::optional<Space>& space = result_.groups[use.group].space;
      if (!space.has_value() || use.needs_memory || shape.cells() <= 1 ||
          space->rows != shape.rows || space->cols != shape.cols) {
        continue;
      }
      if (absl::c_any_of(open, [&](int other) { return TryMerging(other, use.group); })) continue;
      open.insert(open.begin(), use.group);
      if (open.size() > kMostTried) open.pop_back();
    }
  }

  bool TryMerging(int into, int from) {
    const int level = std::max(levels_[into], levels_[from]);
    const Cluster& other = result_.groups[from].cluster;
    Cluster cluster = result_.groups[into].cluster;
    for (int member : other.members) Insert(cluster.members, member);
    for (int input : other.inputs) Insert(cluster.inputs, input);
    for (int output : other.outputs) Insert(cluster.outputs, output);
    cluster.uses_row_result |= other.uses_row_result;
    for (int input : cluster.inputs) {
      const int home = result_.home[input];
      if (home != Grouping::kNone && levels_[Find(home)] <= level) return false;
    }
    std::optional<Group> group = IfFit(std::move(cluster), into);
    if (!group.has_value()) return false;
    result_.groups[into] = *std::move(group);
    result_.groups[from] = {};
    levels_[into] = level;
    parents_[from] = into;
    return true;
  }

  std::optional<Group> With(int id, int v, bool is_output) const {
    Cluster cluster = result_.groups[id].cluster;
    cluster.inputs.erase(std::ranges::remove(cluster.inputs, v).begin(), cluster.inputs.end());
    cluster.uses_row_result |= RoleOf(graph_.vertices[v]) != Role::kCell;
    AddMember(cluster, v, is_output);
    return IfFit(std::move(cluster), id);
  }

  bool IsInSearch(int v) const { return counts_[v].search != Draft::Uses::kNoSearch; }

  // Only then can it follow the search's product.
  bool IsOneSearch(const Cluster& cluster) const {
    const int search = counts_[cluster.outputs[0]].search;
    const auto is_own = [&](int v) { return IsInSearch(v) && counts_[v].search == search; };
    const auto may_join = [&](int v) { return is_own(v) || IsByCell(*graph_.vertices[v].node); };
    return absl::c_all_of(cluster.outputs, is_own) && absl::c_all_of(cluster.members, may_join);
  }

  // Half the budget leaves room for the next step's uploads. A search may never store its scores,
  // so it gets the whole budget, or any if it could not run with them stored.
  bool HasRoom(const Cluster& cluster, const Cluster& replaced, bool is_search) const {
    if (is_search && BytesOf(replaced) > options_.budget) return true;
    if (BytesOf(cluster) > std::max(options_.budget / (is_search ? 1 : 2), BytesOf(replaced)))
      return false;
    return options_.most_merged_bytes >= options_.budget ||
           ComputedBytesOf(cluster) <=
               std::max(options_.most_merged_bytes, ComputedBytesOf(replaced));
  }

  std::optional<Group> IfFit(Cluster cluster, int replaced) const {
    const bool is_search = absl::c_any_of(cluster.members, [this](int v) { return IsInSearch(v); });
    if ((is_search && !IsOneSearch(cluster)) ||
        !HasRoom(cluster, result_.groups[replaced].cluster, is_search))
      return std::nullopt;
    // An output must not wait for a task that it does not depend on: the task may be waiting for
    // it.
    const auto awaits_user = [&](int v) { return graph_.vertices[v].awaits_user; };
    if (cluster.outputs.size() > 1 && absl::c_any_of(cluster.inputs, awaits_user))
      return std::nullopt;
    const std::optional<Space> space = SpaceOf(graph_, cluster);
    if (!space.has_value()) return std::nullopt;
    return Group{std::move(cluster), space};
  }

  size_t BytesOf(const Cluster& cluster) const {
    size_t bytes = 0;
    for (int input : cluster.inputs) bytes += stored_bytes_[input];
    for (int output : cluster.outputs)
      bytes += OwnBytes(*graph_.vertices[output].node, options_.slab_bytes);
    return bytes;
  }

  // Its outputs, and those of its inputs that the request computes and cannot fuse.
  size_t ComputedBytesOf(const Cluster& cluster) const {
    size_t bytes = 0;
    for (int v : cluster.inputs) {
      const Vertex& input = graph_.vertices[v];
      if (!input.claim && !input.is_read_in_place() && RoleFor(v) == Role::kNone)
        bytes += input.shape().bytes();
    }
    for (int v : cluster.outputs) bytes += graph_.vertices[v].shape().bytes();
    return bytes;
  }

  bool IsSideMatrix(const Vertex& vertex, size_t position) const {
    return position == 1 && RoleOf(vertex) == Role::kRowProduct;
  }

  void AddMember(Cluster& cluster, int v, bool is_output) const {
    const Vertex& vertex = graph_.vertices[v];
    cluster.members.push_back(v);
    if (is_output) cluster.outputs.push_back(v);
    for (size_t i = 0; i < vertex.inputs.size(); ++i) {
      const Vertex& input = graph_.vertices[vertex.inputs[i]];
      if (input.claim || !IsSource(*input.node) || IsSideMatrix(vertex, i)) {
        Insert(cluster.inputs, vertex.inputs[i]);
      }
    }
  }

  // Group `id` becomes `group`, which has gained v.
  void Adopt(int id, Group group, int v) {
    const Vertex& vertex = graph_.vertices[v];
    for (size_t i = 0; i < vertex.inputs.size(); ++i) {
      uses_[vertex.inputs[i]].push_back({id, !group.space.has_value() || IsSideMatrix(vertex, i)});
    }
    result_.groups[id] = std::move(group);
  }

  Uses Distinct(Uses uses) {
    for (Use& use : uses) use.group = Find(use.group);
    // Of a group's uses, one that needs memory comes first and so is kept.
    absl::c_sort(uses, [](Use a, Use b) {
      return std::pair(a.group, !a.needs_memory) < std::pair(b.group, !b.needs_memory);
    });
    uses.erase(std::ranges::unique(uses, {}, &Use::group).begin(), uses.end());
    return uses;
  }

  int Find(int group) {
    while (parents_[group] != group) group = parents_[group] = parents_[parents_[group]];
    return group;
  }

  const Graph& graph_;
  const PlanOptions& options_;
  CancellationPoll& poll_;
  const std::vector<Draft::Uses>& counts_;
  Grouping result_;
  std::vector<Uses> uses_;  // By vertex, as is the next.

  std::vector<size_t> stored_bytes_;  // Of the block that it lies in.
  std::vector<int> levels_;           // By group.
  std::vector<int> parents_;          // The group that it was merged into, or itself.
};

}  // namespace

void Fuse(Draft& draft) { draft.grouping = Fuser(draft).Run(); }

}  // namespace weir
