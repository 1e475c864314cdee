#include "planner/signature.h"

#include <bit>
#include <utility>

#include "lineage/hasher.h"
#include "planner/cancellation.h"

namespace weir {
namespace {

uint64_t Pair(auto low, auto high) {
  return static_cast<uint32_t>(low) | static_cast<uint64_t>(high) << 32;
}

uint64_t Bits(auto... flags) {
  uint64_t bits = 0;
  ((bits = bits << 1 | (flags ? 1 : 0)), ...);
  return bits;
}

}  // namespace

// A vertex's first words say how many follow, so no two graphs have the same words.
absl::StatusOr<Key> SignatureOf(const Graph& graph, const PlanOptions& options) {
  Hasher hasher;
  const auto add = [&](absl::Span<const uint64_t> some) {
    for (uint64_t word : some) hasher.Add(word);
  };
  hasher.Add(Bits(options.rewrites, options.fusion, options.batching, options.reuse,
                  options.keeps_roots, graph.checkpoints.empty()),
             options.budget, options.slab_bytes, options.most_merged_bytes,
             std::bit_cast<uint64_t>(options.effort_per_second), graph.roots.size());
  for (const absl::StatusOr<int>& root : graph.roots) hasher.Add(root.value_or(-1));
  CancellationPoll poll(options);
  for (const Vertex& vertex : graph.vertices) {
    if (poll.IsCancelled()) return poll.status();
    const Node& node = *vertex.node;
    const bool has_method = !vertex.claim && node.op().method != Method();
    const uint64_t bits = Bits(has_method, vertex.is_leased, !vertex.claim, vertex.must_store,
                               vertex.awaits_user, node.results().empty());
    const size_t inputs = vertex.inputs.size();
    hasher.Add(reinterpret_cast<uintptr_t>(&node.def()),
               Pair(bits << 8 | static_cast<uint64_t>(vertex.known_as().kind()), inputs));
    if (node.results().empty()) hasher.AddShape(node.shape());
    if (!node.results().empty()) hasher.Add(node.results().size());
    for (const Shape& shape : node.results()) hasher.AddShape(shape);
    for (size_t i = 0; i < inputs; i += 2)
      hasher.Add(Pair(vertex.inputs[i], i + 1 < inputs ? vertex.inputs[i + 1] : 0));
    if (has_method) hasher.Add(node.op().method.Word(), node.op().method.size);
    if (!vertex.claim) node.def().Sign(node, add);
  }
  return std::move(hasher).Finish();
}

absl::Span<const int> ScalarSources(const PlanStep& step) {
  if (const auto* fused = std::get_if<FusedWork>(&step.work)) return fused->literals;
  if (const auto* product = std::get_if<ProductWork>(&step.work)) {
    if (!product->epilogue.has_value()) return {};
    return product->epilogue->literals;
  }
  return step.members;
}

}  // namespace weir
