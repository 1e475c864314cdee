// The methods of Runtime that take in matrices from outside, and give their memory away.

#include <functional>
#include <utility>

#include "base/shape.h"
#include "base/status.h"
#include "ops/application.h"
#include "ops/binds.h"
#include "runtime/actor/lease_step.h"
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

// Has `admit` start a step that writes a new value on `to`, and gives that value as a held matrix.
// Results that come from it are cached only while it lives.
Matrix HoldOutputOf(Destination& to, const char* name, const Shape& shape,
                    absl::FunctionRef<void(const Claim&)> admit) {
  if (const absl::Status valid = CheckShape(shape); !valid.ok())
    return ErrorMatrix(Annotate(valid, name));
  const absl::StatusOr<std::unique_lock<std::mutex>> lock = LockIfOpen(to);
  if (!lock.ok()) return ErrorMatrix(lock.status());
  const Key key = Key::Unique();
  const Claim planned = to.actor->store().Create(key, {.name = name, .shape = shape},
                                                 /*listed=*/false, nullptr, /*awaits_user=*/true);
  admit(planned);
  return HeldMatrix(shape, key, AnchorOwner().anchors(), {.claims = {planned}});
}

// For a step that only a shutdown cancels.
JobPtr OwnJob(const Submitter& submitter, const SubmitOptions& options, const Destination& to) {
  return Job(submitter.own_account(), options, 0).MakeHelper(to.index, nullptr);
}

// The copy goes in the producer's own stream, under a lease. So this waits for a block, though not
// for the device.
absl::StatusOr<Matrix> CopyOnDevice(const View& cells, const std::shared_ptr<void>& owner,
                                    Destination& to, CUstream_st* stream, const JobPtr& job) {
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<LeaseLink> link,
                        LeaseLink::Create(to.actor->shared_device(), stream));
  auto [promise, granted] = Promise<void*>::Create();
  const auto block = std::make_shared<Promise<void*>>(std::move(promise));
  Matrix copy = HoldOutputOf(to, "Import", cells, [&](const Claim& planned) {
    const auto step = std::make_shared<LeaseStep>(
        job, LeaseStep::Terms{"Copy"}, link,
        [block](const LeaseStep::Grant& grant) { block->Set(grant.modifies[0].data); },
        [block, owner](const absl::Status& outcome, bool) {
          if (!outcome.ok()) block->Set(outcome);
        });
    step->AddWrite(planned, std::nullopt, /*is_in_place=*/false);
    to.actor->Admit({.job = job, .steps = {step}});
  });
  WEIR_RETURN_IF_ERROR(copy.status());
  const absl::StatusOr<void*> data = granted.Get(absl::InfiniteDuration());
  if (!data.ok()) {
    // If the wait was refused, the lease may yet be granted.
    std::move(granted).OnReady(nullptr, [link, refusal = data.status()](const Result<void*>& late) {
      if (late.ok()) link->End(refusal);
    });
    return data.status();
  }
  const absl::Status enqueued = to.actor->device().CopyOn(stream, *data, cells.data, cells.bytes());
  link->End(enqueued);
  WEIR_RETURN_IF_ERROR(enqueued);
  return copy;
}

Matrix ImportError(const absl::Status& status) { return ErrorMatrix(Annotate(status, "Import")); }

absl::Status CheckDense(const Matrix& matrix) {
  if (!matrix.is_sparse()) return matrix.status();
  return absl::InvalidArgumentError("Export: DLPack has no sparse tensors; use ToDense");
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
  std::shared_ptr<void> lent =
      Lent(memory.data, impl_->submitter->options().executor, std::move(release));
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
  Destination& to = **destination;
  const JobPtr job = OwnJob(*impl_->submitter, options, to);
  job->set_caller_event(*event);
  return HoldOutputOf(to, "Adopt", memory, [&](const Claim& planned) {
    planned->Adopt(std::move(lent));
    const auto step = std::make_shared<UploadStep>(job);
    step->outputs.emplace_back(planned, memory);
    to.actor->Admit({.job = job, .steps = {step}});
  });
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
    matrix = CopyOnDevice(view, owner, **destination, stream,
                          OwnJob(*impl_->submitter, pinned, **destination));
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
  Destination& from = **found;
  Matrix held = Materialize(std::exchange(matrix, {}), pinned);
  if (IsPanels(*NodeOf(held))) held = impl_->submitter->Hold({held}, pinned).matrices[0];
  if (!held.status().ok()) return Future<DLPackTensor>(held.status());
  const Shape shape = held.shape();

  const auto job = std::make_shared<Job>(impl_->submitter->own_account(), pinned, 1);
  Future<HostMatrix> done = job->Expect(0, executor());
  job->OpenForRuntime(pinned, from.index, from.actor->Withdrawer());
  const auto exported = std::make_shared<ExportStep::Exported>();
  const auto step = std::make_shared<ExportStep>(
      job, from.actor->store(), *NodeOf(held)->FindAttachment(nullptr), stream, exported);
  Admission admission = {.job = job, .steps = {step}};
  admission.demands.emplace_back(step->inputs.back().value);
  held = {};  // Or the step would find the value shared.
  from.actor->AdmitReply(std::move(admission));
  return std::move(done).Then([shape, exported, device = from.info](const HostMatrix&) {
    return TensorOver(shape, std::move(exported->cells), device, exported->is_copy);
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
  Destination& to = *candidates->front();
  const JobPtr job = OwnJob(*impl_->submitter, options, to);
  Receiver receiver;
  Matrix deferred = HoldOutputOf(to, "Defer", shape, [&](const Claim& planned) {
    planned->MarkAwaitingDefer();
    receiver = StartFetch(to, planned, job, /*supplier=*/nullptr);
  });
  if (!deferred.status().ok()) return deferred;

  ++job->account().intake().obligations;
  const auto send = [weak = std::weak_ptr(impl_->submitter), &to, shape, job,
                     receiver](const Result<Matrix>& arrived) {
    --job->account().intake().obligations;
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
  return deferred;
}

}  // namespace weir
