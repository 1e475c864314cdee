// What is inside a Runtime.

#ifndef WEIR_RUNTIME_RUNTIME_IMPL_H_
#define WEIR_RUNTIME_RUNTIME_IMPL_H_

#include <atomic>
#include <memory>
#include <string>

#include "runtime/batching/batcher.h"
#include "runtime/submit/submitter.h"
#include "weir/runtime.h"

namespace weir {

struct Runtime::Impl : std::enable_shared_from_this<Impl> {
  Impl(std::shared_ptr<Submitter> submitter, std::string note);
  ~Impl();

  // On a thread that this would wait for, it only begins, and another thread does the rest.
  void Shutdown(absl::Duration drain);

  // Set once all the rest has gone. exit() waits for that, since another thread may be at it.
  const std::shared_ptr<std::atomic<bool>> is_gone = std::make_shared<std::atomic<bool>>();
  std::shared_ptr<Submitter> submitter;  // Tenants and continuations share it.
  std::shared_ptr<Batcher> batcher;      // Likewise.
  const std::string note;                // As in DeviceInfo.
  // Itself, in a forked child, where destroying it would wait for threads that are not there.
  std::shared_ptr<Impl> immortal;
};

struct Tenant::Impl {
  std::shared_ptr<Batcher> batcher;
  std::shared_ptr<Account> account;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_RUNTIME_IMPL_H_
