// The methods of Runtime that take in memory from outside.

#include <utility>

#include "base/status.h"
#include "lineage/task_call.h"
#include "ops/application.h"
#include "runtime/interop/dlpack_tensor.h"
#include "runtime/runtime_impl.h"
#include "weir/structure.h"

namespace weir {
namespace {

// Its last user may be the actor, which must not run users' code.
std::shared_ptr<void> Lent(void* memory, std::shared_ptr<Executor> executor,
                           absl::AnyInvocable<void()> release) {
  return {memory, [executor = std::move(executor), release = std::move(release)](void*) mutable {
            if (release == nullptr) return;
            Future<void>(absl::OkStatus())
                .OnReady(executor, [release = std::move(release)](const absl::Status&) mutable {
                  release();
                });
          }};
}

absl::StatusOr<Matrix> FromHostCells(const View& cells, ImportMode mode,
                                     const std::shared_ptr<void>& owner) {
  if (mode == ImportMode::kBorrow) {
    if (reinterpret_cast<uintptr_t>(cells.data) % SizeOf(cells.dtype) != 0)
      return absl::InvalidArgumentError("the cells are not aligned; use ImportMode::kCopy");
    return FromHost(HostMatrix::Shared(cells, {owner, cells.data}));
  }
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<void> copy, CopyOnHost(cells.data, cells.bytes()));
  return FromHost(HostMatrix::Shared(cells, std::move(copy)));
}

using Hold = absl::FunctionRef<Submitter::Held(const Matrix&)>;

// The producer's stream must wait for the copy, and can only once that is enqueued. So this waits
// for a block, though not for the device.
absl::StatusOr<Matrix> CopyOnDevice(const View& cells, const std::shared_ptr<void>& owner,
                                    Device& device, CUstream_st* stream, Hold hold) {
  WEIR_ASSIGN_OR_RETURN(const ForeignEventPtr written, device.RecordOn(stream));
  auto [promise, enqueued] = Promise<ForeignEventPtr>::Create();
  const auto copied = std::make_shared<Promise<ForeignEventPtr>>(std::move(promise));
  const Task copy({.name = "Import", .blocking = true},
                  [cells, owner, &device, written, copied](const TaskContext& context) {
                    WEIR_RETURN_IF_ERROR(WaitOn(context.stream, written));
                    WEIR_RETURN_IF_ERROR(device.CopyOn(context.stream, context.outputs[0].data,
                                                       cells.data, cells.bytes()));
                    copied->Set(device.RecordOn(context.stream));
                    return absl::OkStatus();
                  });
  Submitter::Held held = hold(copy.Apply({}, cells));
  std::move(held.ready).OnReady(nullptr, [copied](const absl::Status& status) {
    if (!status.ok()) copied->Set(status);
  });
  WEIR_ASSIGN_OR_RETURN(const ForeignEventPtr read, std::move(enqueued).Get());
  WEIR_RETURN_IF_ERROR(WaitOn(stream, read));
  return held.matrices[0];
}

Matrix ImportError(const absl::Status& status) { return ErrorMatrix(Annotate(status, "Import")); }

}  // namespace

Matrix Runtime::Adopt(const View& memory, absl::AnyInvocable<void()> release, CUstream_st* ready_on,
                      const SubmitOptions& options) {
  const auto terms = std::make_shared<TaskTerms>();
  terms->adopted = Lent(memory.data, impl_->submitter->options().executor, std::move(release));
  if (memory.is_sparse())
    return ErrorMatrix(
        absl::InvalidArgumentError("Adopt: give a sparse matrix as its three arrays"));
  const absl::StatusOr<Destination*> destination = impl_->submitter->DestinationFor(options);
  if (!destination.ok()) return ErrorMatrix(destination.status());
  if (memory.data == nullptr || reinterpret_cast<uintptr_t>(memory.data) % 16 != 0) {
    return ErrorMatrix(absl::InvalidArgumentError(
        "Adopt: the memory must start at a multiple of 16 bytes, and not at 0"));
  }
  const auto event = (*destination)->actor->device().RecordOn(ready_on);
  if (!event.ok()) return ErrorMatrix(event.status());
  const auto await = [event = *event](const TaskContext& context) {
    return WaitOn(context.stream, event);
  };
  // As a blocking task it holds up no stream of Weir's, however long the user's takes.
  const std::vector<Matrix> output =
      ApplyOnTerms({.name = "Adopt", .blocking = true}, await, terms, {}, {memory});
  return impl_->submitter->Hold(output, options).matrices[0];
}

