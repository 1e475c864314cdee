#include "weir/task.h"

#include <utility>

#include "base/shape.h"
#include "lineage/task_call.h"
#include "ops/application.h"

namespace weir {
namespace {

class TaskOp final : public SteplessOp {
 public:
  constexpr TaskOp()
      : SteplessOp({.name = "Task",
                    .kind = Op::kTask,
                    .takes = kAllTypes,
                    .untyped_inputs = ~uint64_t{0},
                    .runs_user_code = true}) {}

  std::string Title(const Node& node) const override { return TaskCallOf(node).task->options.name; }
  // Only a recording holds a task's code and parameters. Otherwise each request brings its own.
  void Sign(const Node& node, AddWords add) const override {
    add((TaskCallOf(node).task->options.capturable ? *node.payload_key() : Key()).words);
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

std::vector<Matrix> ApplyOnTerms(TaskOptions options, Task::Callback callback,
                                 std::shared_ptr<TaskTerms> terms, Nodes inputs,
                                 std::vector<Shape> outputs) {
  return BuildTask(std::make_shared<const TaskDefinition>(std::move(options), std::move(callback),
                                                          Key::Unique(), std::move(terms)),
                   std::move(inputs), std::move(outputs), {});
}

}  // namespace weir
