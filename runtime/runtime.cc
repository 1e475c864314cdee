#include "weir/runtime.h"

#include <utility>

#include "async/wait_policy.h"
#include "base/at_exit.h"
#include "base/fork.h"
#include "base/shape.h"
#include "base/status.h"
#include "ops/application.h"
#include "ops/constants.h"
#include "ops/groups.h"
#include "runtime/runtime_impl.h"
#include "weir/sparse.h"

namespace weir {
namespace {

Future<Matrix> CountAndChoose(Runtime& runtime, const RowChoice& choice,
                              const SubmitOptions& options) {
  return runtime.Submit(choice.count, options).Then([choice](const HostMatrix& count) {
    return choice.Chosen(count.values<int32_t>()[0]);
  });
}

}  // namespace

Runtime::Impl::Impl(std::shared_ptr<Submitter> submitter, std::string note)
    : submitter(std::move(submitter)),
      batcher(std::make_shared<Batcher>(this->submitter)),
      note(std::move(note)) {
  BeginUse(Unforkable::kRuntime);
}

Runtime::Impl::~Impl() {
  batcher.reset();
  submitter.reset();
  *is_gone = true;
  is_gone->notify_all();
  ForgetAtExit(this);
  EndUse(Unforkable::kRuntime);
}

void Runtime::Impl::Shutdown(absl::Duration drain) {
  submitter->RefuseCalls();
  const auto stop = [this, end = absl::Now() + drain] {
    batcher->Stop(end);
    submitter->Stop(end);
  };
  if (!IsRuntimeThread()) return stop();
  submitter->options().executor->Execute([self = weak_from_this().lock(), stop] { stop(); });
}

Runtime::Runtime(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {
  RunAtExit(impl_.get(), [weak = std::weak_ptr(impl_), is_gone = impl_->is_gone] {
    const auto alive = weak.lock();
    alive != nullptr ? alive->Shutdown(absl::ZeroDuration()) : is_gone->wait(false);
  });
}

Runtime::~Runtime() {
  Shutdown();
  if (!CheckNotInherited().ok()) impl_->immortal = impl_;
}

void Runtime::Shutdown(absl::Duration drain) {
  if (CheckNotInherited().ok()) impl_->Shutdown(drain);
}

Future<HostMatrix> Runtime::Submit(const Matrix& result, const SubmitOptions& options) {
  return std::move(Submit(absl::MakeConstSpan(&result, 1), options)[0]);
}

std::vector<Future<HostMatrix>> Runtime::Submit(absl::Span<const Matrix> results,
                                                const SubmitOptions& options) {
  return impl_->batcher->Submit(results, options, impl_->submitter->own_account());
}

Future<void> Runtime::Prepare(absl::Span<const Matrix> results, const SubmitOptions& options) {
  Submitter& submitter = *impl_->submitter;
  const auto candidates = submitter.CandidatesFor(options);
  if (!candidates.ok()) return Future<void>(candidates.status());
  SubmitOptions there = options;
  std::vector<Future<void>> prepared;
  prepared.push_back(impl_->batcher->Prepare(results, options));
  for (const Destination* destination : *candidates) {
    there.device = destination->index;
    for (Future<HostMatrix>& result :
         submitter.Submit(results, {there, submitter.own_account(), Job::Purpose::kPrepare}))
      prepared.push_back(std::move(result).Then([](const HostMatrix&) {}));
  }
  return WhenAll(std::move(prepared));
}

absl::StatusOr<double> Runtime::GetScalar(const Matrix& result, const SubmitOptions& options) {
  WEIR_RETURN_IF_ERROR(Application("GetScalar", {NodeOf(result)})
                           .Require(result.shape().cells() == 1, "the matrix is not 1x1")
                           .status());
  WEIR_ASSIGN_OR_RETURN(const HostMatrix cell, Submit(result, options).Get());
  const double scalar = cell.at(0, 0);
  if (cell.dtype() == DType::kInt64 && ExactInt64(scalar) != cell.values<int64_t>()[0]) {
    return absl::OutOfRangeError(absl::StrCat("GetScalar: a double cannot hold ",
                                              cell.values<int64_t>()[0], "; use Submit"));
  }
  return scalar;
}

Future<Matrix> Runtime::Compact(const Matrix& matrix, const SubmitOptions& options) {
  return Submit(NonZeros(matrix), options).Then([matrix](const HostMatrix& count) {
    Shape sparse = matrix.shape();
    sparse.entries = count.values<int64_t>()[0];
    const Shape dense = AsDense(sparse);
    const bool is_smaller =
        CheckShape(sparse).ok() && (!CheckShape(dense).ok() || sparse.bytes() < dense.bytes());
    return is_smaller ? ToSparse(matrix) : ToDense(matrix);
  });
}

Future<Matrix> Runtime::FilterRows(const Matrix& x, const Matrix& mask,
                                   const SubmitOptions& options) {
  return CountAndChoose(*this, RowsWhere(x, mask), options);
}

Future<Matrix> Runtime::Unique(const Matrix& x, const SubmitOptions& options) {
  return CountAndChoose(*this, DistinctCells(x), options);
}

Matrix Runtime::Materialize(const Matrix& result, const SubmitOptions& options) {
  return std::move(Materialize(absl::MakeConstSpan(&result, 1), options)[0]);
}

std::vector<Matrix> Runtime::Materialize(absl::Span<const Matrix> results,
                                         const SubmitOptions& options) {
  return impl_->submitter->Materialize(results, options, impl_->submitter->own_account());
}

Future<void> Runtime::Ready(const Matrix& materialized) {
  return impl_->submitter->Ready(materialized);
}

Future<void> Runtime::TrimCache(double fraction) {
  if (!(fraction >= 0 && fraction <= 1)) {
    return Future<void>(absl::InvalidArgumentError(
        absl::StrCat("TrimCache: the fraction is ", fraction, ", and must be from 0 to 1")));
  }
  std::vector<Future<void>> trimmed;
  trimmed.reserve(impl_->submitter->destinations().size());
  for (Destination& destination : impl_->submitter->destinations()) {
    trimmed.push_back(destination.actor->TrimCache(fraction));
  }
  return WhenAll(std::move(trimmed));
}

std::shared_ptr<Executor> Runtime::executor() const { return impl_->submitter->options().executor; }

std::unique_ptr<Tenant> Runtime::CreateTenant(TenantOptions options) {
  return std::unique_ptr<Tenant>(new Tenant(std::make_unique<Tenant::Impl>(
      impl_->batcher, impl_->submitter->OpenAccount(std::move(options)))));
}

Tenant::Tenant(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Tenant::~Tenant() {
  Close().OnReady(nullptr, [](const absl::Status&) {});
}

Future<HostMatrix> Tenant::Submit(const Matrix& result, const SubmitOptions& options) {
  return std::move(Submit(absl::MakeConstSpan(&result, 1), options)[0]);
}

std::vector<Future<HostMatrix>> Tenant::Submit(absl::Span<const Matrix> results,
                                               const SubmitOptions& options) {
  return impl_->batcher->Submit(results, options, impl_->account);
}

Matrix Tenant::Materialize(const Matrix& result, const SubmitOptions& options) {
  return std::move(Materialize(absl::MakeConstSpan(&result, 1), options)[0]);
}

std::vector<Matrix> Tenant::Materialize(absl::Span<const Matrix> results,
                                        const SubmitOptions& options) {
  return impl_->batcher->submitter().Materialize(results, options, impl_->account);
}

Future<void> Tenant::Close() {
  if (absl::Status usable = CheckNotInherited(); !usable.ok())
    return Future<void>(std::move(usable));
  Account& account = *impl_->account;
  account.Close();
  std::vector<Future<void>> purged;
  for (Destination& destination : impl_->batcher->submitter().destinations()) {
    purged.push_back(destination.actor->Purge(account.share(static_cast<int>(purged.size())),
                                              account.ClosedError()));
  }
  return WhenAll(std::move(purged));
}

}  // namespace weir
