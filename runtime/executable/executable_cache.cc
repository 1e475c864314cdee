#include "runtime/executable/executable_cache.h"

#include <utility>
#include <vector>

#include "async/spin.h"
#include "base/status.h"

namespace weir {

std::shared_ptr<const Executable> ExecutableCache::Find(const Key& signature) {
  const auto lock = LockSoon(mutex_);
  const std::shared_ptr<const Executable>* const found = kept_.Find(signature);
  return found != nullptr ? *found : nullptr;
}

absl::StatusOr<std::shared_ptr<const Executable>> ExecutableCache::For(const Graph& graph,
                                                                       const PlanOptions& options,
                                                                       Executable::MakeKernel make,
                                                                       bool will_recur) {
  WEIR_ASSIGN_OR_RETURN(const Key signature, SignatureOf(graph, options));
  std::shared_ptr<const Executable> found = Find(signature);
  if (found != nullptr && found->is_complete()) return found;
  std::shared_ptr<const Plan> plan = found != nullptr ? found->plan() : nullptr;
  if (plan == nullptr) {
    ++plans_;
    WEIR_ASSIGN_OR_RETURN(Plan made, MakePlan(graph, options));
    plan = std::make_shared<const Plan>(std::move(made));
  }
  const bool keeps = found != nullptr || (graph.vertices.size() <= kMostExecutableVertices / 2 &&
                                          (will_recur || sighted_.Sight(signature.words[0])));
  if (!keeps) return std::make_shared<const Executable>(std::move(plan));

  auto made = std::make_shared<const Executable>(std::move(plan), graph, make, options);
  std::vector<std::shared_ptr<const Executable>> dropped;  // Outlives the lock, as `found` does.
  const auto lock = LockSoon(mutex_);
  if (std::shared_ptr<const Executable>* const kept = kept_.Find(signature)) {
    if (!(*kept)->is_complete()) dropped.push_back(std::exchange(*kept, made));
    return *kept;
  }
  dropped = kept_.Add(signature, made, graph.vertices.size());
  return made;
}

void ExecutableCache::Clear() {
  std::vector<std::shared_ptr<const Executable>> dropped;
  const std::scoped_lock lock(mutex_);
  dropped = kept_.Clear();
}

}  // namespace weir
