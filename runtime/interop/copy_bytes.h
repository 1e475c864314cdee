// The copy that the runtime's own tasks make.

#ifndef WEIR_RUNTIME_INTEROP_COPY_BYTES_H_
#define WEIR_RUNTIME_INTEROP_COPY_BYTES_H_

#include <cstddef>

#include "absl/status/status.h"
#include "weir/task.h"

namespace weir {

// Within the device's memory, as a task must: on the context's stream.
absl::Status CopyBytes(const TaskContext& context, void* to, const void* from, size_t bytes);

}  // namespace weir

#endif  // WEIR_RUNTIME_INTEROP_COPY_BYTES_H_
