// The payload of a custom task's node.

#ifndef WEIR_LINEAGE_TASK_CALL_H_
#define WEIR_LINEAGE_TASK_CALL_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lineage/key.h"
#include "lineage/node.h"
#include "weir/task.h"

namespace weir {

// What the runtime's own tasks may ask of the scheduler, and hear back. The actor writes it before
// the task runs or is settled.
struct TaskTerms {
  // (input, output): the output takes over the input's block, of which it is the only reader left.
  std::vector<std::pair<size_t, size_t>> overwrites;
  // (input, output): a sparse output has as many entries as that input turns out to have.
  std::vector<std::pair<size_t, size_t>> sized_alike;
  std::shared_ptr<void> adopted;  // Outside memory, which is the first output's block.
  // A blocking task's only output leaves the runtime as `exported`, for use on this stream.
  std::optional<CUstream_st*> exports_to;

  std::shared_ptr<void> exported;
  std::vector<bool> loaded;  // For each input, whether it had to be uploaded.
  bool has_overwritten = false;
};

struct TaskDefinition {
  TaskOptions options;
  Task::Callback callback;
  Key identity;
  std::shared_ptr<TaskTerms> terms;
};

struct TaskCall {
  std::shared_ptr<const TaskDefinition> task;
  std::string parameters;
};

// One application of a task that is not pure.
std::vector<Matrix> ApplyOnTerms(TaskOptions options, Task::Callback callback,
                                 std::shared_ptr<TaskTerms> terms, Nodes inputs,
                                 std::vector<Shape> outputs);

inline const TaskCall& TaskCallOf(const Node& node) {
  return *static_cast<const TaskCall*>(node.payload().get());
}

inline bool RunsOnce(const Node& node) {
  return node.kind() == Op::kTask && !TaskCallOf(node).task->options.pure;
}

// The node to which a value is attached, if it is attached at all, and which of its claims that is.
inline std::pair<const Node*, size_t> KeeperOf(const Node& node) {
  if (node.kind() != Op::kOutput || !RunsOnce(*node.inputs()[0])) return {&node, 0};
  return {node.inputs()[0].get(), node.attrs<OutputAttrs>().index};
}

}  // namespace weir

#endif  // WEIR_LINEAGE_TASK_CALL_H_
