// Steps that do not fit the budget, or are long, as sums or stacks of steps on panels of rows. The
// result has the bits that it would have whole.
//
// Each rule rewrites one node, and leaves *requests for rows* below it, which are rewritten in
// their turn. So nothing recurses, and requests for the same rows are shared by key.

#ifndef WEIR_PLANNER_PANELS_H_
#define WEIR_PLANNER_PANELS_H_

#include <optional>
#include <vector>
#include "absl/container/flat_hash_map.h"
#include "planner/cancellation.h"
#include "planner/footprint.h"
#include "planner/forecast.h"
#include "planner/loops.h"
#include "planner/rewrites.h"
#include "weir/structure.h"

namespace weir {

// For one request.
class Splitter {
 public:
  Splitter(const PlanOptions& options, Rewriter& rewriter, ReplayCount& replays,
           CancellationPoll& poll)
      : options_(options),
        footprints_(options),
        rewriter_(rewriter),
        replays_(replays),
        poll_(poll) {}

  // An equivalent of `node`, if it is a request for rows, or should be split and can be. It is an
  // error if the node is past a limit, or if the request is cancelled meanwhile.
  std::optional<Replacement> Split(const NodePtr& node);

  // All of a node's panels. An error, before they are made, if they would have too many nodes.
  absl::StatusOr<std::vector<Matrix>> Panels(size_t count, MakePanel panel);

 private:
  bool IsSearchedWhole(const Node& selector);
  std::optional<Matrix> SplitForRoom(const NodePtr& node);
  std::optional<Matrix> SplitForTime(const NodePtr& node, bool fits);
  absl::StatusOr<Matrix> Joined(const NodePtr& node, const std::vector<Range>& ranges,
                                Asking asking);
  absl::StatusOr<Matrix> Sum(const Node& node, const std::vector<Range>& ranges, Asking asking);
  std::optional<Matrix> GatherByPanels(const Node& node);
  std::optional<Matrix> PickOnHost(const Node& node);
  std::optional<Matrix> SplitSegments(const Node& node);
  std::optional<Matrix> ReduceByRuns(const Node& node);
  std::optional<Matrix> ReduceByColumns(const Node& node);
  std::optional<Matrix> SelectByPanels(const Node& output);
  Matrix Answer(NodePtr node, Range rows, Asking asking);
  bool IsWorthRecomputing(const Node& node, int reach) const;
  bool WouldFuse(const Node& node, int reach) const;
  Matrix Compute(const NodePtr& node, Range rows, Asking asking) const;
  Matrix FromInput(Node& input, Range rows) const;
  Matrix FromParts(const Node& bind, Range rows, Asking asking) const;
  Matrix Stack(std::vector<Matrix> panels) const;
  size_t gathered_bytes() const { return options_.budget / kGatheredInBudget; }

  const PlanOptions& options_;
  const Footprints footprints_;
  Rewriter& rewriter_;
  ReplayCount& replays_;
  CancellationPoll& poll_;
  size_t picked_bytes_ = 0;                  // Of host memory, that PickOnHost() has taken.
  absl::flat_hash_map<Key, Key> selectors_;  // Of the products that are searched whole.
};

// Requests for the panels of a result that cannot be had whole, top to bottom. Empty for any other,
// or if it cannot be split. A result that is held is never a view of another. One
// that is refused, or cancelled meanwhile, gives only the error.
std::vector<Matrix> PanelsOfResult(const NodePtr& node, const PlanOptions& options, bool is_held);

}  // namespace weir

#endif  // WEIR_PLANNER_PANELS_H_
