// What is inside a Variable.

#ifndef WEIR_RUNTIME_INTEROP_VARIABLE_STATE_H_
#define WEIR_RUNTIME_INTEROP_VARIABLE_STATE_H_

#include <oneapi/tbb/mutex.h>

#include <memory>
#include <mutex>
#include <vector>
#include "lineage/node.h"
#include "runtime/interop/writer_turn.h"
#include "weir/lease.h"

namespace weir {

// A variable owns its version: no tenant takes that with it when it closes.
struct VariableVersion {
  VariableVersion() = default;
  explicit VariableVersion(Matrix value);

  Matrix matrix;
  std::vector<ChargePtr> charges;
  std::vector<Demand>
      demands;  // So that it is computed although that tenant's calls are cancelled.
};

// Thread-safe.
struct Variable::State {
  Matrix Snapshot();
  void Publish(VariableVersion version);
  // Whoever takes snapshots together sees all of the versions that were published together, or
  // none.
  static void SnapshotTogether(absl::Span<const Variable> variables,
                               absl::FunctionRef<void(Matrix)> take);
  static void PublishTogether(std::vector<std::pair<State*, VariableVersion>> versions);
  // Takes the current version away if nothing else can ever read it, and it is in `store`. Until
  // the next one is published, snapshots carry an error.
  std::optional<VariableVersion> TakeIfUnseen(ValueStore& store);

  WriterTurn::Line line;
  // One thread may hold thousands, and ThreadSanitizer stops a program at 64 of the system's.
  tbb::mutex mutex;
  VariableVersion current;  // Under that mutex.

 private:
  using Locks = absl::InlinedVector<std::unique_lock<tbb::mutex>, 8>;
  static Locks LockAll(absl::InlinedVector<State*, 8> states);
};

}  // namespace weir

#endif  // WEIR_RUNTIME_INTEROP_VARIABLE_STATE_H_
