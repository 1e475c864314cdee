#include "planner/passes/passes.h"

#include <algorithm>
#include "memory/block.h"
#include "ops/moves.h"
#include "ops/products.h"
#include "planner/rows.h"

namespace weir {
namespace {

class StrideChooser {
 public:
  explicit StrideChooser(Draft& draft)
      : graph_(draft.graph),
        options_(draft.options),
        uses_(draft.uses),
        grouping_(draft.grouping),
        bases_(graph_.vertices.size()),
        needs_copy_(graph_.vertices.size()) {}

  void Run() && {
    const int count = static_cast<int>(graph_.vertices.size());
    for (int v = 0; v < count; ++v) {
      const Vertex& vertex = graph_.vertices[v];
      bases_[v] = vertex.is_read_in_place() || IsCandidate(v) ? bases_[vertex.inputs[0]] : v;
    }
    for (const Group& group : grouping_.groups) {
      if (!group.cluster.members.empty() && !IsPassedOn(group.cluster.members[0])) Consider(group);
    }
    for (int v = count - 1; v >= 0; --v) {
      if (!IsPassedOn(v)) continue;
      const Vertex& vertex = graph_.vertices[v];
      const bool may_stride = !needs_copy_[v] && !uses_[v].is_root;
      uses_[v].is_read_by_stride = may_stride && !vertex.is_read_in_place();
      Read(vertex.inputs[0], /*follows_stride=*/may_stride && vertex.op() == Op::kSlice);
    }
  }

 private:
  bool IsPassedOn(int v) const { return bases_[v] != v; }

  size_t StoredBytes(int v) const {
    return graph_.vertices[v].is_leased ? 0 : BlockBytes(graph_.vertices[v].shape().bytes());
  }

  bool IsCandidate(int v) const {
    const Vertex& vertex = graph_.vertices[v];
    if (vertex.claim || vertex.must_store || vertex.shape().cells() == 0) return false;
    if (vertex.op() == Op::kSlice) return IsWorthStriding(v);
    return vertex.op() == Op::kTranspose && (vertex.shape().bytes() <= kMostScatteredBytes ||
                                             vertex.shape().cols <= kWidestStridedTranspose);
  }

  bool IsWorthStriding(int v) const {
    const Vertex& slice = graph_.vertices[v];
    const Vertex& base = graph_.vertices[bases_[slice.inputs[0]]];
    const size_t bytes = base.shape().bytes();
    // The whole matrix must stay on the device for its readers' sake.
    const bool is_little =
        bytes <= std::min(options_.budget / kLittleInBudget, options_.most_merged_bytes);
    const bool is_mostly_read = slice.shape().bytes() + kMostScatteredBytes >= bytes / 2;
    if (!is_little && !(base.claim && is_mostly_read)) return false;
    if (bytes <= kMostScatteredBytes) return true;
    if (RowBytes(slice.shape()) < kLeastStridedRowBytes) return false;
    // Rows that are not aligned are slower to read, so a copy pays if it may be read again.
    const size_t left = slice.node->attrs<Offset>().left * SizeOf(slice.shape().dtype);
    const size_t stride = RowBytes(graph_.vertices[slice.inputs[0]].shape());
    return (left | stride | RowBytes(slice.shape())) % 16 == 0 ||
           (!base.claim && uses_[v].readers == 1);
  }

  // With a copy of each slice too, which a library may need. Half the budget leaves room for the
  // next step's uploads.
  bool HasRoomForBases(const Cluster& cluster) const {
    size_t bytes = 0;
    const auto add = [&](size_t more) { bytes = std::min(bytes, options_.budget) + more; };
    for (int v : cluster.inputs) add(StoredBytes(v) + (IsPassedOn(v) ? StoredBytes(bases_[v]) : 0));
    for (int v : cluster.outputs) add(OwnBytes(*graph_.vertices[v].node, options_.slab_bytes));
    return bytes <= options_.budget / 2;
  }

  // A product's kernel reads the other operands of its epilogue only if they are contiguous.
  bool MayBeEpilogue(const Cluster& cluster) const {
    const auto is_cell = [this](int v) {
      return RoleOf(graph_.vertices[v]) == Role::kCell || uses_[v].search != Draft::Uses::kNoSearch;
    };
    const auto is_passing_product = [this](int v) {
      const Vertex& input = graph_.vertices[v];
      return !input.claim && !input.must_store && TakesEpilogue(*input.node);
    };
    return std::ranges::all_of(cluster.members, is_cell) &&
           std::ranges::any_of(cluster.inputs, is_passing_product);
  }

  void Consider(const Group& group) {
    const Cluster& cluster = group.cluster;
    if (std::ranges::none_of(cluster.inputs, [this](int v) { return IsPassedOn(v); })) return;
    const bool has_room = HasRoomForBases(cluster);
    if (has_room && group.space.has_value() && !MayBeEpilogue(cluster)) return;
    const Node& node = *graph_.vertices[cluster.members[0]].node;
    for (size_t i = 0; i < cluster.inputs.size(); ++i)
      Read(cluster.inputs[i],
           has_room && !group.space.has_value() && node.def().ReadsColumnSlices(node, i));
  }

  // By anything but a fused kernel.
  void Read(int v, bool follows_stride) {
    if (!follows_stride || graph_.vertices[v].op() == Op::kTranspose) needs_copy_[v] = true;
  }

  const Graph& graph_;
  const PlanOptions& options_;
  std::vector<Draft::Uses>& uses_;
  const Grouping& grouping_;
  // By vertex: the one whose block it would lie in, if all that may were read in place.
  std::vector<int> bases_;
  std::vector<bool> needs_copy_;  // Some reader takes only contiguous cells.
};

}  // namespace

void ReadByStrides(Draft& draft) {
  if (draft.options.fusion) StrideChooser(draft).Run();
}

}  // namespace weir
