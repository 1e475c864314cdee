// What is inside a Runtime.

#ifndef WEIR_RUNTIME_RUNTIME_IMPL_H_
#define WEIR_RUNTIME_RUNTIME_IMPL_H_

#include <memory>
#include <string>

#include "runtime/interop/lease_manager.h"
#include "runtime/submit/submitter.h"
#include "weir/runtime.h"

namespace weir {

struct Runtime::Impl {
  void Shutdown(absl::Duration drain) const {
    submitter->RefuseCalls();
    leases->Close();
    submitter->Stop(drain);
  }

  // Tenants and continuations share these two, and may outlive the runtime.
  const std::shared_ptr<Submitter> submitter;
  const std::shared_ptr<LeaseManager> leases = std::make_shared<LeaseManager>(*submitter);
  const std::string note;  // As in DeviceInfo.

  // Itself, in a forked child, where destroying it would wait for threads that are not there.
  std::shared_ptr<Impl> immortal;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_RUNTIME_IMPL_H_
