// Where a routine's values lie.

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "memory/block.h"
#include "runtime/executable/routine.h"
#include "runtime/executable/routine_fitness.h"

namespace weir {

class Routine::Builder {
 public:
  Builder(const Graph& graph, const Plan& plan, Routine& routine)
      : graph_(graph),
        plan_(plan),
        routine_(routine),
        homes_(graph.vertices.size()),
        last_readers_(graph.vertices.size()) {
    for (size_t s = 0; s < plan.steps.size(); ++s) {
      for (const PlanInput& input : plan.steps[s].inputs) last_readers_[input.vertex] = s;
    }
  }

  void Lay() {
    PlaceInputs();
    routine_.inbox_bytes_ = end_;
    PlaceOutbox();
    routine_.outbox_bytes_ = end_ - routine_.inbox_bytes_;
    for (size_t s = 0; s < plan_.steps.size(); ++s) PlaceStep(s);
    routine_.values_bytes_ = end_;
    if (!routine_.checks_.empty()) TraceVerdicts();
    Describe();
  }

 private:
  struct Home {
    size_t offset;
    int base = Port::kScratch;
    bool is_recycled = false;
  };

  size_t Extend(size_t bytes) { return std::exchange(end_, end_ + bytes); }

  Port PortOf(const PlanInput& place) const {
    const Home& home = *homes_[place.vertex];
    return {place.shape, home.offset + place.offset, home.base};
  }

  void PlaceInputs() {
    for (int v = 0; v < std::ssize(graph_.vertices); ++v) {
      const Vertex& vertex = graph_.vertices[v];
      if (!vertex.claim || !last_readers_[v].has_value()) continue;
      if (vertex.is_fresh && end_ + StoredBytes(graph_, v) <= kBoxBytes) {
        homes_[v] = Home{Extend(StoredBytes(graph_, v))};
        routine_.staged_.push_back(v);
        routine_.inbox_.push_back(PortOf({v, 0, vertex.shape()}));
      } else {
        homes_[v] = Home{0, static_cast<int>(routine_.leased_.size())};
        routine_.leased_.push_back(v);
        leased_bytes_ += StoredBytes(graph_, v);
      }
    }
  }

  void PlaceOutbox() {
    for (const PlanInput& root : plan_.roots) {
      if (!homes_[root.vertex].has_value())
        homes_[root.vertex] = Home{Extend(StoredBytes(graph_, root.vertex))};
      routine_.results_.push_back(PortOf(root));
    }
    for (size_t s = 0; s < plan_.steps.size(); ++s) {
      if (routine_.calls_[s].kernel->traits().verdicts == 0) continue;
      routine_.calls_[s].verdict = Extend(kBlockAlignment);
      routine_.checks_.push_back({s, 0});
    }
  }

  size_t Take(size_t bytes) {
    std::vector<size_t>& spares = spares_[bytes];
    if (spares.empty()) return Extend(bytes);
    const size_t offset = spares.back();
    spares.pop_back();
    return offset;
  }

  void PlaceStep(size_t s) {
    const PlanStep& step = plan_.steps[s];
    Call& call = routine_.calls_[s];
    call.input_count = step.inputs.size();
    for (const PlanInput& input : step.inputs) call.ports.push_back(PortOf(input));
    absl::InlinedVector<std::pair<size_t, size_t>, 4> freed;
    for (const PlanOutput& output : step.outputs) {
      const bool is_asked = output.vertex != PlanOutput::kUnasked;
      if (is_asked && homes_[output.vertex].has_value()) {
        call.ports.push_back(PortOf({output.vertex, 0, output.shape}));
        continue;
      }
      const size_t bytes = BlockBytes(output.shape.bytes());
      call.ports.push_back({output.shape, Take(bytes)});
      if (is_asked)
        homes_[output.vertex] = Home{.offset = call.ports.back().offset, .is_recycled = true};
      if (!is_asked) freed.emplace_back(bytes, call.ports.back().offset);
    }
    for (const PlanInput& input : step.inputs) {
      Home& home = *homes_[input.vertex];
      if (last_readers_[input.vertex] != s || !std::exchange(home.is_recycled, false)) continue;
      freed.emplace_back(StoredBytes(graph_, input.vertex), home.offset);
    }
    for (const auto& [bytes, offset] : freed) spares_[bytes].push_back(offset);
  }

  void TraceVerdicts() {
    std::vector<uint64_t> feeds(graph_.vertices.size());
    for (size_t i = 0; i < plan_.roots.size(); ++i)
      feeds[plan_.roots[i].vertex] |= uint64_t{1} << i;
    for (const PlanStep& step : std::views::reverse(plan_.steps)) {
      for (const PlanOutput& output : step.outputs) {
        if (output.vertex == PlanOutput::kUnasked) continue;
        for (size_t i = output.reads.begin; i < std::min(output.reads.end, step.inputs.size());
             ++i) {
          if (output.reads.Has(i)) feeds[step.inputs[i].vertex] |= feeds[output.vertex];
        }
      }
    }
    for (Check& check : routine_.checks_)
      check.results = feeds[plan_.steps[check.call].outputs[0].vertex];
  }

  void Describe() {
    std::map<std::string, Part> parts;
    absl::flat_hash_set<const TaskDefinition*> tasks;
    double total = 0;
    for (size_t s = 0; s < plan_.steps.size(); ++s) {
      const PlanStep& step = plan_.steps[s];
      const Call& call = routine_.calls_[s];
      Part& part = parts[call.kernel->traits().name];
      ++part.steps;
      routine_.needs_capture_ |= call.kernel->traits().recording != Recording::kPlain;
      for (const Port& port : call.ports) part.bytes += port.shape.bytes();
      double effort = kMostRoutineEffort / 8;  // Even a recorded launch takes a microsecond.

      for (const PlanOutput& output : step.outputs) {
        effort += output.effort;
        routine_.largest_value_ = std::max(routine_.largest_value_, output.shape.bytes());
      }
      part.share += effort;
      total += effort;
      if (!IsTask(step)) continue;
      const auto& task = TaskCallOf(*std::get<OpWork>(step.work).nodes[0]).task;
      if (tasks.insert(task.get()).second) routine_.tasks_.push_back(task);
    }
    for (const auto& [name, part] : parts)
      routine_.parts_.push_back({name, part.steps, part.bytes, part.share / total});
    routine_.name_ =
        absl::StrCat(routine_.size(), " steps to ", routine_.calls_.back().kernel->traits().name);
    routine_.least_bytes_ = leased_bytes_ + end_;
  }

  const Graph& graph_;
  const Plan& plan_;
  Routine& routine_;
  std::vector<std::optional<Home>> homes_;  // By vertex, as is the next.
  std::vector<std::optional<size_t>> last_readers_;
  absl::flat_hash_map<size_t, std::vector<size_t>> spares_;  // Offsets, by size.
  size_t end_ = 0;
  size_t leased_bytes_ = 0;
};

std::shared_ptr<Routine> Routine::Build(
    const Graph& graph, Plan plan,
    absl::FunctionRef<std::unique_ptr<Kernel>(PlanStep&)> make_kernel) {
  auto routine = std::make_shared<Routine>();
  routine->calls_.resize(plan.steps.size());
  for (size_t s = 0; s < plan.steps.size(); ++s) {
    routine->calls_[s].kernel = make_kernel(plan.steps[s]);
    if (routine->calls_[s].kernel->Prepare().has_value()) return nullptr;
  }
  Builder(graph, plan, *routine).Lay();
  return routine;
}

}  // namespace weir
