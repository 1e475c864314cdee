#include "planner/passes/passes.h"

#include <utility>

namespace weir {
namespace {

class Hoister {
 public:
  Hoister(const Graph& graph, std::vector<PlanStep>& steps)
      : steps_(steps), values_(graph.vertices.size()), states_(steps.size()) {
    for (size_t s = 0; s < steps.size(); ++s) {
      for (const PlanInput& input : steps[s].inputs) {
        Stored& value = values_[input.vertex];
        if (graph.vertices[input.vertex].claim ||
            (!value.readers.empty() && value.readers.back() == s))
          continue;
        value.bytes = graph.vertices[input.vertex].shape().bytes();
        value.readers.push_back(s);
        ++value.readers_left;
        states_[s].inputs.push_back(input.vertex);
        ++states_[s].inputs_left;
      }
    }
  }

  void Run(CancellationPoll& poll) && {
    for (size_t s = 0; s < steps_.size(); ++s) {
      for (due_ = {s}; !due_.empty();) {
        if (poll.IsCancelled()) return;
        const size_t next = due_.back();
        due_.pop_back();
        if (!states_[next].is_placed) Place(next);
      }
    }
    steps_ = std::move(ordered_);
  }

 private:
  struct Stored {
    size_t bytes = 0;
    absl::InlinedVector<size_t, 2> readers;
    size_t readers_left = 0;
  };
  struct State {
    absl::InlinedVector<int, 3> inputs;  // That this plan computes, each once.
    size_t inputs_left = 0;
    bool is_placed = false;
  };

  void Place(size_t s) {
    states_[s].is_placed = true;
    for (int input : states_[s].inputs) {
      if (--values_[input].readers_left > 1) continue;
      for (size_t reader : values_[input].readers) Consider(reader);
    }
    for (const PlanOutput& output : steps_[s].outputs) {
      if (output.vertex == PlanOutput::kUnasked) continue;
      for (size_t reader : values_[output.vertex].readers) {
        --states_[reader].inputs_left;
        Consider(reader);
      }
    }
    ordered_.push_back(std::move(steps_[s]));
  }

  void Consider(size_t s) {
    State& state = states_[s];
    if (state.is_placed || state.inputs_left > 0) return;
    size_t freed = 0;
    size_t written = 0;
    for (int input : state.inputs)
      freed += values_[input].readers_left == 1 ? values_[input].bytes : 0;
    for (const PlanOutput& output : steps_[s].outputs) written += output.shape.bytes();
    if (freed >= written) due_.push_back(s);
  }

  std::vector<PlanStep>& steps_;
  std::vector<Stored> values_;  // By vertex.
  std::vector<State> states_;
  std::vector<size_t> due_;
  std::vector<PlanStep> ordered_;
};

}  // namespace

void HoistConsumers(Draft& draft) {
  if (draft.plan.steps.size() >= kLeastHoistedSteps)
    Hoister(draft.graph, draft.plan.steps).Run(draft.poll);
}

}  // namespace weir
