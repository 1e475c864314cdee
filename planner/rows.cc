#include "planner/rows.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include "kernels/fused/order.h"
#include "memory/block.h"

namespace weir {

bool MayBeMisaligned(const Node& node) {
  const Node* view = &node;
  for (int depth = 0; depth < 16 && IsView(*view); ++depth, view = view->inputs()[0].get()) {
    if (*view->def().ViewOffset(*view) * SizeOf(view->shape().dtype) % 16 != 0) return true;
  }
  return false;
}

int64_t RowsOf(const Node& node) {
  return (FormOf(node) == Form::kSummed ? *node.inputs()[0] : node).shape().rows;
}

int64_t SlabRows(const Node& node, size_t slab_bytes) {
  const RowRule rule = RuleOf(node);
  if (!rule.needs_slabs) return 0;

  // Every member of a stack must come to the same number, so its own operand and result play no
  // part.
  const Method& method = node.op().method;
  const bool is_stacked = method.kind == Method::Kind::kStacked;
  size_t widest = is_stacked ? method.size * SizeOf(node.shape().dtype) : 1;
  size_t shared = 0;
  size_t alignment = is_stacked ? sizeof(float) : 16;
  const auto count = [&](const Shape& shape, bool is_cut) {
    if (!is_cut) shared += shape.bytes();
    if (is_cut) widest = std::max(widest, RowBytes(shape));
    if (is_cut) alignment = std::gcd(alignment, RowBytes(shape));
  };
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (!is_stacked || (i == 0) == method.shares_left)
      count(node.inputs()[i]->shape(), rule.Cuts(i));
  }
  if (!is_stacked) count(node.shape(), rule.form == Form::kByRows);
  // What each slab reads or writes again must not dwarf it.
  const size_t bytes = std::clamp(shared / 4, slab_bytes, 4 * slab_bytes);
  return static_cast<int64_t>(std::max(std::bit_floor(bytes / widest), 16 / alignment));
}

int64_t LeastPanelRows(const Node& node, size_t slab_bytes) {
  const Node& step = StepOf(node);
  if (const int64_t slab = SlabRows(step, slab_bytes); slab > 0) return slab;
  const RowRule rule = RuleOf(step);
  if (rule.form != Form::kSummed) return 1;
  Shape widest = {RowsOf(step), 0};
  for (size_t i = 0; i < step.inputs().size(); ++i) {
    if (rule.Cuts(i)) widest.cols = std::max(widest.cols, step.inputs()[i]->shape().cols);
  }
  return RowOrder::Of(step.op().method, widest, slab_bytes).most_band;
}

size_t OwnBytes(const Node& node, size_t slab_bytes) {
  const Node& step = StepOf(node);
  size_t bytes = BlockBytes(step.shape().bytes());
  for (const Shape& result : step.results()) bytes += BlockBytes(result.bytes());
  const int64_t slab = SlabRows(step, slab_bytes);
  const int64_t rows = slab > 0 ? std::min(slab, RowsOf(step)) : 0;
  const size_t workspace = step.def().WorkspaceBytes(step, rows, slab_bytes);
  size_t extra = workspace > 0 ? BlockBytes(workspace) : 0;
  if (slab == 0) return bytes + extra;

  // A slab's part of a sum, an aligned copy of a slab or two, and the library's own workspace.
  const RowRule rule = RuleOf(step);
  if (rule.form == Form::kSummed && rows < RowsOf(step)) extra += bytes;
  for (size_t i = 0; i < step.inputs().size(); ++i) {
    const Node& input = *step.inputs()[i];
    if (MayBeMisaligned(input))
      extra += BlockBytes(rule.Cuts(i) ? rows * RowBytes(input.shape()) : input.shape().bytes());
  }
  return bytes + extra + slab_bytes;
}

}  // namespace weir
