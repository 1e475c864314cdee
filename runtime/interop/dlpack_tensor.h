// Between DLPack's description of a tensor and Weir's.

#ifndef WEIR_RUNTIME_INTEROP_DLPACK_TENSOR_H_
#define WEIR_RUNTIME_INTEROP_DLPACK_TENSOR_H_

#include <dlpack/dlpack.h>

#include <memory>

#include "absl/status/statusor.h"
#include "weir/device_info.h"
#include "weir/dlpack.h"
#include "weir/types.h"

namespace weir {

struct ForeignCells {
  View view;
  bool is_transposed = false;  // The tensor is column-major, and `view` is its transpose.
  bool is_on_host = false;
};

// Fails, naming the cause, unless a runtime can read the tensor on `device`.
absl::StatusOr<ForeignCells> CellsOf(const DLTensor& tensor, const DeviceInfo& device);

absl::StatusOr<std::shared_ptr<void>> CopyOnHost(const void* cells, size_t bytes);

DLPackTensor TensorOver(const Shape& shape, std::shared_ptr<void> cells, const DeviceInfo& device,
                        bool is_copied);

}  // namespace weir

#endif  // WEIR_RUNTIME_INTEROP_DLPACK_TENSOR_H_
