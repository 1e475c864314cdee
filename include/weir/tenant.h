// One customer's part of a runtime. See Runtime::CreateTenant.

#ifndef WEIR_TENANT_H_
#define WEIR_TENANT_H_

#include <cstddef>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "weir/future.h"
#include "weir/host_matrix.h"
#include "weir/matrix.h"
#include "weir/submit_options.h"

#pragma GCC visibility push(default)
namespace weir {

struct TenantOptions {
  static constexpr size_t kNoLimit = std::numeric_limits<size_t>::max() / 2;

  std::string name = "tenant";  // For errors, and the label of requests that have none.
  Priority priority = Priority::kNormal;

  // On each device. What Materialize or a task that runs once would hold beyond this is refused. So
  // is a request with a larger value, or with more intermediates than this at once. Inputs that no
  // one else uses are the first to be evicted, unless they fit in what is left. It also bounds the
  // bytes of unfinished calls.
  size_t held_bytes = kNoLimit;
  size_t cached_bytes = kNoLimit;  // For each device, on it or on the host.

  size_t queued_requests = kNoLimit;  // Unfinished calls.
  WhenFull when_full = WhenFull::kRefuse;
};

// Thread-safe. A tenant finds only its own results in the cache. It may still use any Matrix that
// it is handed, such as weights that the runtime materialised. It may outlive the runtime.
class Tenant {
 public:
  // Calls Close(), and does not wait.
  ~Tenant();

  // As the runtime's own.
  Future<HostMatrix> Submit(const Matrix& result, const SubmitOptions& options = {});
  std::vector<Future<HostMatrix>> Submit(absl::Span<const Matrix> results,
                                         const SubmitOptions& options = {});
  Matrix Materialize(const Matrix& result, const SubmitOptions& options = {});
  std::vector<Matrix> Materialize(absl::Span<const Matrix> results,
                                  const SubmitOptions& options = {});

  // Cancels its requests, now and later. Completes once its launched work has ended and its memory
  // in every tier is free. What it materialised then carries an error, as do the outputs of its
  // tasks that run once. A value stays if the runtime, another tenant or a Variable holds it too,
  // and others' requests that were accepted still read it.
  Future<void> Close();

 private:
  friend class Compiled;
  friend class Runtime;
  struct [[gnu::visibility("hidden")]] Impl;

  explicit Tenant(std::unique_ptr<Impl> impl);

  const std::unique_ptr<Impl> impl_;
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_TENANT_H_
