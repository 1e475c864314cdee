#include "planner/passes/passes.h"

#include <algorithm>
#include <utility>
#include "absl/container/flat_hash_map.h"
#include "ops/moves.h"
#include "planner/passes/lowering.h"
#include "planner/rows.h"

namespace weir {
namespace {

class StepMaker {
 public:
  explicit StepMaker(const Draft& draft)
      : graph_(draft.graph),
        slab_bytes_(draft.options.slab_bytes),
        poll_(draft.poll),
        uses_(draft.uses),
        grouping_(draft.grouping),
        is_planned_(grouping_.groups.size()) {
    places_.reserve(graph_.vertices.size());
    for (int v = 0; v < std::ssize(graph_.vertices); ++v) {
      const Vertex& vertex = graph_.vertices[v];
      int height = 0;
      for (int input : vertex.inputs) height = std::max(height, heights_[input] + 1);
      heights_.push_back(height);
      places_.push_back(IsInPlace(v) ? PlaceOfView(vertex) : PlanInput{v, 0, vertex.shape()});
      if (vertex.op() == Op::kOutput && !vertex.claim) {
        results_[{vertex.inputs[0], vertex.node->attrs<OutputAttrs>().index}] = v;
      }
    }
  }

  Plan Run() && {
    for (const absl::StatusOr<int>& root : graph_.roots) {
      plan_.roots.push_back(root.ok() ? places_[*root] : PlanInput{});
      if (root.ok()) PlanAllFor(*root);
    }
    return std::move(plan_);
  }

 private:
  bool IsInPlace(int v) const {
    return graph_.vertices[v].is_read_in_place() || uses_[v].is_read_by_stride;
  }

  // Only a slice is taken of what has gaps.
  PlanInput PlaceOfView(const Vertex& view) const {
    const PlanInput& whole = places_[view.inputs[0]];
    const Shape& shape = view.shape();
    const auto after = [&](int64_t cells) { return whole.offset + cells * SizeOf(shape.dtype); };
    if (view.op() == Op::kTranspose && !IsView(*view.node))
      return {whole.vertex, whole.offset, shape, 0, /*is_transposed=*/true};
    if (view.op() != Op::kSlice || shape.cells() == 0)
      return {whole.vertex, after(*view.node->def().ViewOffset(*view.node)), shape};
    const auto [top, left] = view.node->attrs<Offset>();
    return {whole.vertex, after(top * whole.stride() + left), shape,
            shape.rows > 1 ? whole.stride() - shape.cols : 0};
  }

  void PlanAllFor(int root) {
    struct Visit {
      int group;
      bool has_inputs;
    };
    std::vector<Visit> stack = {{grouping_.home[root], false}};
    while (!stack.empty() && !poll_.IsCancelled()) {
      const Visit visit = stack.back();
      stack.pop_back();
      if (visit.group == Grouping::kNone || is_planned_[visit.group]) continue;
      const Group& group = grouping_.groups[visit.group];
      if (visit.has_inputs) {
        is_planned_[visit.group] = true;
        AddStep(group);
        continue;
      }
      stack.push_back({visit.group, true});
      Cluster::Indices inputs = group.cluster.inputs;
      // The tallest input is planned first, so that the others' values do not wait through it.
      std::ranges::sort(inputs, {}, [&](int v) { return std::pair(heights_[v], -v); });
      for (int input : inputs) stack.push_back({grouping_.home[input], false});
    }
  }

  void AddStep(const Group& group) {
    const Cluster& cluster = group.cluster;
    const Vertex& first = graph_.vertices[cluster.members[0]];
    if (IsInPlace(cluster.members[0]) || first.op() == Op::kOutput) return;
    PlanStep& step = plan_.steps.emplace_back();
    step.members = cluster.members;
    const bool is_bare = cluster.members.size() == 1 && first.op() == Op::kToDense;
    if (group.space.has_value() && !is_bare) {
      DescribeFused(cluster, *group.space, step);
    } else {
      DescribeSingle(cluster.members[0], step);
    }
  }

  void DescribeFused(const Cluster& cluster, const Space& space, PlanStep& step) const {
    Lowered lowered = Lower(graph_, cluster, space, slab_bytes_);
    FusedWork work = {std::move(lowered.program), std::move(lowered.literals)};
    for (int input : cluster.inputs) step.inputs.push_back(places_[input]);
    if (!std::ranges::all_of(step.inputs, &PlanInput::is_contiguous)) {
      for (const PlanInput& input : step.inputs)
        work.program.layouts.push_back(
            {input.is_contiguous() ? 0 : input.stride(), input.is_transposed});
    }
    for (const Instruction& instruction : work.program.instructions) {
      if (instruction.code != Instruction::Code::kLoad || instruction.extent != Extent::kFull) {
        continue;
      }
      const PlanInput& input = step.inputs[instruction.vector.matrix];
      work.is_aligned &= input.is_transposed || input.is_aligned();
    }
    for (size_t i = 0; i < cluster.outputs.size(); ++i) {
      const int v = cluster.outputs[i];
      step.outputs.push_back({.vertex = v,
                              .shape = graph_.vertices[v].known_as().shape(),
                              .reads = {.bits = lowered.reads[i]}});
    }
    step.work = std::move(work);
  }

  Slabs SlabsOf(const Node& node) const {
    Slabs slabs = {.most_workspace = slab_bytes_, .uses_library = node.def().UsesLibrary(node)};
    const int64_t rows = SlabRows(node, slab_bytes_);
    if (rows == 0 || rows >= RowsOf(node)) return slabs;
    slabs.rows = rows;
    const RowRule rule = RuleOf(node);
    slabs.is_summed = rule.form == Form::kSummed;
    while (slabs.cut_inputs < node.inputs().size() && rule.Cuts(slabs.cut_inputs))
      ++slabs.cut_inputs;
    return slabs;
  }

  void DescribeSingle(int v, PlanStep& step) const {
    const Vertex& vertex = graph_.vertices[v];
    const Node& node = *vertex.node;
    for (int input : vertex.inputs) step.inputs.push_back(places_[input]);
    if (node.results().empty()) step.outputs.push_back({.vertex = v, .shape = node.shape()});
    for (int64_t i = 0; i < std::ssize(node.results()); ++i) {
      const auto asked = results_.find({v, i});
      step.outputs.push_back(
          {.vertex = asked != results_.end() ? asked->second : PlanOutput::kUnasked,
           .shape = node.results()[i]});
    }
    step.slabs = SlabsOf(node);
  }

  const Graph& graph_;
  const size_t slab_bytes_;
  CancellationPoll& poll_;
  const std::vector<Draft::Uses>& uses_;
  const Grouping& grouping_;
  std::vector<bool> is_planned_;
  std::vector<PlanInput> places_;
  std::vector<int> heights_;
  // The kOutput vertex for each (operator's vertex, result).
  absl::flat_hash_map<std::pair<int, int64_t>, int> results_;
  Plan plan_;
};

}  // namespace

void MakeSteps(Draft& draft) { draft.plan = StepMaker(draft).Run(); }

}  // namespace weir
