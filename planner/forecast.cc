#include "planner/forecast.h"

#include <algorithm>
#include <utility>
#include <vector>
#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "planner/allowance.h"
#include "planner/footprint.h"

namespace weir {
namespace {

class Sampler {
 public:
  Sampler(SplitNode split, size_t most_nodes, CancellationPoll& poll)
      : split_(split), most_nodes_(most_nodes), poll_(poll) {}

  // The requests for rows that a panel comes to and the operators on them, less those of earlier
  // samples. One that is several panels high, as a slab may be, counts in part.
  absl::StatusOr<double> NodesOf(const Matrix& panel) {
    double nodes = 0;
    for (std::vector<Item> stack = {{NodeOf(panel)}}; !stack.empty();) {
      auto [node, rows, share] = std::move(stack.back());
      stack.pop_back();
      WEIR_RETURN_IF_ERROR(node->status());
      if (poll_.IsCancelled()) return poll_.status();
      // What the program has built is settled, and serves all panels.
      if (node->is_settled() || !seen_.insert(node->key()).second) continue;
      if (IsRequest(*node)) {
        const auto own = static_cast<double>(node->shape().rows);
        if (rows > 0 && own > rows) share *= rows / own;
        rows = own;
      }
      if (IsRequest(*node) || RequestReadBy(*node) != nullptr) {
        if (++counted_ > most_nodes_) return TooManyNodesError(most_nodes_);
        nodes += share;
        if (const std::optional<Replacement> better = split_(node)) {
          stack.push_back({NodeOf(better->matrix), rows, share});
          continue;
        }
      }
      for (const NodePtr& input : node->inputs()) stack.push_back({input, rows, share});
    }
    return nodes;
  }

 private:
  struct Item {
    NodePtr node;
    double rows = 0;  // Of the nearest request above it.
    double share = 1;
  };

  const SplitNode split_;
  const size_t most_nodes_;
  CancellationPoll& poll_;
  absl::flat_hash_set<Key> seen_;
  size_t counted_ = 0;
};

}  // namespace

// The panels between two samples are taken to be like the smaller. That also leaves out what all
// panels share, which only the first sample has.
absl::Status CheckPanelNodes(size_t count, MakePanel panel, SplitNode split, size_t most_nodes,
                             CancellationPoll& poll) {
  if (count < kLeastForecastPanels) return absl::OkStatus();
  Sampler sampler(split, most_nodes, poll);
  const size_t stride = (count - 1) / (kSampledPanels - 1);
  double total = 0;
  double before = 0;
  for (size_t i = 0; i < kSampledPanels; ++i) {
    WEIR_ASSIGN_OR_RETURN(const double nodes, sampler.NodesOf(panel(i * stride)));
    total += static_cast<double>(stride) * std::min(std::exchange(before, nodes), nodes);
    if (total > static_cast<double>(most_nodes)) return TooManyNodesError(most_nodes);
  }
  return absl::OkStatus();
}

}  // namespace weir
