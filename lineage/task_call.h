// The payload of a custom task's node.

#ifndef WEIR_LINEAGE_TASK_CALL_H_
#define WEIR_LINEAGE_TASK_CALL_H_

#include <atomic>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lineage/key.h"
#include "lineage/node.h"
#include "weir/task.h"

namespace weir {

struct TaskDefinition {
  TaskOptions options;
  Task::Callback callback;
  Key identity;
  // Of its last run that was timed.
  mutable std::atomic<double> seconds = std::numeric_limits<double>::infinity();
};

struct TaskCall {
  std::shared_ptr<const TaskDefinition> task;
  std::string parameters;
};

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
