#include "runtime/executable/task_kernel.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "kernels/sparse/structure.h"
#include "lineage/task_call.h"

namespace weir {
namespace {

using Pairs = std::vector<std::pair<size_t, size_t>>;

// An output that was given a sparse input's shape was given an estimate, and means that input's
// size.
Pairs SizedAlike(const Node& task) {
  if (const auto& terms = TaskCallOf(task).task->terms) return terms->sized_alike;
  Pairs pairs;
  for (size_t i = 0; i < task.results().size(); ++i) {
    if (!task.results()[i].is_sparse()) continue;
    const auto input = std::ranges::find(task.inputs(), task.results()[i], &Node::shape);
    if (input != task.inputs().end()) pairs.emplace_back(input - task.inputs().begin(), i);
  }
  return pairs;
}

class TaskKernel final : public Kernel {
 public:
  TaskKernel(const TaskCall& call, std::vector<Shape> outputs, Pairs sized_alike,
             BlockingGate& gate, bool borrows)
      : Kernel({.name = call.task->options.name,
                .verdicts = std::ranges::any_of(outputs, &Shape::is_sparse) ? 1U : 0U,
                .blocking = call.task->options.blocking,
                .runs_user_code = true,
                .recording =
                    call.task->options.capturable ? Recording::kCaptured : Recording::kNever}),
        task_(call.task.get()),
        owned_(borrows ? nullptr : call.task),
        parameters_(call.parameters),
        outputs_(std::move(outputs)),
        sized_alike_(std::move(sized_alike)),
        gate_(gate) {}

  void Learn(absl::Span<const Shape> inputs) override {
    for (const auto& [input, output] : sized_alike_) outputs_[output] = inputs[input];
  }
  std::optional<int64_t> Entries(size_t output) const override { return outputs_[output].entries; }
  absl::Status Judge(const Verdict& verdict) const override { return JudgeSparse(verdict); }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return task_->options.scratch_bytes;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    if (traits().blocking) {
      BlockingGate::CountWaits policy(gate_);
      return Call(context, args);
    }
    RefuseWaits policy;
    return Call(context, args);
  }

 private:
  absl::Status Call(const StreamContext& context, const KernelArgs& args) const {
    const InsideTask inside;
    absl::Status status = CatchExceptions([&] {
      return task_->callback({.inputs = args.inputs,
                              .outputs = args.outputs,
                              .scratch = args.workspace,
                              .parameters = parameters_,
                              .device = context.kind,
                              .stream = context.stream});
    });
    // A launch that the callback did not check would leave the outputs unwritten.
    status.Update(context.take_error());
    if (args.verdict != nullptr) status.Update(CheckSparse(context, args.outputs, args.verdict));
    return status;
  }

  const TaskDefinition* const task_;
  const std::shared_ptr<const TaskDefinition> owned_;
  const std::string parameters_;
  std::vector<Shape> outputs_;
  const Pairs sized_alike_;
  BlockingGate& gate_;
};

}  // namespace

std::unique_ptr<Kernel> MakeTaskKernel(const Node& task, BlockingGate& gate, bool borrows) {
  return std::make_unique<TaskKernel>(TaskCallOf(task), task.results(), SizedAlike(task), gate,
                                      borrows);
}

}  // namespace weir
