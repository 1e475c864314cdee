// Holding tenants to their quotas as their steps start.

#ifndef WEIR_RUNTIME_ACTOR_QUOTAS_H_
#define WEIR_RUNTIME_ACTOR_QUOTAS_H_

#include <cstdint>
#include <optional>
#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "runtime/actor/step.h"

namespace weir {

// For a tenant that holds a sparse value which another request computes, and so learns its size
// only afterwards. Its empty output fails if that has taken the tenant past its quota.
class QuotaCheckStep final : public StreamStep {
 public:
  explicit QuotaCheckStep(JobPtr job) : StreamStep(std::move(job), Runner::kStream) {}

  const std::string& name() const override;
  bool MayFollow(Value&, const ComputeStreams&) const override { return false; }
  absl::StatusOr<LeaseRequest> Needs(const StreamContext& context, size_t budget) override;
};

// Owned by a device's actor. Only it knows the size of a sparse value, and how many intermediates a
// tenant's requests have together. An *intermediate* is a result that is neither held nor cached.
//
// A step that would take those past the quota is held back, until there is room or it is *first*:
// every earlier step of its tenant has ended, except those that wait for users. Taken in that order
// a request needs no more than the quota, or it would have been refused. So the first step goes,
// unless twice the quota is taken by values that it does not read. Each priority has an order of
// its own.
class Quotas {
 public:
  // For each step: once it has its order and its inputs their producers, and when it is concluded.
  void Enter(Step& step);
  void Leave(const Step& step);

  // Counts what the step is about to write, or says why it may not. Nothing, if it is held back.
  // Unavailable means that the scratch of the tenant's blocking tasks leaves no room for its own.
  std::optional<absl::Status> Judge(const StepPtr& step, const LeaseRequest& needs);
  // A step that was held back, and should be tried again. Null if there is none.
  StepPtr Release();

 private:
  struct HeldBack {
    StepPtr step;
    size_t bytes;
  };

  // One tenant's steps of one priority.
  using LineKey = std::pair<const Share*, Priority>;
  struct Line {
    int64_t steps = 0;
    absl::flat_hash_map<uint64_t, size_t> scratch;  // Of its blocking tasks, by order.
    absl::btree_multiset<uint64_t> places;          // Of those that will end by themselves.
    absl::btree_map<uint64_t, HeldBack> held_back;  // By order.
    std::weak_ptr<Step> released;
  };

  static LineKey KeyOf(const Step& step) { return {step.job->share().get(), step.job->priority()}; }
  static absl::Status CountScratch(Line& line, const Step& step, size_t bytes);
  static bool MayGo(const Line& line, const Step& step, size_t bytes);

  absl::node_hash_map<LineKey, Line> lines_;
  absl::flat_hash_set<LineKey> holding_back_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_QUOTAS_H_
