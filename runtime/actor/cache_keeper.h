// The actor's side of the reuse cache.

#ifndef WEIR_RUNTIME_ACTOR_CACHE_KEEPER_H_
#define WEIR_RUNTIME_ACTOR_CACHE_KEEPER_H_

#include <memory>
#include <vector>

#include "lineage/scoring.h"
#include "lineage/value_store.h"
#include "memory/tiers.h"
#include "runtime/actor/step.h"
#include "runtime/executable/cost_model.h"
#include "weir/cache.h"
#include "weir/stats.h"

namespace weir {

using Values = std::vector<std::shared_ptr<Value>>;

// Owned by a device's actor. Prices results, counts hits, and caches or discards what is unclaimed.
class CacheKeeper {
 public:
  struct Parts {
    Timelines& timelines;
    Tiers& tiers;
    ValueStore& store;
    Tracer& tracer;
    Executor& disposal;
  };

  CacheKeeper(const Parts& parts, Appraiser appraiser, CostModel costs)
      : parts_(parts), appraiser_(std::move(appraiser)), costs_(std::move(costs)) {}

  // Prices the outputs of a step that is being launched, and says whether to time it.
  bool NoteLaunch(Step& step, const StepCost& cost);
  void NoteTime(Step& step, const StepCost& cost, double seconds);
  double Estimate(const StepCost& cost) const { return cost.effort > 0 ? costs_.Seconds(cost) : 0; }

  // A request has found these by their keys.
  void NoteHits(const Values& hits);

  // Notes that `value` lost its last claim. Safe to call from anywhere on the actor.
  void NoteUnclaimed(std::shared_ptr<Value> value) { unclaimed_.push_back(std::move(value)); }
  // Caches or discards those values. Says whether there were any.
  bool ReleaseUnclaimed();
  bool idle() const { return unclaimed_.empty(); }

  // Frees a closed tenant's memory and revokes its results, except those that another account
  // holds.
  // False if it must be tried again.
  bool Purge(Share& share, const absl::Status& reason);

  void Trim(double fraction);
  std::vector<CacheEntry> Entries(int device) const;
  void AddTo(RuntimeStats& stats) const;

 private:
  void Price(Step& step, const StepCost& cost);
  void Discard(std::shared_ptr<Value> value);

  const Parts parts_;
  Appraiser appraiser_;
  CostModel costs_;
  Values unclaimed_;
  RuntimeStats hits_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_CACHE_KEEPER_H_
