#include "runtime/executable/plan_cache.h"

#include <optional>
#include <utility>

#include "async/spin.h"

namespace weir {
namespace {

template <typename Item>
std::optional<Item> Find(std::mutex& mutex, Lru<Key, Item>& cache, const Key& key) {
  const auto lock = LockSoon(mutex);
  const Item* const found = cache.Find(key);
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

// What it returns is destroyed outside the lock.
template <typename Item>
std::vector<Item> Add(std::mutex& mutex, Lru<Key, Item>& cache, const Key& key, Item item,
                      size_t weight) {
  const auto lock = LockSoon(mutex);
  return cache.Add(key, std::move(item), weight);
}

}  // namespace

Plan PlanCache::PlanFor(const Graph& graph, const Signature& signature,
                        const PlanOptions& options) {
  if (const auto kept = Find(mutex_, outlines_, signature.structure)) return FillIn(graph, **kept);
  ++plans_;
  Plan outline = Outline(graph, options);
  if (graph.vertices.size() <= kMostVertices / 2 && sighted_.Sight(signature.structure.words[0])) {
    Add(mutex_, outlines_, signature.structure, std::make_shared<const Plan>(outline),
        graph.vertices.size());
  }
  return FillIn(graph, std::move(outline));
}

std::shared_ptr<Routine> PlanCache::RoutineFor(const Graph& graph, const Signature& signature,
                                               const PlanOptions& options, MakeKernel make_kernel) {
  if (auto kept = Find(mutex_, routines_, signature.whole)) return *std::move(kept);
  if (graph.vertices.size() > kMostVertices / 2 || !sighted_.Sight(signature.whole.words[0]))
    return nullptr;
  Plan plan = PlanFor(graph, signature, options);
  std::shared_ptr<Routine> routine;
  if (Routine::Suits(graph, plan, options, make_kernel)) {
    routine = Routine::Build(graph, std::move(plan), make_kernel);
    if (routine == nullptr) return nullptr;
    // Step by step, it would need less at once.
    if (routine->least_bytes() > options.budget / 16) routine = nullptr;
  }
  Add(mutex_, routines_, signature.whole, routine, routine != nullptr ? graph.vertices.size() : 1);
  return routine;
}

}  // namespace weir
