#include "runtime/batching/stacking.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>
#include <utility>

#include "base/shape.h"
#include "kernels/sequences/offsets.h"
#include "lineage/hasher.h"
#include "memory/block.h"
#include "ops/tuning.h"
#include "planner/rewrites.h"
#include "runtime/executable/routine.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

double Real(auto count) { return static_cast<double>(count); }

// The planner may take an operator that adds apart over a bind, or turn it round, and how it does
// so depends on the rows. A batch takes it whole, and so can serve only requests that do too.
StackRules RulesOf(const Formula& formula, const NodeRefs& nodes, const PlanOptions& options,
                   int capability) {
  const bool has_unseen_parts =
      std::ranges::any_of(formula.residents, [&](int v) { return formula.vertices[v].has_parts; });
  Rewriter rewriter(options);
  StackRules rules(nodes.size());
  for (size_t v = 0; v < nodes.size(); ++v) {
    if (formula.vertices[v].source != Source::kComputed) continue;
    const Node& node = **nodes[v];
    rules[v] = node.def().Stacking(node, capability);
    if (!rules[v].has_value() || rules[v]->takes_any_rewrite) continue;
    const bool may_be_split =
        node.kind() == Op::kMatMul
            ? (has_unseen_parts && node.is_near_bind()) || rewriter.Rewrite(node).has_value()
            : node.kind() == Op::kReduce && node.is_near_bind();
    if (may_be_split) rules[v].reset();
  }
  return rules;
}

}  // namespace

int64_t PaddedRows(int64_t rows) {
  const auto count = static_cast<uint64_t>(rows);
  return static_cast<int64_t>(
      RoundUp(count, std::max(std::bit_floor(count) / kBucketsInOctave,
                              std::min(std::bit_ceil(count), kLeastRowsBetweenLargeBuckets))));
}

std::optional<Stacking> Stacking::Of(const Formula& formula, const NodeRefs& nodes,
                                     const PlanOptions& options, int capability) {
  // Each request would have its own seed, and so run alone.
  const auto is_random = [&](int v) {
    const Op op = formula.vertices[v].op.op;
    return op != Op::kFill && op != Op::kIndex;
  };
  if (formula.arguments.empty() || std::ranges::any_of(formula.constants, is_random))
    return std::nullopt;
  Stacking stacking;
  stacking.rules_ = RulesOf(formula, nodes, options, capability);
  std::optional<RowSpaces> spaces = RowSpaces::Of(formula, stacking.rules_);
  if (!spaces.has_value()) return std::nullopt;
  stacking.spaces_ = *std::move(spaces);
  stacking.FindTopK(formula);
  stacking.Price(formula, nodes, options.effort_per_second);

  RowCounts twice = stacking.spaces_.rows;
  for (int64_t& rows : twice) rows *= 2;
  const Limits limits = {MostBatchValueBytes(options.slab_bytes * kSlabsInBudget),
                         std::numeric_limits<double>::infinity()};
  if (!stacking.Allows({.rows = stacking.Padded(twice), .kept = stacking.kept_}, limits))
    return std::nullopt;
  stacking.CountTurns();
  stacking.FindPromotable(formula);
  stacking.family_ = stacking.Sign(formula);
  return stacking;
}

void Stacking::FindTopK(const Formula& formula) {
  std::vector<bool> is_read(formula.vertices.size());  // Of an output, or of all a step's outputs.
  for (const Formula::Vertex& vertex : formula.vertices) {
    for (const int input : vertex.inputs) {
      if (formula.vertices[input].op.op == Op::kOutput)
        is_read[formula.vertices[input].inputs[0]] = true;
    }
  }
  for (int v = 0; v < std::ssize(formula.vertices) && !top_k_.has_value(); ++v) {
    const Formula::Vertex& vertex = formula.vertices[v];
    if (vertex.op.op != Op::kTopK || !spaces_.places[v].is_stacked() || is_read[v]) continue;
    top_k_ = v;
    kept_ = vertex.results[0].cols;
    most_kept_ = formula.vertices[vertex.inputs[0]].shape.cols;
  }
}

bool Stacking::IsOfTopK(const Formula& formula, int v) const {
  const Formula::Vertex& vertex = formula.vertices[v];
  return top_k_ == (vertex.op.op == Op::kOutput ? vertex.inputs[0] : v);
}

