#include "runtime/batching/known_formulas.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "planner/algebra/algebra.h"

namespace weir {
namespace {

std::optional<Stacking> StackingOf(const Formula& formula, const NodeRefs& nodes,
                                   Submitter& submitter) {
  const PlanOptions& options = submitter.options().plan;
  const ModuleCache* const modules = submitter.destinations()[0].modules.get();
  if (!options.batching) return std::nullopt;
  return Stacking::Of(formula, nodes, options, modules != nullptr ? modules->capability() : 0);
}

}  // namespace

KnownFormula::KnownFormula(Formula given, const NodeRefs& nodes, Submitter& submitter)
    : runner(std::move(given)), stacking(StackingOf(formula(), nodes, submitter)) {
  for (const auto* ports : {&formula().arguments, &formula().roots}) {
    for (const int v : *ports) bytes += formula().vertices[v].shape.bytes();
  }
}

std::optional<KnownFormulas::Found> KnownFormulas::Recognise(absl::Span<const Matrix> results,
                                                             const SubmitOptions& options,
                                                             bool will_recur) {
  if (results.empty() || results.size() > Routine::kMostResults) return std::nullopt;
  ApplyAlgebra(results, submitter_.options().plan);
  uint64_t name = 0;
  uint64_t likeness = 0;
  for (const Matrix& result : results) {
    const Node& root = *NodeOf(result);
    if (root.is_settled() || root.shape().bytes() > Routine::kBoxBytes) return std::nullopt;
    name = absl::HashOf(name, root.outline());
    likeness = absl::HashOf(likeness, &root.def(), root.height(), root.shape().dtype);
  }
  if (std::optional<Found> found = Match(name, results)) {
    submitter_.SettleKeys(results, options);
    if (found->known->formula().HasMethods(found->nodes)) return found;
    // The next one is learnt afresh.
    kept_.Erase(name);
    return std::nullopt;
  }
  if (!sighted_.Sight(likeness) && !will_recur) return std::nullopt;
  std::optional<Listing> listing = Listing::Of(results, SourceInRequest);
  const bool reuses = options.reuse && submitter_.options().plan.reuse;
  if (!listing.has_value() ||
      (reuses && std::ranges::count(listing->sources, Source::kArgument) == 0))
    return std::nullopt;
  submitter_.SettleKeys(results, options);
  return Learn(name, *std::move(listing));
}

std::optional<KnownFormulas::Found> KnownFormulas::Match(uint64_t name,
                                                         absl::Span<const Matrix> results) {
  KnownFormulaPtr known = kept_.Find(name).value_or(nullptr);
  if (known == nullptr) return std::nullopt;
  std::optional<NodeRefs> nodes = known->formula().Match(results);
  if (!nodes.has_value()) return std::nullopt;
  return Found{std::move(known), *std::move(nodes)};
}

KnownFormulas::Found KnownFormulas::Learn(uint64_t name, Listing listing) {
  auto known =
      std::make_shared<const KnownFormula>(Formula::Of(listing), listing.nodes, submitter_);
  kept_.Erase(name);
  kept_.Add(name, known, listing.nodes.size());
  return {std::move(known), std::move(listing.nodes)};
}

}  // namespace weir
