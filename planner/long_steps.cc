#include "planner/long_steps.h"

#include <algorithm>
#include <bit>
#include <optional>
#include "absl/algorithm/container.h"
#include "absl/strings/str_format.h"
#include "base/shape.h"
#include "kernels/fused/order.h"
#include "ops/products.h"
#include "ops/tuning.h"
#include "planner/footprint.h"
#include "planner/plan.h"
#include "planner/rows.h"

namespace weir {
namespace {

Role FusionRoleOf(const Node& node) { return node.def().FusionRole(node); }

// The members of a stack run as one, so each has the effort of them all, and the same cuts.
double EffortOfStep(const Node& step) {
  const Method& method = step.op().method;
  if (method.kind != Method::Kind::kStacked) return EffortOf(step);
  const Shape& shared = ProductNode(step).operand(method.shares_left ? 0 : 1)->shape();
  return static_cast<double>(shared.bytes()) +
         2 * static_cast<double>(shared.cells()) * static_cast<double>(method.size) / kFlopsPerByte;
}

struct Unstored {
  const Node* heaviest;
  bool can_fuse = true;
};

// Looks at a reduction, and at what it must compute in its own kernel for lack of room.
Unstored UnstoredBelow(const Node& reduction, const Footprints& footprints) {
  Unstored found = {&reduction};
  std::vector<const Node*> members = {&reduction};
  for (size_t i = 0; i < members.size(); ++i) {
    const Node& member = *members[i];
    if (i == kMostFusedMembers || FusionRoleOf(member) == Role::kNone) {
      found.can_fuse = false;
      break;
    }
    if (EffortOf(member) > EffortOf(*found.heaviest)) found.heaviest = &member;
    for (const NodePtr& input : member.inputs()) {
      if (!IsSource(*input) && !absl::c_linear_search(members, input.get()) &&
          footprints.IsStreamed(*input))
        members.push_back(input.get());
    }
  }
  return found;
}

// Whether the panels' results can be joined, at little cost beside `effort`.
bool IsWorthJoining(const Node& node, double effort, const PlanOptions& options) {
  const Form form = FormOf(node);
  const size_t bytes = node.shape().bytes();
  const size_t most =
      form == Form::kByRows ? options.most_stacked_bytes() : options.budget / kLargeInBudget;
  return form != Form::kWhole && bytes <= most &&
         effort >= kLeastEffortPerJoined * static_cast<double>(bytes);
}

// In how many parts a reduction must be taken, for the partial states of each to fit a quarter of
// the budget. Under a small budget a wide row is a stream by itself, and leaves states of its own.
double PartsForStates(const Node& node, const PlanOptions& options) {
  const Method& method = node.op().method;
  if (node.kind() != Op::kReduce || FormOf(node) != Form::kSummed ||
      method.kind == Method::Kind::kPanel)
    return 0;
  const Shape& x = node.inputs()[0]->shape();
  if (x.cells() == 0) return 0;
  const int64_t streams =
      Streams::Of(RowOrder::Of(method, x, options.slab_bytes), x.cols).CountIn(x.rows);
  const double bytes =
      static_cast<double>(streams) * static_cast<double>(x.cols) / kCellsPerStateByte;
  return 4 * bytes / static_cast<double>(options.budget);
}

std::vector<Range> ShortRuns(const Node& node, double parts, const PlanOptions& options) {
  const auto most =
      static_cast<int64_t>(std::min(kMostPanelsForTime, options.most_nodes / kLeastNodesPerPanel));
  const int64_t rows = RowsOf(node);
  if (most < 2 || rows < 2) return {};
  const double brief = static_cast<double>(rows) / parts;
  const int64_t least = LeastPanelRows(node, options.slab_bytes);
  // A library's slabs are added one by one.
  const bool is_by_slabs = FormOf(node) == Form::kSummed && RuleOf(node).needs_slabs;
  const int64_t height =
      is_by_slabs
          ? least
          : std::max({least, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(brief))),
                      static_cast<int64_t>(std::bit_ceil<uint64_t>(CeilDiv(rows, most)))});
  if (rows <= height || CeilDiv(rows, height) > most) return {};
  return Footprints::Runs(rows, height);
}

}  // namespace

absl::StatusOr<std::vector<Range>> CutsForTime(const Node& node, bool fits,
                                               const PlanOptions& options) {
  double effort = EffortOfStep(StepOf(node));
  if (!fits) {
    // It can run only if it reduces what is never stored.
    const Role role = FusionRoleOf(node);
    if (role == Role::kNone || role == Role::kCell) return std::vector<Range>();
    const auto [heaviest, can_fuse] = UnstoredBelow(node, Footprints(options));
    effort = EffortOf(*heaviest);
    if (const double seconds = effort / options.effort_per_second; seconds > kMostUnstoredSeconds) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "%s would take about %.0f s on this device, and the limit for an operator that cannot be "
          "split to fit the budget is %.0f s; compute it in parts",
          DescribeCall(heaviest->name(), heaviest->inputs()), seconds, kMostUnstoredSeconds));
    }
    if (!can_fuse) return std::vector<Range>();
  }
  const double parts =
      std::max(effort > options.long_effort() ? 2 * effort / options.long_effort() : 0,
               fits ? 0 : PartsForStates(node, options));
  if (parts <= 1 || !IsWorthJoining(node, effort, options)) return std::vector<Range>();
  return ShortRuns(node, parts, options);
}

}  // namespace weir