void Stacking::Price(const Formula& formula, const NodeRefs& nodes, double effort_per_second) {
  costs_.assign(spaces_.rows.size(), {.most_rows = kMostBatchRows});
  for (size_t v = 0; v < nodes.size(); ++v) {
    const Formula::Vertex& vertex = formula.vertices[v];
    const RowPlace& place = spaces_.places[v];
    if (!place.is_stacked()) continue;
    RowCost& cost = costs_[place.space];
    const Shape shape = UprightShape(vertex, place);
    const size_t row_bytes = shape.bytes() / shape.rows;
    cost.widest_bytes = std::max(cost.widest_bytes, row_bytes);
    cost.is_of_segments |= place.segments_of != RowPlace::kNone;
    const Node& node = **nodes[v];
    if (!rules_[v].has_value() || node.def().FusionRole(node) == Role::kCell) continue;
    cost.most_rows = std::min(cost.most_rows, rules_[v]->most_rows);
    const double flops = node.def().Flops(node).value_or(0) / Real(shape.rows);
    cost.seconds += (Real(row_bytes) + flops / kFlopsPerByte) / effort_per_second;
    for (const int input : vertex.inputs) {
      if (!spaces_.places[input].is_stacked() && !node.def().traits().reads_only_its_result)
        fixed_seconds_ += Real(formula.vertices[input].shape.bytes()) / effort_per_second;
    }
  }
  const auto port = [&](int v) {
    const Shape shape = UprightShape(formula.vertices[v], spaces_.places[v]);
    return Port{spaces_.places[v], SizeOf(shape.dtype), IsOfTopK(formula, v) ? 0 : shape.cols};
  };
  std::ranges::transform(formula.arguments, std::back_inserter(arguments_), port);
  std::ranges::transform(formula.roots, std::back_inserter(results_), port);
}

// Each batch reads what its requests share, so there are only as many as keep the device busy while
// the host answers and fills one. Where the rows cost more than that reading, a second wastes
// little.
void Stacking::CountTurns() {
  double own_seconds = 0;
  for (size_t space = 0; space < costs_.size(); ++space)
    own_seconds += Real(spaces_.rows[space]) * costs_[space].seconds;
  const double more = kSecondsBetweenBatches / std::max(fixed_seconds_ + own_seconds, 1e-9);
  turns_ = 1 + std::max(static_cast<int>(more), own_seconds > fixed_seconds_ ? 1 : 0);
}

// A constant may not join two spaces, nor turn what is stacked anyway.
void Stacking::FindPromotable(const Formula& formula) {
  const auto is_kept = [](const RowPlace& before, const RowPlace& after) {
    return !before.is_stacked() || before == after;
  };
  for (size_t i = 0; i < std::min(formula.constants.size(), kMostPromoted); ++i) {
    const Formula::Vertex& constant = formula.vertices[formula.constants[i]];
    if (constant.op.op != Op::kFill || constant.shape.cells() != 1) continue;
    const uint64_t more = promotable_ | uint64_t{1} << i;
    const std::optional<RowSpaces> spaces = RowSpaces::Of(formula, rules_, more);
    if (!spaces.has_value() || !std::ranges::equal(spaces_.places, spaces->places, is_kept))
      continue;
    // Only cell-wise work is sure to have been priced, and to have no limit of its own.
    const auto is_new_step = [&](size_t v) {
      const Op op = formula.vertices[v].op.op;
      return spaces->places[v].is_stacked() && !spaces_.places[v].is_stacked() && op != Op::kFill &&
             op != Op::kCell && op != Op::kCast && op != Op::kTranspose;
    };
    if (std::ranges::none_of(std::views::iota(size_t{0}, rules_.size()), is_new_step))
      promotable_ = more;
  }
}

