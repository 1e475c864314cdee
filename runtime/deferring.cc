// Runtime::Defer.

#include <utility>

#include "base/shape.h"
#include "base/status.h"
#include "ops/application.h"
#include "runtime/runtime_impl.h"
#include "runtime/submit/fetching.h"

namespace weir {
namespace {

absl::Status CheckArrival(const Result<Matrix>& value, const Shape& promised) {
  WEIR_RETURN_IF_ERROR(value.ok() ? value->status() : value.status());
  if (AsDense(value->shape()) == AsDense(promised) && value->is_sparse() == promised.is_sparse())
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("Defer: the value is ", ToString(value->shape()),
                                                 ", and was to be ", ToString(promised)));
}

}  // namespace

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
    if (const Node& node = *NodeOf(*arrived); node.op().op == Op::kInput)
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
  return HeldMatrix(shape, key, Mooring().anchors(), {.claims = {planned}});
}

}  // namespace weir
