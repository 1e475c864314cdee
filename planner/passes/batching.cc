#include "planner/passes/passes.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/structure.h"

namespace weir {
namespace {

std::optional<Likeness> LikenessOf(const Vertex& vertex, const PlanStep& step) {
  // A result must not wait for a task that it does not depend on.
  if (vertex.awaits_user || !std::holds_alternative<OpWork>(step.work) ||
      vertex.shape().cells() == 0)
    return std::nullopt;
  std::optional<Likeness> likeness = vertex.node->def().LikenessOf(*vertex.node);
  // Members can go slab by slab together only over an input that they share.
  if (likeness.has_value() && step.slabs.rows > 0 && !likeness->shared_input.has_value())
    return std::nullopt;
  return likeness;
}

// What the members of a batch have in common, at one level of the plan.
auto CompanyOf(const Likeness& likeness, const PlanStep& step, int level) {
  const PlanInput shared =
      likeness.shared_input.has_value() ? step.inputs[*likeness.shared_input] : PlanInput();
  return std::tuple(level, likeness.make_kernel, likeness.traits, step.outputs[0].shape.dtype,
                    step.slabs.rows, shared.vertex, shared.offset, shared.shape.rows,
                    shared.shape.cols, shared.gap);
}

// The bytes that are alive, by the step that wrote them: a Fenwick tree.
class LiveBytes {
 public:
  explicit LiveBytes(size_t steps) : sums_(steps + 1) {}

  void Add(size_t step, int64_t bytes) {
    for (size_t i = step + 1; i < sums_.size(); i += i & -i) sums_[i] += bytes;
  }

  int64_t Before(size_t step) const {
    int64_t sum = 0;
    for (size_t i = step; i > 0; i -= i & -i) sum += sums_[i];
    return sum;
  }

 private:
  std::vector<int64_t> sums_;
};

class Batcher {
 public:
  Batcher(const Graph& graph, const PlanOptions& options, std::vector<PlanStep>& steps)
      : graph_(graph),
        budget_(options.budget),
        most_added_(std::min(options.budget / 8, options.most_merged_bytes)),
        long_effort_(options.long_effort()),
        steps_(steps),
        writers_(graph.vertices.size(), kNone),
        last_readers_(graph.vertices.size(), kNone),
        levels_(steps.size()),
        homes_(steps.size(), kNone) {
    for (int s = 0; s < std::ssize(steps); ++s) {
      for (const PlanInput& input : steps[s].inputs) last_readers_[input.vertex] = s;
      for (const PlanOutput& output : steps[s].outputs) {
        if (output.vertex != PlanOutput::kUnasked) writers_[output.vertex] = s;
      }
    }
    for (int s = static_cast<int>(steps.size()) - 1; s >= 0; --s) {
      for (const PlanInput& input : steps[s].inputs) {
        const int writer = writers_[input.vertex];
        if (writer != kNone) levels_[writer] = std::max(levels_[writer], levels_[s] + 1);
      }
    }
  }

  void Run(CancellationPoll& poll) && {
    Collect(poll);
    if (poll.IsCancelled()) return;
    bool has_merged = false;
    for (const Gathering& batch : batches_) has_merged |= Merge(batch);
    if (has_merged) Reorder();
  }

 private:
  static constexpr int kNone = -1;

  struct Gathering {
    Likeness::MakeKernel make_kernel;
    std::vector<int> steps;
    absl::flat_hash_set<int> inputs;
    size_t bytes = 0;
    size_t most_bytes = 0;
    double effort = 0;
    std::vector<Range> places;
  };

  int64_t StoredBytes(int vertex) const {
    return static_cast<int64_t>(BlockBytes(graph_.vertices[vertex].shape().bytes()));
  }

  void Collect(CancellationPoll& poll) {
    absl::flat_hash_map<decltype(CompanyOf({}, {}, 0)), size_t> open;
    LiveBytes live(steps_.size());
    for (int s = 0; s < std::ssize(steps_) && !poll.IsCancelled(); ++s) {
      const PlanStep& step = steps_[s];
      for (const PlanInput& input : step.inputs) {
        if (writers_[input.vertex] == kNone || last_readers_[input.vertex] != s) continue;
        live.Add(writers_[input.vertex], -StoredBytes(input.vertex));
        last_readers_[input.vertex] = kNone;
      }
      if (const std::optional<Likeness> likeness =
              LikenessOf(graph_.vertices[step.members[0]], step)) {
        const auto [found, is_new] = open.try_emplace(CompanyOf(*likeness, step, levels_[s]));
        if (is_new || !TryAdding(batches_[found->second], s, *likeness, live)) {
          found->second = batches_.size();
          TryAdding(batches_.emplace_back(likeness->make_kernel), s, *likeness, live);
        }
      }
      for (const PlanOutput& output : step.outputs) {
        if (output.vertex != PlanOutput::kUnasked && last_readers_[output.vertex] != kNone)
          live.Add(s, StoredBytes(output.vertex));
      }
    }
  }

