// What fits in a request's budget, judged from the nodes before anything is fused.
//
// A value is *streamed* if it can exist only as panels: its step does not fit, and it is too large
// to be stacked from them. Its consumers must ask for its rows.

#ifndef WEIR_PLANNER_FOOTPRINT_H_
#define WEIR_PLANNER_FOOTPRINT_H_

#include <vector>
#include "lineage/node.h"
#include "planner/options.h"
#include "weir/structure.h"

namespace weir {

// Why a step is cut into panels.
// NOLINTNEXTLINE(performance-enum-size): attributes can have no padding.
enum class CutFor : uint32_t {
  kRoom,  // Whatever is large below it goes by rows too.
  kTime,  // Only what it would have fused does, and no panel is cut again.
};

// What a request for rows passes on to those below it.
struct Asking {
  int32_t reach = kReach;  // What is left of that.
  CutFor cut_for = CutFor::kRoom;
};

// A request for some rows of its input, which the planner answers. It is never computed.
struct RequestAttrs {
  int64_t top = 0;
  Asking asking;
};
Matrix Ask(const NodePtr& node, Range rows, Asking asking = {});
bool IsRequest(const Node& node);
// If it is an operator on a panel, one of the requests that it reads. Otherwise null.
const Node* RequestReadBy(const Node& node);

// Of the operands that every panel of a step reads whole.
constexpr size_t MostSharedBytes(size_t budget) { return budget / 4 * 3; }

// The value that a view lies in, as far as a few views down.
const Node& BaseOf(const Node& node);

// The kInput that a materialised matrix holds, or null.
NodePtr InputHeldBy(const Node& node);

class Footprints {
 public:
  explicit Footprints(const PlanOptions& options) : options_(options) {}

  bool IsLarge(const Node& node) const {
    return node.shape().bytes() > options_.budget / kLargeInBudget;
  }
  // The value that stays with it on this device, or null.
  std::shared_ptr<const Attachment> KeptOf(const Node& node) const;
  // Whether a lease has it on the device, outside the request's budget.
  bool IsLeased(const Node& node) const;
  size_t StoredBytes(const Node& node) const;
  // Whether some of its rows can be had without all of them.
  bool HasRows(const Node& node) const;
  bool IsStreamed(const Node& node, int depth = 0) const;
  // Whether a step that read it whole would have too little room for anything else.
  bool Crowds(const Node& node) const {
    return StoredBytes(node) > MostSharedBytes(options_.budget) || IsStreamed(node);
  }
  bool Fits(const Node& node) const;
  // Whether a view can be copied out of the value that it lies in.
  bool FitsAsCopy(const Node& view) const;
  // For a node that is not split: an error if it cannot fit, and has very many slabs.
  absl::Status CheckSlabs(const Node& node) const;

  // A power of two, so that the panels of matrices of different widths line up.
  int64_t RowsPerPanel(const Shape& shape) const;
  // Where to cut a node's rows. Empty if that cannot help.
  std::vector<Range> Cuts(const Node& node) const;
  // Runs of `step` rows. Empty if they would be too many.
  static std::vector<Range> Runs(int64_t rows, int64_t step);

 private:
  size_t Of(const Node& node) const;

  const PlanOptions& options_;
};

}  // namespace weir

#endif  // WEIR_PLANNER_FOOTPRINT_H_
