// Recognising a request that was a routine before, without gathering it again.
//
// Gathering asks the cache about every node, and tries to rewrite each. For a graph that was a
// routine as it stood, none of that found anything, and none can for another of the same form: the
// rules look only at what is compared here, and all that the routine stores comes from fresh
// inputs.

#ifndef WEIR_RUNTIME_SUBMIT_KNOWN_GRAPHS_H_
#define WEIR_RUNTIME_SUBMIT_KNOWN_GRAPHS_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "base/lru.h"
#include "planner/graph.h"
#include "runtime/executable/routine.h"
#include "runtime/tuning.h"

namespace weir {

// The form of a graph, and its routine. Immutable, and it names no node.
class KnownGraph {
 public:
  // Null if other graphs of this one's form might be gathered or packed otherwise.
  static std::shared_ptr<const KnownGraph> Of(const Graph& graph, const RoutineCall& call);

  // If the settled roots have this form: their graph, as far as a RoutineCall needs it. Its fresh
  // inputs have no claims yet. Its other leaves must be computed, and in `store`.
  std::optional<Graph> Match(absl::Span<const NodePtr> roots, const ValueStore& store) const;

  const std::shared_ptr<Routine>& routine() const { return routine_; }
  size_t size() const { return forms_.size(); }

 private:
  struct Form {
    const OpDef* def;
    Shape shape;
    Method method;
    bool is_claimed, is_fresh, is_leased;
    absl::InlinedVector<int, 2> inputs;
    absl::InlinedVector<uint64_t, 2> signed_words;  // See OpDef::Sign().
  };

  static bool HasForm(const Node& node, const Form& form);

  std::vector<Form> forms_;  // By vertex.
  std::vector<int> roots_;
  std::shared_ptr<Routine> routine_;
};

// One device's. Thread-safe.
class KnownGraphs {
 public:
  // The roots' outlines, with all else that decides how their request is planned or refused.
  static Key NameOf(absl::Span<const NodePtr> roots, const PlanOptions& options, size_t quota);

  // The last that was added under the name, or null.
  std::shared_ptr<const KnownGraph> Find(const Key& name);
  void Add(const Key& name, std::shared_ptr<const KnownGraph> known);
  // Lets go of the routines, and so of their kernels.
  void Clear();

 private:
  std::mutex mutex_;  // Guards the next.
  Lru<Key, std::shared_ptr<const KnownGraph>> kept_{kMostExecutables, kMostExecutableVertices};
};

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_KNOWN_GRAPHS_H_
