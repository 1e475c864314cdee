// What is inside a Runtime.

#ifndef WEIR_RUNTIME_RUNTIME_IMPL_H_
#define WEIR_RUNTIME_RUNTIME_IMPL_H_

#include <atomic>
#include <deque>
#include <memory>
#include <string>

#include "async/arena_executor.h"
#include "planner/options.h"
#include "runtime/lease_desk.h"
#include "runtime/request.h"
#include "runtime/throttle.h"
#include "weir/runtime.h"

namespace weir {

struct Runtime::Impl {
  absl::StatusOr<Destination*> DestinationFor(const SubmitOptions& options);
  size_t BudgetFor(const SubmitOptions& options);  // No limit, if there is no such device.
  PlanOptions PlanOptionsFor(const Destination& destination) const;

  // Plans and admits `results`. `finish` may add steps for each root, given where it will be. The
  // request may be null if that is an error.
  using Finish = absl::FunctionRef<void(size_t root, absl::StatusOr<StepInput> place,
                                        Request* request, std::vector<StepPtr>& steps)>;
  // Returns the bytes of the inputs that are new to the device.
  size_t Start(absl::Span<const Matrix> results, const SubmitOptions& options, bool keeps_roots,
               Finish finish);

  // Materialises each result whole, and never waits.
  LeaseDesk::Held Hold(absl::Span<const Matrix> results, const SubmitOptions& options,
                       size_t* new_input_bytes = nullptr);
  Future<void> Ready(const Matrix& materialized);

  PlanOptions plan_options;
  std::string note;
  std::shared_ptr<ArenaExecutor> executor;
  std::shared_ptr<LeaseDesk> desk;
  Throttle throttle;
  std::deque<Destination> destinations;
  std::atomic<int64_t> requests = 0;
};

// A Matrix with no inputs, whose value is `attachment`'s.
Matrix HeldMatrix(const Shape& shape, const Key& key, Anchors anchors, Attachment attachment,
                  std::shared_ptr<const Key> pattern = nullptr);

}  // namespace weir

#endif  // WEIR_RUNTIME_RUNTIME_IMPL_H_
