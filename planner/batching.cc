#include "planner/batching.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "kernels/dense/small_shapes.h"
#include "kernels/solvers/solve_limits.h"
#include "planner/space.h"
#include "weir/structure.h"

namespace weir {
namespace {

using Kind = BatchSpec::Kind;

constexpr int64_t kLeastDots = 8;  // Fewer do not fill a GPU.

constexpr size_t kSmallBindBytes = size_t{1} << 20;

// What the members of a batch have in common.
using Likeness = std::tuple<Kind, DType, std::array<int64_t, 8>>;

std::optional<Likeness> LikenessOf(const PlanStep& step) {
  const KernelSpec* const spec = std::get_if<KernelSpec>(&step.work);
  if (spec == nullptr || spec->outputs[0].cells() == 0) return std::nullopt;
  const Op op = spec->op.op;
  const Shape& result = spec->outputs[0];
  if ((op == Op::kRBind || op == Op::kCBind || op == Op::kBlocks) &&
      result.bytes() <= kSmallBindBytes && spec->inputs.size() <= 64) {
    return Likeness{Kind::kBinds, result.dtype, {}};
  }
  if (op == Op::kSolve && IsBatchableSolve(result)) {
    return Likeness{Kind::kSolves, result.dtype, {result.rows, result.cols}};
  }
  if (op != Op::kMatMul) return std::nullopt;
  const Method& method = spec->op.method;
  if (method.kind == Method::Kind::kStacked) {
    const int shared = method.shares_left ? 0 : 1;
    const PlanInput& place = step.inputs[shared];
    return Likeness{
        Kind::kStacked,
        result.dtype,
        {place.vertex, static_cast<int64_t>(place.offset), place.shape.rows, place.shape.cols,
         spec->op.ints[shared] + 2 * spec->op.ints[2], shared, method.size, step.slabs.rows}};
  }
  if (method.kind == Method::Kind::kSampled || step.slabs.rows > 0) return std::nullopt;
  const int64_t inner = spec->inputs[0].cells() / result.rows;
  if (IsDotProduct(*spec)) return Likeness{Kind::kDots, result.dtype, {inner}};
  if (IsTinyProduct(result, inner)) return Likeness{Kind::kSmallProducts, result.dtype, {}};
  return std::nullopt;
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
  Batcher(const Graph& graph, size_t budget, std::vector<PlanStep>& steps)
      : graph_(graph),
        budget_(budget),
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

  void Run() && {
    Collect();
    bool has_merged = false;
    for (const Gathering& batch : batches_) has_merged |= Merge(batch);
    if (has_merged) Reorder();
  }

 private:
  static constexpr int kNone = -1;

  struct Gathering {
    Kind kind;
    std::vector<int> steps;
    absl::flat_hash_set<int> inputs;
    size_t bytes = 0;
    size_t most_bytes = 0;
    std::vector<Range> places;  // In a stack.
  };

  int64_t StoredBytes(int vertex) const {
    return static_cast<int64_t>(BlockBytes(graph_.vertices[vertex].shape().bytes()));
  }

  void Collect() {
    absl::flat_hash_map<std::pair<int, Likeness>, size_t> open;
    LiveBytes live(steps_.size());
    for (int s = 0; s < std::ssize(steps_); ++s) {
      const PlanStep& step = steps_[s];
      for (const PlanInput& input : step.inputs) {
        if (writers_[input.vertex] == kNone || last_readers_[input.vertex] != s) continue;
        live.Add(writers_[input.vertex], -StoredBytes(input.vertex));
        last_readers_[input.vertex] = kNone;
      }
      // A result must not wait for a task that it does not depend on.
      const std::optional<Likeness> likeness =
          graph_.vertices[step.members[0]].awaits_user ? std::nullopt : LikenessOf(step);
      if (likeness.has_value()) {
        const auto [found, is_new] = open.try_emplace({levels_[s], *likeness});
        if (is_new || !TryAdding(batches_[found->second], s, live)) {
          found->second = batches_.size();
          TryAdding(batches_.emplace_back(std::get<Kind>(*likeness)), s, live);
        }
      }
      for (const PlanOutput& output : step.outputs) {
        if (output.vertex != PlanOutput::kUnasked && last_readers_[output.vertex] != kNone)
          live.Add(s, StoredBytes(output.vertex));
      }
    }
  }

  bool TryAdding(Gathering& batch, int s, const LiveBytes& live) const {
    const PlanStep& step = steps_[s];
    const auto& spec = std::get<KernelSpec>(step.work);
    const Method& method = spec.op.method;
    // Twice, for its copy in the workspace.
    size_t bytes = 2 * StoredBytes(step.outputs[0].vertex);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const PlanInput& input = step.inputs[i];
      const bool is_in_place = batch.kind == Kind::kDots ||
                               (batch.kind == Kind::kStacked && (i == 0) == method.shares_left);
      bytes += (batch.inputs.contains(input.vertex) ? 0 : StoredBytes(input.vertex)) +
               (is_in_place ? 0 : BlockBytes(input.shape.bytes()));
    }
    if (batch.steps.empty()) {
      batch.most_bytes = std::min(bytes + budget_ / 8, budget_ / 4 * 3);
    } else {
      bytes += live.Before(s) - live.Before(batch.steps.back() + 1);
      if (batch.bytes + bytes > batch.most_bytes || batch.steps.size() == BatchSpec::kMostMembers)
        return false;
    }
    if (batch.kind == Kind::kStacked) {
      // Two stacks may be alike, and their members must not share a place.
      const Range place = {
          method.position,
          method.position + (method.shares_left ? spec.outputs[0].cols : spec.outputs[0].rows)};
      const auto overlaps = [&](Range other) {
        return other.begin < place.end && place.begin < other.end;
      };
      if (std::ranges::any_of(batch.places, overlaps)) return false;
      batch.places.push_back(place);
    }
    batch.bytes += bytes;
    batch.steps.push_back(s);
    for (const PlanInput& input : step.inputs) batch.inputs.insert(input.vertex);
    return true;
  }

