#include "runtime/interop/dlpack_tensor.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "async/parallel.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"

namespace weir {
namespace {

using Sizes = absl::Span<const int64_t>;

DLDataType TypeOf(DType dtype) {
  return {
      .code = InfoOf(dtype).dlpack, .bits = static_cast<uint8_t>(8 * SizeOf(dtype)), .lanes = 1};
}

absl::StatusOr<DType> DTypeOf(DLDataType type) {
  for (const DType dtype : kAllTypes) {
    const DLDataType own = TypeOf(dtype);
    if (type.code == own.code && type.bits == own.bits && type.lanes == 1) return dtype;
  }
  constexpr std::array kNames = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  const std::string name = type.code < kNames.size() ? absl::StrCat(kNames[type.code], type.bits)
                                                     : absl::StrCat("DLPack's type ", type.code);
  return absl::InvalidArgumentError(
      absl::StrCat("the cells are ", name, type.lanes == 1 ? "" : absl::StrCat("x", type.lanes),
                   "; convert them to float16, bfloat16, float32, float64, uint8, int32 or int64"));
}

absl::StatusOr<Shape> ShapeOf(Sizes sizes, DType dtype) {
  Shape shape = {sizes.empty() ? 1 : sizes[0], 1, dtype};
  for (size_t i = 1; i < sizes.size(); ++i) {
    if (sizes[i] < 0 || __builtin_mul_overflow(shape.cols, sizes[i], &shape.cols))
      return absl::InvalidArgumentError("a dimension is negative, or too large");
  }
  WEIR_RETURN_IF_ERROR(CheckShape(shape));
  return shape;
}

// The stride of a dimension of size 1 means nothing, and producers put anything there.
bool IsRowMajor(Sizes sizes, Sizes strides) {
  int64_t expected = 1;
  for (size_t i = sizes.size(); i-- > 0; expected *= sizes[i]) {
    if (sizes[i] != 1 && strides[i] != expected) return false;
  }
  return true;
}

absl::Status CheckPlace(DLDevice place, const DeviceInfo& device) {
  if (place.device_type != kDLCUDA) {
    return absl::InvalidArgumentError(
        absl::StrCat("the tensor has DLPack's device type ", place.device_type,
                     ", and only host memory and plain CUDA memory can be read"));
  }
  const bool is_cuda = device.kind == DeviceKind::kCuda;
  if (is_cuda && place.device_id == device.ordinal) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the tensor is on GPU ", place.device_id, ", and SubmitOptions::device is ",
                   is_cuda ? absl::StrCat("GPU ", device.ordinal) : "the CPU"));
}

struct Exported {
  std::optional<DLManagedTensorVersioned> tensor;
  std::array<int64_t, 2> sizes = {};
  std::array<int64_t, 2> strides = {};
  std::shared_ptr<void> cells;
};

}  // namespace

void DLPackDeleter::operator()(DLManagedTensorVersioned* tensor) const {
  if (tensor->deleter != nullptr) tensor->deleter(tensor);
}

absl::StatusOr<ForeignCells> CellsOf(const DLTensor& tensor, const DeviceInfo& device) {
  const DLDeviceType place = tensor.device.device_type;
  ForeignCells cells = {.is_on_host = place == kDLCPU || place == kDLCUDAHost};
  if (!cells.is_on_host) WEIR_RETURN_IF_ERROR(CheckPlace(tensor.device, device));
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr))
    return absl::InvalidArgumentError("the tensor has no shape");
  const Sizes sizes(tensor.shape, tensor.ndim);
  WEIR_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(tensor.dtype));
  WEIR_ASSIGN_OR_RETURN(const Shape shape, ShapeOf(sizes, dtype));
  cells.view = {shape};
  if (shape.cells() == 0) return cells;
  if (tensor.data == nullptr) return absl::InvalidArgumentError("the tensor has no data");
  cells.view.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  if (tensor.strides == nullptr) return cells;
  const Sizes strides(tensor.strides, tensor.ndim);
  if (IsRowMajor(sizes, strides)) return cells;
  if (sizes.size() != 2 || !IsRowMajor({sizes[1], sizes[0]}, {strides[1], strides[0]})) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the strides (", absl::StrJoin(strides, ", "), ") of the shape (",
        absl::StrJoin(sizes, ", "), ") are not supported; make the tensor contiguous"));
  }
  std::swap(cells.view.rows, cells.view.cols);
  cells.is_transposed = true;
  return cells;
}

absl::StatusOr<std::shared_ptr<void>> CopyOnHost(const void* cells, size_t bytes) {
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<void> copy, AllocateHostMemory(bytes));
  ParallelCopy(copy.get(), cells, bytes);
  return copy;
}

DLPackTensor TensorOver(const Shape& shape, std::shared_ptr<void> cells, const DeviceInfo& device,
                        bool is_copied) {
  auto* const owner = new Exported{.sizes = {shape.rows, shape.cols},
                                   .strides = {std::max<int64_t>(shape.cols, 1), 1},
                                   .cells = std::move(cells)};
  const bool is_cuda = device.kind == DeviceKind::kCuda;
  owner->tensor = DLManagedTensorVersioned{
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = owner,
      .deleter =
          [](DLManagedTensorVersioned* self) { delete static_cast<Exported*>(self->manager_ctx); },
      .flags = is_copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0,
      .dl_tensor = {.data = owner->cells.get(),
                    .device = {is_cuda ? kDLCUDA : kDLCPU, is_cuda ? device.ordinal : 0},
                    .ndim = 2,
                    .dtype = TypeOf(shape.dtype),
                    .shape = owner->sizes.data(),
                    .strides = owner->strides.data()}};
  return DLPackTensor(&*owner->tensor);
}

}  // namespace weir
