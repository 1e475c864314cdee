// Settling a request's new nodes: choosing, once and for all, how each adds up its terms.
//
// Most operators have one order, which follows from their shapes. A product has faster ones in some
// company: stacked with others that share its operand, or sampled at a sparse matrix's entries. The
// first request to reach it chooses. The method becomes part of its key, and so of every key built
// on it, and a result of one rounding can never be found for a node of another.

#ifndef WEIR_PLANNER_METHODS_H_
#define WEIR_PLANNER_METHODS_H_

#include <array>
#include <atomic>
#include <optional>
#include <vector>
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "lineage/node.h"
#include "planner/options.h"

namespace weir {

// Whether X'X of a bind would take too many products, if it took one for each pair of parts.
inline bool AreManyThinParts(int count, int64_t length) {
  return count > 4 && length < int64_t{32} * count;
}
inline Method Peeled(int64_t parts) {
  return parts > 1 ? Method{.kind = Method::Kind::kPeeled, .size = parts} : Method();
}

// The methods that earlier nodes got, so that one which is built again has the same key, and finds
// what is cached. It forgets freely, which costs only a miss. Thread-safe.
class MethodHints {
 public:
  std::optional<Method> Find(uint64_t name) const;
  void Add(uint64_t name, const Method& method);

 private:
  std::array<std::atomic<uint64_t>, 1 << 14> slots_ = {};
};

// The nodes that no earlier request has reached, each after its inputs. Valid while the roots live.
struct NewNodes {
  explicit NewNodes(absl::Span<const Matrix> roots, const PlanOptions& options = {});

  bool is_cancelled = false;  // Then it lists none.
  std::vector<const NodePtr*> nodes;
  std::vector<const Node*> older;  // Settled nodes that they take as inputs, some more than once.
};

// For a look at a plan that must choose nothing for good. The last is `root`, on settled copies of
// its unsettled operators. The others stand for the handles that the program has.
std::vector<Matrix> SettledCopies(const Matrix& root, const PlanOptions& options,
                                  MethodHints& hints);

// `is_cached` says whether some device has the value of a key. False if the request was cancelled
// first: some nodes are then left for a later request to settle, and this one must not be planned.
bool Settle(const NewNodes& fresh, const PlanOptions& options, MethodHints& hints,
            absl::FunctionRef<bool(const Key&)> is_cached, const std::shared_ptr<Turn>& turn);

}  // namespace weir

#endif  // WEIR_PLANNER_METHODS_H_