  bool TryAdding(Gathering& batch, int s, const Likeness& likeness, const LiveBytes& live) const {
    const PlanStep& step = steps_[s];

    // Twice, for its copy in the workspace.
    size_t bytes = 2 * StoredBytes(step.outputs[0].vertex);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const PlanInput& input = step.inputs[i];
      const bool is_in_place = !likeness.copies_inputs || i == likeness.shared_input;
      bytes += (batch.inputs.contains(input.vertex) ? 0 : StoredBytes(input.vertex)) +
               (is_in_place ? 0 : BlockBytes(input.shape.bytes()));
    }
    if (batch.steps.empty()) {
      batch.most_bytes = std::min(bytes + most_added_, budget_ / 4 * 3);
    } else {
      bytes += live.Before(s) - live.Before(batch.steps.back() + 1);
      if (batch.bytes + bytes > batch.most_bytes || batch.steps.size() == BatchSpec::kMostMembers)
        return false;
      // Members that share an input would take as long in each of several batches.
      if (!likeness.shared_input.has_value() &&
          batch.effort + step.outputs[0].effort > long_effort_)
        return false;
    }
    const auto overlaps = [place = likeness.place](Range other) {
      return other.begin < place.end && place.begin < other.end;
    };
    if (std::ranges::any_of(batch.places, overlaps)) return false;
    batch.places.push_back(likeness.place);
    batch.bytes += bytes;
    batch.effort += step.outputs[0].effort;
    batch.steps.push_back(s);
    for (const PlanInput& input : step.inputs) batch.inputs.insert(input.vertex);
    return true;
  }

  // The first member becomes the batch.
  bool Merge(const Gathering& batch) {
    const int first = batch.steps[0];
    if (batch.steps.size() < 2) return false;
    PlanStep merged = {.work = OpWork{.make_batch = batch.make_kernel},
                       .slabs = steps_[first].slabs};
    for (int s : batch.steps) {
      const PlanStep& step = steps_[s];
      merged.members.push_back(step.members[0]);
      merged.outputs.emplace_back(step.outputs[0]).reads = {
          merged.inputs.size(), merged.inputs.size() + step.inputs.size()};
      merged.inputs.insert(merged.inputs.end(), step.inputs.begin(), step.inputs.end());
      // Such a step's kernel follows strides only if it says so.
      merged.slabs.uses_library |= std::ranges::any_of(step.inputs, &PlanInput::gap);
      homes_[s] = first;
    }

    steps_[first] = std::move(merged);
    return true;
  }

  int HomeOf(int s) const { return homes_[s] == kNone ? s : homes_[s]; }

  // Keeps the order, except that a batch's first member brings forward what the others need.
  void Reorder() {
    std::vector<PlanStep> ordered;
    std::vector<bool> is_placed(steps_.size());
    std::vector<std::pair<int, bool>> stack;
    for (int s = static_cast<int>(steps_.size()) - 1; s >= 0; --s)
      stack.emplace_back(HomeOf(s), false);
    while (!stack.empty()) {
      const auto [s, has_inputs] = stack.back();
      stack.pop_back();
      if (is_placed[s]) continue;
      if (has_inputs) {
        is_placed[s] = true;
        ordered.push_back(std::move(steps_[s]));
        continue;
      }
      stack.emplace_back(s, true);
      const auto first_input = std::ssize(stack);
      for (const PlanInput& input : steps_[s].inputs) {
        if (writers_[input.vertex] != kNone)
          stack.emplace_back(HomeOf(writers_[input.vertex]), false);
      }
      std::sort(stack.begin() + first_input, stack.end(), std::greater());
    }
    steps_ = std::move(ordered);
  }

  const Graph& graph_;
  const size_t budget_;
  const size_t most_added_;
  const double long_effort_;
  std::vector<PlanStep>& steps_;
  std::vector<int> writers_;  // By vertex, as is the next.
  std::vector<int> last_readers_;
  std::vector<int> levels_;  // By step, as is the next. The most steps that follow it in a chain.
  std::vector<int> homes_;   // The batch that it has joined.
  std::vector<Gathering> batches_;
};

}  // namespace

void KeepDotsApart(Draft& draft) {
  if (!draft.options.batching) return;
  const std::vector<Vertex>& vertices = draft.graph.vertices;
  const auto is_stored = [&](int input) { return RoleOf(vertices[input]) == Role::kNone; };
  absl::flat_hash_map<std::pair<int, int64_t>, std::vector<int>> dots;  // By level and length.
  for (int v = 0; v < std::ssize(vertices) && !draft.poll.IsCancelled(); ++v) {
    const Vertex& vertex = vertices[v];
    if (RoleOf(vertex) == Role::kCrossProduct && !vertex.awaits_user &&
        vertex.shape().cells() == 1 && vertex.node->op().method.kind == Method::Kind::kUsual &&
        std::ranges::all_of(vertex.inputs, is_stored))
      dots[{draft.uses[v].level, vertices[vertex.inputs[0]].shape().rows}].push_back(v);
  }
  for (const auto& [likeness, members] : dots) {
    for (int v : members) draft.uses[v].is_kept_apart |= std::ssize(members) >= kLeastDots;
  }
}

void MergeBatches(Draft& draft) {
  if (draft.options.batching && draft.plan.steps.size() > 1)
    Batcher(draft.graph, draft.options, draft.plan.steps).Run(draft.poll);
}

}  // namespace weir
