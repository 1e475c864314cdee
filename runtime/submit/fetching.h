// Bringing a value to a device from another, or from a future, and what that costs.

#ifndef WEIR_RUNTIME_SUBMIT_FETCHING_H_
#define WEIR_RUNTIME_SUBMIT_FETCHING_H_

#include "runtime/submit/destination.h"

namespace weir {

double UploadSeconds(const Destination& to, size_t bytes);
double CopySeconds(const Destination& from, const Destination& to, size_t bytes);
// Whether a cached value may be copied rather than computed again. One that is in flight, or would
// have to be reloaded first, could fail for a reason of its own device's.
inline bool IsReadyToCopy(const Value& cached) {
  return cached.has_succeeded() && cached.seems_on_device();
}
// An estimate for computing `node` on `to`, given its value on some other device.
double RecomputeSeconds(const Node& node, Value& elsewhere, const Destination& to);

// Has `to` wait for the cells of `planned`, one of its own values, as a step of `job`. If they are
// to come from a `supplier`, its result is delivered, and it is cancelled when the step is.
// Requires the commit mutex, held since the value was created, and that `to` is not closed.
Receiver StartFetch(Destination& to, const Claim& planned, JobPtr job, const JobPtr& supplier);

// Has `from` send one of its values to `to`, as the result of `job`, which must be delivered to
// `receiver`. Takes no lock.
void Supply(Destination& from, const Claim& value, const Destination& to, const JobPtr& job,
            Receiver receiver);

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_FETCHING_H_
