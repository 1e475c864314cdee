// The methods of Runtime that give a matrix's memory away.

#include <functional>
#include <utility>

#include "base/status.h"
#include "lineage/task_call.h"
#include "runtime/interop/dlpack_tensor.h"
#include "runtime/runtime_impl.h"

namespace weir {
namespace {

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

}  // namespace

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

}  // namespace weir