// A vertex's first words say how many follow, so no two families have the same words.
Key Stacking::Sign(const Formula& formula) const {
  Hasher hasher;
  hasher.Add(promotable_, top_k_.value_or(-1), formula.roots.size());
  for (const int root : formula.roots) hasher.Add(root);
  for (const RowCost& cost : costs_) hasher.Add(cost.most_rows);
  for (int v = 0; v < std::ssize(formula.vertices); ++v) {
    const Formula::Vertex& vertex = formula.vertices[v];
    const RowPlace& place = spaces_.places[v];
    hasher.Add(vertex.source, vertex.inputs.size(), vertex.signed_words.size(),
               reinterpret_cast<uintptr_t>(vertex.op.def), vertex.op.method.Word(),
               vertex.op.method.size, place.space, place.segments_of, place.is_turned,
               vertex.source == Source::kResident && vertex.has_parts);
    Shape shape = UprightShape(vertex, place);
    if (place.is_stacked()) shape.rows = 0;
    if (IsOfTopK(formula, v)) shape.cols = 0;
    hasher.AddShape(shape);
    for (const int input : vertex.inputs) hasher.Add(input);
    for (const uint64_t word : vertex.signed_words) hasher.Add(word);
  }
  return std::move(hasher).Finish();
}

bool Stacking::HasGoodOffsets(const CallOperands& operands) const {
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const RowPlace& place = arguments_[i].place;
    if (place.segments_of == RowPlace::kNone) continue;
    const Offsets offsets = {operands.arguments[i].get(),
                             static_cast<int64_t>(arguments_[i].cell_bytes),
                             spaces_.rows[place.space], spaces_.rows[place.segments_of]};
    if (offsets.FirstBad(0, 1) <= offsets.segments) return false;
  }
  return true;
}

// With many spaces, the combinations must stay few. Rows of padding need a segment of their own,
// and so may segments of padding, if other offsets cut those.
RowCounts Stacking::Padded(RowCounts rows) const {
  const auto power_of_two = [](int64_t count) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
  };
  const int64_t most = std::ranges::max(rows);
  RowCounts padded = rows;
  for (size_t space = 0; space < rows.size(); ++space) {
    padded[space] = costs_[space].is_of_segments ? power_of_two(rows[space])
                    : rows.size() > 2            ? power_of_two(most)
                                                 : PaddedRows(rows[space]);
  }
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const Port& argument : arguments_) {
      const auto [segments, cut, is_turned] = argument.place;
      if (cut == RowPlace::kNone || padded[cut] == rows[cut] || padded[segments] > rows[segments])
        continue;
      padded[segments] *= 2;
      has_grown = true;
    }
  }
  return padded;
}

bool Stacking::Allows(const Bucket& bucket, const Limits& limits) const {
  double seconds = 0;
  for (size_t space = 0; space < costs_.size(); ++space) {
    const RowCost& cost = costs_[space];
    const int64_t rows = bucket.rows[space];
    if (rows > cost.most_rows || rows * cost.widest_bytes > limits.value_bytes) return false;
    seconds += Real(rows) * cost.seconds;
  }
  const auto fit_box = [&](const std::vector<Port>& ports) {
    size_t bytes = 0;
    for (const auto& [place, cell_bytes, cols] : ports) {
      const int64_t rows = bucket.rows[place.space] + (place.segments_of != RowPlace::kNone);
      bytes += BlockBytes(rows * (cols > 0 ? cols : bucket.kept) * cell_bytes);
    }
    return bytes <= Routine::kBoxBytes;
  };
  return seconds <= std::min(limits.seconds,
                             std::max(kMostBatchSeconds, kMostBatchGrowth * fixed_seconds_)) &&
         fit_box(arguments_) && fit_box(results_);
}

std::vector<Bucket> Stacking::LikelyBuckets(const Limits& limits) const {
  std::vector<Bucket> buckets;
  const int64_t longest = std::ranges::max(spaces_.rows);
  for (int64_t size = 1; size <= kMostBatchRows; size = PaddedRows(size + 1)) {
    // Whether there is padding may decide the number of segments.
    for (const int64_t length : {size, std::max<int64_t>(size - 1, 1)}) {
      RowCounts rows = spaces_.rows;
      for (int64_t& count : rows) count = CeilDiv(count * length, longest);
      Bucket bucket = {.rows = Padded(rows), .kept = kept_};
      if (Allows(bucket, limits) && std::ranges::find(buckets, bucket) == buckets.end())
        buckets.push_back(std::move(bucket));
    }
  }
  return buckets;
}

}  // namespace weir
