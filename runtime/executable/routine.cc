#include "runtime/executable/routine.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "kernels/dense/relay.h"
#include "memory/block.h"
#include "runtime/executable/running.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

// The pinned memory has a flag that says that the results have arrived, and then the two boxes as
// they lie in the scratch block.
constexpr size_t kBoxesStart = kBlockAlignment;

}  // namespace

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
    routine_.staged_bytes_ = end_;
    PlaceScalars();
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

  size_t StoredBytes(int vertex) const {
    return BlockBytes(graph_.vertices[vertex].shape().bytes());
  }

  size_t Extend(size_t bytes) { return std::exchange(end_, end_ + bytes); }

  Port PortOf(const PlanInput& place) const {
    const Home& home = *homes_[place.vertex];
    return {place.shape, home.offset + place.offset, home.base};
  }

  void PlaceInputs() {
    for (int v = 0; v < std::ssize(graph_.vertices); ++v) {
      const Vertex& vertex = graph_.vertices[v];
      if (!vertex.claim || !last_readers_[v].has_value()) continue;
      if (vertex.is_fresh && end_ + StoredBytes(v) <= kBoxBytes) {
        homes_[v] = Home{Extend(StoredBytes(v))};
        routine_.staged_.push_back(v);
        routine_.inbox_.push_back(PortOf({v, 0, vertex.shape()}));
      } else {
        homes_[v] = Home{0, static_cast<int>(routine_.leased_.size())};
        routine_.leased_.push_back(v);
        leased_bytes_ += StoredBytes(v);
      }
    }
  }

  void PlaceScalars() {
    ScalarWords words;
    for (size_t s = 0; s < plan_.steps.size(); ++s) {
      routine_.calls_[s].scalars = end_ + words.size() * sizeof(int64_t);
      for (int v : ScalarSources(plan_.steps[s])) {
        const size_t before = words.size();
        AppendScalars(*graph_.vertices[v].node, words);
        if (words.size() > before) routine_.scalar_sources_.push_back(v);
      }
    }
    Extend(BlockBytes(words.size() * sizeof(int64_t)));
  }

  void PlaceOutbox() {
    for (const PlanInput& root : plan_.roots) {
      if (!homes_[root.vertex].has_value())
        homes_[root.vertex] = Home{Extend(StoredBytes(root.vertex))};
      routine_.results_.push_back(PortOf(root));
    }
    for (size_t s = 0; s < plan_.steps.size(); ++s) {
      const size_t verdicts = routine_.calls_[s].kernel->traits().verdicts;
      routine_.calls_[s].verdict = Extend(BlockBytes(verdicts * sizeof(Verdict)));
      for (size_t i = 0; i < verdicts; ++i) routine_.checks_.push_back({s, i});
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
      freed.emplace_back(StoredBytes(input.vertex), home.offset);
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
    for (Check& check : routine_.checks_) {
      const auto& outputs = plan_.steps[check.call].outputs;
      const bool is_on_all = routine_.calls_[check.call].kernel->traits().verdicts == 1;
      for (size_t i = 0; i < outputs.size(); ++i) {
        if ((is_on_all || i == check.verdict) && outputs[i].vertex != PlanOutput::kUnasked)
          check.results |= feeds[outputs[i].vertex];
      }
    }
  }

  void Describe() {
    absl::flat_hash_set<const TaskDefinition*> tasks;
    for (size_t s = 0; s < plan_.steps.size(); ++s) {
      const PlanStep& step = plan_.steps[s];
      const Call& call = routine_.calls_[s];
      routine_.recording_ = std::max(routine_.recording_, call.kernel->traits().recording);
      routine_.effort_ += step.effort();
      size_t bytes = 0;
      for (const Port& port : call.ports) bytes += port.shape.bytes();
      routine_.shares_.AddStep(call.kernel->traits().name, bytes, step.effort());
      const Vertex& first = graph_.vertices[step.members[0]];
      if (first.op() != Op::kTask) continue;
      const auto& task = TaskCallOf(*first.node).task;
      if (tasks.insert(task.get()).second) routine_.tasks_.push_back(task);
    }
    routine_.name_ =
        absl::StrCat(routine_.size(), " steps to ", routine_.calls_.back().kernel->traits().name);
    for (const auto* box : {&routine_.inbox_, &routine_.results_}) {
      for (const Port& port : *box) routine_.sent_bytes_ += port.shape.bytes();
    }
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

std::shared_ptr<Routine> Routine::Build(const Graph& graph, const Plan& plan,
                                        const PlanOptions& options,
                                        absl::Span<const std::shared_ptr<const Kernel>> kernels) {
  auto routine = std::make_shared<Routine>();
  for (const std::shared_ptr<const Kernel>& kernel : kernels) routine->calls_.push_back({kernel});
  Builder(graph, plan, *routine).Lay();
  routine->is_short_ = routine->recording_ != Recording::kLive &&
                       routine->effort_ <= kShortSeconds * options.effort_per_second;
  const bool fits = routine->outbox_bytes_ <= kBoxBytes &&
                    routine->inbox_bytes_ - routine->staged_bytes_ <= kBoxBytes;
  return fits ? routine : nullptr;
}

RoutineCall RoutineCall::Of(std::shared_ptr<Routine> routine, const Graph& graph) {
  RoutineCall call;
  for (int v : routine->staged()) call.staged.push_back(graph.vertices[v].node->payload());
  for (int v : routine->scalar_sources()) AppendScalars(*graph.vertices[v].node, call.scalars);
  for (const auto& task : routine->tasks()) call.tasks.push_back(task.lock());
  call.routine = std::move(routine);
  return call;
}

absl::StatusOr<size_t> Routine::ScratchBytes(const StreamContext& context, size_t budget) {
  if (scratch_bytes_ > 0) return scratch_bytes();
  size_t most = 0;
  for (Call& call : calls_) {
    WEIR_ASSIGN_OR_RETURN(const size_t required, call.kernel->WorkspaceBytes(context));
    call.workspace_bytes = BlockBytes(required) + OptionalWorkspace(*call.kernel, budget, budget);
    most = std::max(most, call.workspace_bytes);
  }
  // In few sizes, so that routines share blocks.
  const size_t bytes = std::max({values_bytes_ + most, LeastRoutineBytes(budget), kBlockAlignment});
  return scratch_bytes_ = RoundUp(bytes, std::max(std::bit_floor(bytes) / 4, kBlockAlignment));
}

void Routine::Stage(const RoutineCall& call, char* pinned) const {
  std::atomic_ref(ArrivalFlag(pinned)).store(0, std::memory_order_relaxed);
  for (size_t i = 0; i < call.staged.size(); ++i) {
    std::copy_n(static_cast<const char*>(call.staged[i].get()), inbox_[i].shape.bytes(),
                pinned + kBoxesStart + inbox_[i].offset);
  }
  std::ranges::copy(call.scalars, reinterpret_cast<int64_t*>(pinned + kBoxesStart + staged_bytes_));
}

absl::Status Routine::Run(const StreamContext& context, const Places& places,
                          const RunOptions& options) const {
  int64_t* reading = Readings(places.pinned);
  const auto read_clock = [&] {
    return options.is_timed ? RelayTime(context, *reading++) : absl::OkStatus();
  };
  char* const boxes = places.pinned + kBoxesStart;
  WEIR_RETURN_IF_ERROR(RelayToDevice(context, places.scratch, boxes, inbox_bytes_));
  for (size_t i = 0; i < TimeShares::kFirstReadings; ++i) WEIR_RETURN_IF_ERROR(read_clock());
  for (const Call& call : calls_) {
    if (options.check_wanted != nullptr) WEIR_RETURN_IF_ERROR(options.check_wanted());
    WEIR_RETURN_IF_ERROR(Annotate(RunCall(call, context, places), call.kernel->traits().name));
    WEIR_RETURN_IF_ERROR(read_clock());
  }
  return RelayToHost(context, boxes + inbox_bytes_, places.scratch + inbox_bytes_, outbox_bytes_,
                     ArrivalFlag(places.pinned));
}

absl::Status Routine::RunCall(const Call& call, const StreamContext& context,
                              const Places& places) const {
  absl::InlinedVector<View, 8> views;
  for (const Port& port : call.ports) {
    char* const base =
        port.base == Port::kScratch ? places.scratch : static_cast<char*>(places.leased[port.base]);
    views.push_back({port.shape, base + port.offset});
  }
  const absl::Span<const View> all = views;
  return RunKernel(*call.kernel, context,
                   {.inputs = all.first(call.input_count),
                    .outputs = all.subspan(call.input_count),
                    .workspace = places.scratch + values_bytes_,
                    .workspace_bytes = call.workspace_bytes,
                    .verdict = call.kernel->traits().verdicts > 0
                                   ? reinterpret_cast<Verdict*>(places.scratch + call.verdict)
                                   : nullptr,
                    .scalars = {reinterpret_cast<const int64_t*>(places.scratch + call.scalars),
                                /*are_on_device=*/true}});
}

Result<HostMatrix> Routine::Answer(size_t result, const char* pinned) const {
  const char* const boxes = pinned + kBoxesStart;
  for (const auto& [index, verdict, results] : checks_) {
    if ((results >> result & 1) == 0) continue;
    const Call& call = calls_[index];
    WEIR_RETURN_IF_ERROR(Annotate(
        call.kernel->Judge(reinterpret_cast<const Verdict*>(boxes + call.verdict)[verdict]),
        call.kernel->traits().name));
  }
  return ReadSlot(results_[result].shape, boxes + results_[result].offset);
}

}  // namespace weir
