#include "weir/tenant.h"

#include <utility>

#include "runtime/runtime_impl.h"

namespace weir {

struct Tenant::Impl {
  std::shared_ptr<Submitter> submitter;
  std::shared_ptr<Account> account;
};

std::unique_ptr<Tenant> Runtime::CreateTenant(TenantOptions options) {
  return std::unique_ptr<Tenant>(new Tenant(std::make_unique<Tenant::Impl>(
      impl_->submitter, impl_->submitter->OpenAccount(std::move(options)))));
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
  return impl_->submitter->Submit(results, options, impl_->account);
}

Matrix Tenant::Materialize(const Matrix& result, const SubmitOptions& options) {
  return std::move(Materialize(absl::MakeConstSpan(&result, 1), options)[0]);
}

std::vector<Matrix> Tenant::Materialize(absl::Span<const Matrix> results,
                                        const SubmitOptions& options) {
  return impl_->submitter->Materialize(results, options, impl_->account);
}

Future<void> Tenant::Close() {
  if (absl::Status usable = CheckNotInherited(); !usable.ok())
    return Future<void>(std::move(usable));
  Account& account = *impl_->account;
  account.Close();
  std::vector<Future<void>> purged;
  for (Destination& destination : impl_->submitter->destinations()) {
    purged.push_back(destination.actor->Purge(account.share(static_cast<int>(purged.size())),
                                              account.ClosedError()));
  }
  return WhenAll(std::move(purged));
}

}  // namespace weir
