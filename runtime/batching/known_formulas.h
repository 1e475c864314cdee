// Recognising a request that recurs, before anything else is done with it.

#ifndef WEIR_RUNTIME_BATCHING_KNOWN_FORMULAS_H_
#define WEIR_RUNTIME_BATCHING_KNOWN_FORMULAS_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "base/shared_lru.h"
#include "base/sightings.h"
#include "runtime/batching/formula_runner.h"
#include "runtime/batching/stacking.h"
#include "runtime/tuning.h"

namespace weir {

// Thread-safe, and for one runtime. Every request reads it and counts a reference to it, so the
// counts have a cache line to themselves.
struct alignas(64) KnownFormula {
  // `nodes` are those of a settled graph, by vertex.
  KnownFormula(Formula formula, const NodeRefs& nodes, Submitter& submitter);

  const Formula& formula() const { return runner.formula(); }

  const FormulaRunner runner;
  const std::optional<Stacking> stacking;
  size_t bytes = 0;  // Of its arguments and its results.
};

using KnownFormulaPtr = std::shared_ptr<const KnownFormula>;

// Thread-safe.
class KnownFormulas {
 public:
  struct Found {
    KnownFormulaPtr known;
    NodeRefs nodes;  // By vertex. They are settled.
  };

  explicit KnownFormulas(Submitter& submitter) : submitter_(submitter) {}

  // It learns a request's formula if that `will_recur`, or if one like it has come before, whatever
  // its rows. A request without arguments is left to the reuse cache.
  std::optional<Found> Recognise(absl::Span<const Matrix> results, const SubmitOptions& options,
                                 bool will_recur);

 private:
  std::optional<Found> Match(uint64_t name, absl::Span<const Matrix> results);
  Found Learn(uint64_t name, Listing listing);

  Submitter& submitter_;
  Sightings sighted_{1 << 14};
  // By the roots' outlines.
  SharedLru<uint64_t, KnownFormulaPtr> kept_{kMostExecutables, kMostExecutableVertices};
};

}  // namespace weir

#endif  // WEIR_RUNTIME_BATCHING_KNOWN_FORMULAS_H_
