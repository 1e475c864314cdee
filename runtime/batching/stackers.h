// The buckets that are in use, and getting them ready.

#ifndef WEIR_RUNTIME_BATCHING_STACKERS_H_
#define WEIR_RUNTIME_BATCHING_STACKERS_H_

#include <atomic>
#include <memory>

#include "base/shared_lru.h"
#include "runtime/batching/planners.h"
#include "runtime/batching/stacker.h"

namespace weir {

// What requests must have in common to share a batch, besides their family.
struct Company {
  Company(const NodeRefs& residents, const SubmitOptions& options,
          std::shared_ptr<Account> account);
  Company(const Company&) = delete;

  // Equal for requests that may share a batch, while their residents live.
  static Key NameOf(const Member& member, const NodeRefs& residents, const SubmitOptions& options);

  const Nodes held;
  NodeRefs residents;           // Those.
  const SubmitOptions options;  // With no deadline and no stop token.
  const std::shared_ptr<Account> account;
};

// Thread-safe. A bucket is *ready* once its kernels are compiled and it has been planned, so that
// no request waits for either.
class Stackers {
 public:
  struct Entry {
    Entry(const KnownFormula& known, const Bucket& bucket) : stacker(known, bucket) {}

    // Notes a request that is alone in it, and says whether one of another size was.
    bool HasHadOtherThan(const KnownFormula& known) {
      const KnownFormula* const before = last_alone.exchange(&known);
      return before != nullptr && before != &known;
    }

    const Stacker stacker;
    std::atomic<const KnownFormula*> last_alone = nullptr;  // Only compared.
    std::atomic<bool> is_wanted = false;
    std::atomic<bool> is_ready = false;
  };
  using EntryPtr = std::shared_ptr<Entry>;

  Stackers(Submitter& submitter, Planners& planners) : submitter_(submitter), planners_(planners) {}

  EntryPtr Find(const KnownFormula& known, const Bucket& bucket);

  // Runs the bucket on zeros, in the background. Completes when it is ready, whether or not
  // zeros suit it.
  Future<void> Prepare(EntryPtr entry, const CallOperands& sample,
                       std::shared_ptr<const Company> company);

 private:
  struct Rehearsal;

  void Rehearse(std::unique_ptr<Rehearsal> rehearsal);

  Submitter& submitter_;
  Planners& planners_;
  SharedLru<Key, EntryPtr> kept_{kMostExecutables, kMostExecutableVertices};
};

}  // namespace weir

#endif  // WEIR_RUNTIME_BATCHING_STACKERS_H_
