// The methods of Runtime that take in matrices from outside, and give their memory away.

#include <functional>
#include <utility>

#include "base/shape.h"
#include "base/status.h"
#include "lineage/task_call.h"
#include "ops/application.h"
#include "runtime/interop/dlpack_tensor.h"
#include "runtime/runtime_impl.h"
#include "runtime/submit/destination.h"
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

absl::Status CheckDense(const Matrix& matrix) {
  if (!matrix.is_sparse()) return matrix.status();
  return absl::InvalidArgumentError("Export: DLPack has no sparse tensors; use ToDense");
}

// Takes the value out of the cache if `held` is the only other way to it, and says whether it was.
bool TakeForItself(const Matrix& held, ValueStore& store) {
  const auto attachment = NodeOf(held)->FindAttachment(&store);
  if (attachment == nullptr || attachment->claims.size() != 1) return false;
  const Claim& claim = attachment->claims[0];
  if (!claim->has_source()) store.UnlistIfUnshared(claim);
  return claim->is_private();
}

absl::Status CopyUnlessInPlace(Device& device, const TaskContext& context) {
  const View& from = context.inputs[0];
  void* const to = context.outputs[0].data;
  return to == from.data ? absl::OkStatus()
                         : device.CopyOn(context.stream, to, from.data, from.bytes());
}

absl::Status CheckArrival(const Result<Matrix>& value, const Shape& promised) {
  WEIR_RETURN_IF_ERROR(value.ok() ? value->status() : value.status());
  if (AsDense(value->shape()) == AsDense(promised) && value->is_sparse() == promised.is_sparse())
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("Defer: the value is ", ToString(value->shape()),
                                                 ", and was to be ", ToString(promised)));
}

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

Future<DLPackTensor> Runtime::Export(Matrix matrix, CUstream_st* stream,
                                     const SubmitOptions& options) {
  const absl::StatusOr<Destination*> found = impl_->submitter->DestinationFor(options);
  if (!found.ok()) return Future<DLPackTensor>(found.status());
  if (absl::Status dense = CheckDense(matrix); !dense.ok())
    return Future<DLPackTensor>(std::move(dense));
  if (IsPerThreadStream(stream)) {
    return Future<DLPackTensor>(absl::InvalidArgumentError(
        "Export: any thread may delete the tensor, so its stream cannot be cudaStreamPerThread"));
  }
  SubmitOptions pinned = options;
  pinned.device = (*found)->index;
  const Matrix held = Materialize(std::exchange(matrix, {}), pinned);
  const auto terms = std::make_shared<TaskTerms>();
  if (held.shape().cells() > 0) terms->exports_to = stream;

  // On the actor, the step that computed the value has let go of it.
  const auto decide = [submitter = impl_->submitter, &actor = *(*found)->actor, held, terms] {
    return actor.RunAction([&store = actor.store(), held, terms](Tiers&, BlockPool&) {
      if (TakeForItself(held, store)) terms->overwrites = {{0, 0}};
      return absl::OkStatus();
    });
  };
  const auto take = [submitter = impl_->submitter, &device = (*found)->actor->device(), held, terms,
                     where = SubmitOptions{.device = options.device,
                                           .priority = options.priority,
                                           .label = options.label}] {
    return submitter
        ->Hold(ApplyOnTerms({.name = "Export", .blocking = true},
                            std::bind_front(CopyUnlessInPlace, std::ref(device)), terms,
                            {NodeOf(held)}, {held.shape()}),
               where)
        .ready;
  };
  return Ready(held).Then(decide).Then(take).Then(
      [shape = held.shape(), terms, device = (*found)->info] {
        return TensorOver(shape, std::move(terms->exported), device,
                          /*is_copied=*/terms->overwrites.empty());
      });
}

Future<DLPackTensor> Runtime::ExportToHost(const Matrix& matrix, const SubmitOptions& options) {
  if (absl::Status dense = CheckDense(matrix); !dense.ok())
    return Future<DLPackTensor>(std::move(dense));
  return AcquireHostRead(matrix, options)
      .Then([](const HostLease& lease) -> absl::StatusOr<DLPackTensor> {
        const Shape& shape = lease.cells.shape();
        std::shared_ptr<void> cells = std::const_pointer_cast<void>(lease.cells.cells());
        if (!lease.copied && shape.cells() > 0) {
          WEIR_ASSIGN_OR_RETURN(cells, CopyOnHost(cells.get(), shape.bytes()));
        }
        return TensorOver(shape, std::move(cells), DeviceInfo(), /*is_copied=*/true);
      });
}

Matrix Runtime::Defer(const Shape& shape, Future<Matrix> value, const SubmitOptions& options) {
  const auto candidates = impl_->submitter->CandidatesFor(options);
  if (!candidates.ok()) return ErrorMatrix(candidates.status());
  if (const absl::Status valid = CheckShape(shape); !valid.ok())
    return ErrorMatrix(Annotate(valid, "Defer"));
  Destination& to = *candidates->front();
  const JobPtr job = Job(impl_->submitter->own_account(), options, 0).MakeHelper(to.index, nullptr);
  const Key key = Key::Unique();

  std::unique_lock lock(to.commit_mutex);
  if (to.is_closed) return ErrorMatrix(ShutDownError());
  const Claim planned = to.actor->store().Create(key, {.name = "Defer", .shape = shape},
                                                 /*listed=*/false, nullptr, /*awaits_user=*/true);
  const Receiver receiver = StartFetch(to, planned, job, /*supplier=*/nullptr);
  lock.unlock();

  const auto send = [weak = std::weak_ptr(impl_->submitter), &to, shape, job,
                     receiver](const Result<Matrix>& arrived) {
    const std::shared_ptr<Submitter> submitter = weak.lock();
    if (submitter == nullptr) return;
    if (absl::Status checked = CheckArrival(arrived, shape); !checked.ok())
      return receiver.deliver(std::move(checked));
    if (const Node& node = *NodeOf(*arrived); node.kind() == Op::kInput)
      return receiver.deliver(HostMatrixOver(node.shape(), node.payload()));
    const Matrix held =
        submitter
            ->Hold({*arrived},
                   {.device = to.index, .priority = job->priority(), .label = job->label()})
            .matrices[0];
    if (!held.status().ok()) return receiver.deliver(held.status());
    const JobPtr supplier = job->MakeHelper(to.index, nullptr);
    supplier->Expect(0, nullptr).OnReady(nullptr, receiver.deliver);
    Supply(to, NodeOf(held)->FindAttachment(nullptr)->claims[0], to, supplier, receiver);
  };
  std::move(value).OnReady(impl_->submitter->options().executor, send);
  // Results that come from it are cached only while it lives.
  return HeldMatrix(shape, key, AnchorOwner().anchors(), {.claims = {planned}});
}

}  // namespace weir
