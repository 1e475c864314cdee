// Whether a node's value exists.

#ifndef WEIR_RUNTIME_SUBMIT_LOOKUP_H_
#define WEIR_RUNTIME_SUBMIT_LOOKUP_H_

#include <cstdint>
#include <memory>

#include "lineage/node.h"
#include "lineage/value_store.h"
#include "runtime/jobs/account.h"

namespace weir {

// Where a node's value can come from.
enum class Origin : uint8_t {
  kHost,      // It is an input, and so can always be uploaded.
  kHeld,      // It is materialised, or from a task that runs once, and is never computed again.
  kComputed,  // It may be attached to its node as a checkpoint, or cached.
  kUnstored,  // It is made wherever it is read, or only its outputs have values.
};

Origin OriginOf(const Node& node);

struct FoundValue {
  std::shared_ptr<Value> value;  // Null if there is none. It may still be in flight.
  bool is_attached = false;  // To its node, which keeps it. Any other may be dropped at any time.
};

// What a request of `account` would find in `store`. It claims nothing: Claimer does that.
FoundValue FindValue(const Node& node, ValueStore& store, const Account& account, bool reuses);

// Whether computing them has to wait for a future that was given to Defer().
bool AwaitsDefer(absl::Span<const Matrix> matrices);

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_LOOKUP_H_
