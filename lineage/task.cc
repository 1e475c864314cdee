#include "weir/task.h"

#include <utility>

#include "base/shape.h"
#include "lineage/build.h"
#include "lineage/task_call.h"

namespace weir {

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
  const TaskOptions& options = definition_->options;
  Key key = Key::Unique();
  if (options.pure) {
    const auto [a, b, c, d] = Key::Digest(parameters).words;
    key = Key::Digest({definition_->identity.words[0], a, b, c, d});
  }
  return Application(options.name, NodesOf(inputs))
      .Require(definition_->callback != nullptr, "the task has no callback")
      .Require(std::cmp_less_equal(options.scratch_bytes, kMaxCells), "the scratch is too large")
      .With(std::make_shared<const TaskCall>(definition_, std::string(parameters)), key)
      .BuildMany({Op::kTask}, {outputs.begin(), outputs.end()});
}

}  // namespace weir
