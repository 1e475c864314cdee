#include "runtime/submit/results.h"

#include <iterator>
#include <utility>

#include "async/parallel.h"
#include "base/host_memory.h"
#include "base/status.h"
#include "ops/application.h"
#include "ops/binds.h"
#include "planner/panels.h"
#include "runtime/submit/feasibility.h"

namespace weir {
namespace {

absl::StatusOr<HostMatrix> Stack(const Shape& shape, std::vector<HostMatrix> panels) {
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<void> cells, AllocateHostMemory(shape.bytes()));
  char* next = static_cast<char*>(cells.get());
  for (HostMatrix& panel : panels) {
    ParallelCopy(next, panel.cells().get(), panel.shape().bytes());
    next += std::exchange(panel, {}).shape().bytes();
  }
  return HostMatrix::Shared(shape, cells);
}

// Passes single items on, and gives `join` the others with their result's position.
template <typename T, typename JoinMany>
std::vector<T> Regroup(std::vector<T> items, const std::vector<size_t>& counts, JoinMany join) {
  if (items.size() == counts.size()) return items;
  std::vector<T> results;
  auto next = std::make_move_iterator(items.begin());
  for (size_t count : counts) {
    results.push_back(count == 1 ? *next
                                 : join(results.size(), std::vector<T>(next, next + count)));
    next += count;
  }
  return results;
}

}  // namespace

Results::Results(absl::Span<const Matrix> asked, const PlanOptions& options, bool are_held)
    : asked_(asked) {
  for (const Matrix& result : asked) {
    const NodePtr& node = NodeOf(result);
    std::vector<Matrix> panels;
    const bool is_sent =
        node->kind() != Op::kInput && result.shape().bytes() <= MostJoinedReplyBytes();
    if (are_held || is_sent) panels = PanelsOfResult(node, options, are_held);
    if (panels.empty()) panels = {result};
    counts_.push_back(panels.size());
    std::ranges::move(panels, std::back_inserter(roots_));
  }
}

std::vector<Future<HostMatrix>> Results::Join(std::vector<Future<HostMatrix>> replies) const {
  return Regroup(std::move(replies), counts_,
                 [&](size_t i, std::vector<Future<HostMatrix>> panels) {
                   return WhenAll(std::move(panels))
                       .Then([shape = asked_[i].shape()](std::vector<HostMatrix> cells) {
                         return Stack(shape, std::move(cells));
                       });
                 });
}

std::vector<Matrix> Results::Join(std::vector<Matrix> held) const {
  return Regroup(std::move(held), counts_, [&](size_t i, const std::vector<Matrix>& panels) {
    return HeldPanels(*NodeOf(asked_[i]), NodesOf(panels));
  });
}

}  // namespace weir
