#include "weir/task.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "async/wait_policy.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/sparse/structure.h"
#include "lineage/task_call.h"
#include "ops/application.h"

namespace weir {
namespace {

using Pairs = std::vector<std::pair<size_t, size_t>>;

// An output that was given a sparse input's shape was given an estimate, and means that input's
// size.
Pairs SizedAlike(const Node& task) {
  Pairs pairs;
  for (size_t i = 0; i < task.results().size(); ++i) {
    if (!task.results()[i].is_sparse()) continue;
    const auto input = std::ranges::find(task.inputs(), task.results()[i], &Node::shape);
    if (input != task.inputs().end()) pairs.emplace_back(input - task.inputs().begin(), i);
  }
  return pairs;
}

Recording RecordingOf(const TaskOptions& options) {
  if (options.capturable) return Recording::kCaptured;
  return options.pure && !options.blocking ? Recording::kLive : Recording::kNever;
}

class TaskKernel final : public Kernel {
 public:
  TaskKernel(const TaskCall& call, std::vector<Shape> outputs, Pairs sized_alike, bool borrows)
      : Kernel({.name = call.task->options.name,
                .verdicts = std::ranges::any_of(outputs, &Shape::is_sparse) ? 1U : 0U,
                .blocking = call.task->options.blocking,
                .runs_user_code = true,
                .recording = RecordingOf(call.task->options)}),
        task_(call.task.get()),
        owned_(borrows ? nullptr : call.task),
        parameters_(call.parameters),
        outputs_(std::move(outputs)),
        sized_alike_(std::move(sized_alike)) {}

  void Learn(absl::Span<const Shape> inputs) override {
    for (const auto& [input, output] : sized_alike_) outputs_[output] = inputs[input];
  }
  std::optional<int64_t> Entries(size_t output) const override { return outputs_[output].entries; }
  void NoteSeconds(double seconds) const override { task_->seconds = seconds; }
  absl::Status Judge(const Verdict& verdict) const override { return JudgeSparse(verdict); }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return task_->options.scratch_bytes;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    std::optional<RefuseWaits> policy;
    if (!traits().blocking) policy.emplace();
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

 private:
  const TaskDefinition* const task_;
  const std::shared_ptr<const TaskDefinition> owned_;
  const std::string parameters_;
  std::vector<Shape> outputs_;
  const Pairs sized_alike_;
};

class TaskOp final : public OpDef {
 public:
  constexpr TaskOp()
      : OpDef({.name = "Task",
               .kind = Op::kTask,
               .takes = kAllTypes,
               .untyped_inputs = ~uint64_t{0},
               .runs_user_code = true}) {}

  std::string Title(const Node& node) const override { return TaskCallOf(node).task->options.name; }
  // Only a recording holds a task's code and parameters. Otherwise each request brings its own.
  void Sign(const Node& node, AddWords add) const override {
    add((TaskCallOf(node).task->options.capturable ? *node.payload_key() : Key()).words);
  }
  std::unique_ptr<Kernel> MakeKernel(const Node& node, const KernelSpec&,
                                     const Backend& backend) const override {
    return std::make_unique<TaskKernel>(TaskCallOf(node), node.results(), SizedAlike(node),
                                        backend.borrows_tasks);
  }
};

constexpr TaskOp kTask;

std::vector<Matrix> BuildTask(const std::shared_ptr<const TaskDefinition>& task, Nodes inputs,
                              std::vector<Shape> outputs, std::string_view parameters) {
  const TaskOptions& options = task->options;
  Key key = options.pure ? task->identity : Key::Unique();
  if (options.pure && !parameters.empty()) {
    const auto [a, b, c, d] = Key::Digest(parameters).words;
    key = Key::Digest({task->identity.words[0], a, b, c, d});
  }
  return Application(kTask, std::move(inputs), options.name)
      .Require(task->callback != nullptr, "the task has no callback")
      .Require(!options.capturable || (options.pure && !options.blocking),
               "a capturable task must be pure, and not blocking")
      .Require(std::cmp_less_equal(options.scratch_bytes, kMaxCells), "the scratch is too large")
      .With(std::make_shared<const TaskCall>(task, std::string(parameters)), key)
      .TakingSparse(options.sparse)
      .Unique(!options.pure)
      .BuildMany(std::move(outputs));
}

}  // namespace

Task::Task(TaskOptions options, Callback callback)
    : definition_(std::make_shared<const TaskDefinition>(std::move(options), std::move(callback),
                                                         Key::Unique())) {}

Matrix Task::Apply(absl::Span<const Matrix> inputs, const Shape& output,
                   std::string_view parameters) const {
  return std::move(ApplyMany(inputs, {output}, parameters)[0]);
}

std::vector<Matrix> Task::ApplyMany(absl::Span<const Matrix> inputs,
                                    absl::Span<const Shape> outputs,
                                    std::string_view parameters) const {
  if (definition_ == nullptr) {
    return {outputs.size(), ErrorMatrix(absl::InvalidArgumentError("the Task was moved from"))};
  }
  return BuildTask(definition_, NodesOf(inputs), {outputs.begin(), outputs.end()}, parameters);
}

}  // namespace weir
