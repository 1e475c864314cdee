// The payload of a custom task's node.

#ifndef WEIR_LINEAGE_TASK_CALL_H_
#define WEIR_LINEAGE_TASK_CALL_H_

#include <memory>
#include <string>

#include "lineage/key.h"
#include "lineage/node.h"
#include "weir/task.h"

namespace weir {

struct TaskDefinition {
  TaskOptions options;
  Task::Callback callback;
  Key identity;
};

struct TaskCall {
  std::shared_ptr<const TaskDefinition> task;
  std::string parameters;
};

inline const TaskCall& TaskCallOf(const Node& node) {
  return *static_cast<const TaskCall*>(node.payload().get());
}

inline bool RunsOnce(const Node& node) {
  return node.op().op == Op::kTask && !TaskCallOf(node).task->options.pure;
}

}  // namespace weir

#endif  // WEIR_LINEAGE_TASK_CALL_H_