  // The first member becomes the batch.
  bool Merge(const Gathering& batch) {
    const int first = batch.steps[0];
    if (batch.steps.size() < 2) return false;
    BatchSpec spec = {batch.kind};
    PlanStep merged = {.slabs = steps_[first].slabs};
    for (int s : batch.steps) {
      PlanStep& step = steps_[s];
      spec.members.push_back(std::get<KernelSpec>(std::move(step.work)));
      merged.members.push_back(step.members[0]);
      merged.outputs.emplace_back(step.outputs[0]).reads = {
          merged.inputs.size(), merged.inputs.size() + step.inputs.size()};
      merged.inputs.insert(merged.inputs.end(), step.inputs.begin(), step.inputs.end());
      homes_[s] = first;
    }
    merged.work = std::move(spec);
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
  std::vector<PlanStep>& steps_;
  std::vector<int> writers_;  // By vertex, as is the next.
  std::vector<int> last_readers_;
  std::vector<int> levels_;  // By step, as is the next. The most steps that follow it in a chain.
  std::vector<int> homes_;   // The batch that it has joined.
  std::vector<Gathering> batches_;
};

}  // namespace

std::vector<bool> BetterBatched(const Graph& graph, const PlanOptions& options) {
  std::vector<bool> is_batched(graph.vertices.size());
  if (!options.batching) return is_batched;
  const auto is_stored = [&](int input) { return RoleOf(graph.vertices[input]) == Role::kNone; };
  std::vector<int> levels(graph.vertices.size());
  absl::flat_hash_map<std::pair<int, int64_t>, std::vector<int>> dots;  // By level and length.
  for (int v = static_cast<int>(graph.vertices.size()) - 1; v >= 0; --v) {
    const Vertex& vertex = graph.vertices[v];
    for (int input : vertex.inputs) levels[input] = std::max(levels[input], levels[v] + 1);
    if (RoleOf(vertex) == Role::kCrossProduct && !vertex.awaits_user &&
        vertex.shape().cells() == 1 && vertex.node->op().method.kind == Method::Kind::kUsual &&
        std::ranges::all_of(vertex.inputs, is_stored))
      dots[{levels[v], graph.vertices[vertex.inputs[0]].shape().rows}].push_back(v);
  }
  for (const auto& [likeness, members] : dots) {
    for (int v : members) is_batched[v] = std::ssize(members) >= kLeastDots;
  }
  return is_batched;
}

void MergeBatches(const Graph& graph, const PlanOptions& options, Plan& plan) {
  if (plan.steps.size() > 1) Batcher(graph, options.budget, plan.steps).Run();
}

}  // namespace weir
