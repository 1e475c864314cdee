// Your own kernel as an operator.

#ifndef WEIR_TASK_H_
#define WEIR_TASK_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "weir/device_info.h"
#include "weir/matrix.h"
#include "weir/types.h"

namespace weir {
struct TaskDefinition;
}  // namespace weir

#pragma GCC visibility push(default)
namespace weir {

// The memory is the device's, and is valid for work enqueued on `stream` during the call.
struct TaskContext {
  absl::Span<const View> inputs;   // Not to be written.
  absl::Span<const View> outputs;  // Garbage, until the task writes every cell.
  void* scratch = nullptr;
  std::string_view parameters;
  DeviceKind device = DeviceKind::kCpu;
  CUstream_st* stream = nullptr;  // A cudaStream_t. Null on the CPU, where the task computes.
};

struct TaskOptions {
  std::string name = "Task";  // For errors and profiles. It never identifies a result.

  // The outputs' bits depend only on this Task object, the parameters and the inputs. They are then
  // shared, cached and recomputed like any operator's. Otherwise each application runs at most
  // once, and its outputs are held for as long as a Matrix needs them.
  bool pure = false;

  // The callback may wait, for its stream or for a future, and so gets a thread and a stream of its
  // own. Otherwise, on a GPU, it runs on a thread that launches for others too, and may only
  // enqueue.
  bool blocking = false;

  // The callback knows about View::csr(). It gets sparse inputs as they are, and may have sparse
  // outputs, which are checked once written. One that is given an input's shape() has as many
  // entries as the first such input. Otherwise all its views are dense.
  bool sparse = false;

  // The callback launches a few short kernels on its stream, and does nothing else. A recurring
  // request may then record those launches and replay them without calling it. It must be pure.
  // Recording captures a stream: see RuntimeOptions::capture for what the program may then not do.
  bool capturable = false;

  size_t scratch_bytes = 0;  // Counted against the budget while the task runs.
};

// Copies are the same task. The callback may run on several threads at once.
class Task {
 public:
  // An error, or an exception, fails the outputs and what depends on them. The callback is not
  // called if an input has failed.
  using Callback = std::function<absl::Status(const TaskContext&)>;

  Task(TaskOptions options, Callback callback);

  // Applies the task, lazily: it runs when an output is needed. `parameters` is any bytes.
  Matrix Apply(absl::Span<const Matrix> inputs, const Shape& output,
               std::string_view parameters = {}) const;
  std::vector<Matrix> ApplyMany(absl::Span<const Matrix> inputs, absl::Span<const Shape> outputs,
                                std::string_view parameters = {}) const;

 private:
  std::shared_ptr<const TaskDefinition> definition_;
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_TASK_H_