Matrix Runtime::Adopt(const Shape& shape, const CsrArrays& arrays,
                      absl::AnyInvocable<void()> release, CUstream_st* ready_on,
                      const SubmitOptions& options) {
  const std::shared_ptr<void> lent =
      Lent(arrays.offsets, impl_->submitter->options().executor, std::move(release));
  const absl::StatusOr<Destination*> destination = impl_->submitter->DestinationFor(options);
  if (!destination.ok()) return ErrorMatrix(destination.status());
  if (!shape.is_sparse() || arrays.offsets == nullptr ||
      (shape.entries > 0 && (arrays.columns == nullptr || arrays.values == nullptr))) {
    return ErrorMatrix(absl::InvalidArgumentError(
        "Adopt: the shape must give the number of entries, and no array may be null"));
  }
  Device& device = (*destination)->actor->device();
  const auto event = device.RecordOn(ready_on);
  if (!event.ok()) return ErrorMatrix(event.status());
  const auto copy = [&device, event = *event, arrays, lent](const TaskContext& context) {
    const View& out = context.outputs[0];
    WEIR_RETURN_IF_ERROR(WaitOn(context.stream, event));
    WEIR_RETURN_IF_ERROR(device.CopyOn(context.stream, out.csr().offsets, arrays.offsets,
                                       (out.rows + 1) * out.index_bytes()));
    WEIR_RETURN_IF_ERROR(device.CopyOn(context.stream, out.csr().columns, arrays.columns,
                                       out.entries * out.index_bytes()));
    return device.CopyOn(context.stream, out.csr().values, arrays.values,
                         out.entries * SizeOf(out.dtype));
  };
  return impl_->submitter
      ->Hold({Task({.name = "Adopt", .blocking = true, .sparse = true}, copy).Apply({}, shape)},
             options)
      .matrices[0];
}

Matrix Runtime::Import(DLManagedTensorVersioned* tensor, ImportMode mode, CUstream_st* stream,
                       const SubmitOptions& options) {
  if (tensor == nullptr) return ImportError(absl::InvalidArgumentError("the tensor is null"));
  const auto owner =
      Lent(tensor, impl_->submitter->options().executor, [tensor] { DLPackDeleter()(tensor); });
  if (tensor->version.major != DLPACK_MAJOR_VERSION) {
    return ImportError(absl::InvalidArgumentError(absl::StrCat(
        "the tensor has DLPack version ", tensor->version.major, ", and Weir reads version 1")));
  }
  SubmitOptions pinned = options;
  for (const Destination& candidate : impl_->submitter->destinations()) {
    const DLDevice place = tensor->dl_tensor.device;
    if (!pinned.device.has_value() && place.device_type == kDLCUDA &&
        place.device_id == candidate.info.ordinal)
      pinned.device = candidate.index;
  }
  const absl::StatusOr<Destination*> destination = impl_->submitter->DestinationFor(pinned);
  if (!destination.ok()) return ImportError(destination.status());
  const absl::StatusOr<ForeignCells> cells = CellsOf(tensor->dl_tensor, (*destination)->info);
  if (!cells.ok()) return ImportError(cells.status());
  const View& view = cells->view;
  if (view.cells() == 0) return Fill(view.rows, view.cols, 0, view.dtype);

  absl::StatusOr<Matrix> matrix;
  if (cells->is_on_host) {
    matrix = FromHostCells(view, mode, owner);
  } else if (mode == ImportMode::kBorrow) {
    matrix = Adopt(view, [owner] {}, stream, pinned);
  } else {
    matrix =
        CopyOnDevice(view, owner, (*destination)->actor->device(), stream,
                     [&](const Matrix& copy) { return impl_->submitter->Hold({copy}, pinned); });
  }
  if (!matrix.ok()) return ImportError(matrix.status());
  if (!matrix->status().ok()) return ImportError(matrix->status());
  return cells->is_transposed ? Transpose(*matrix) : *std::move(matrix);
}

Matrix Runtime::Import(DLManagedTensor* tensor, ImportMode mode, CUstream_st* stream,
                       const SubmitOptions& options) {
  if (tensor == nullptr) return ImportError(absl::InvalidArgumentError("the tensor is null"));
  const auto delete_both = [](DLManagedTensorVersioned* self) {
    auto* const inner = static_cast<DLManagedTensor*>(self->manager_ctx);
    if (inner->deleter != nullptr) inner->deleter(inner);
    delete self;
  };
  return Import(new DLManagedTensorVersioned{.version = {DLPACK_MAJOR_VERSION, 0},
                                             .manager_ctx = tensor,
                                             .deleter = delete_both,
                                             .dl_tensor = tensor->dl_tensor},
                mode, stream, options);
}

}  // namespace weir
