#include "planner/passes/passes.h"

#include <algorithm>
#include "memory/block.h"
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
      const bool takes_stride = !needs_copy_[v] && !uses_[v].is_root && vertex.op() == Op::kSlice;
      uses_[v].is_read_by_stride = takes_stride && !vertex.is_read_in_place();
      if (!takes_stride) needs_copy_[vertex.inputs[0]] = true;
    }
  }

 private:
  bool IsPassedOn(int v) const { return bases_[v] != v; }

  size_t StoredBytes(int v) const {
    return graph_.vertices[v].is_leased ? 0 : BlockBytes(graph_.vertices[v].shape().bytes());
  }

  // Of the matrices that it lies in, only those that exist anyway may be kept long for its sake.
  bool IsCandidate(int v) const {
    const Vertex& slice = graph_.vertices[v];
    if (slice.op() != Op::kSlice || slice.claim || slice.must_store || slice.shape().cells() == 0)
      return false;
    const int base = bases_[slice.inputs[0]];
    const size_t bytes = graph_.vertices[base].shape().bytes();
    if (RowBytes(slice.shape()) < kLeastStridedRowBytes && bytes > kMostNarrowlySlicedBytes)
      return false;
    return graph_.vertices[base].claim ||
           bytes <= std::min(options_.budget / kLittleInBudget, options_.most_merged_bytes);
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

  void Consider(const Group& group) {
    const Cluster& cluster = group.cluster;
    if (std::ranges::none_of(cluster.inputs, [this](int v) { return IsPassedOn(v); })) return;
    const bool may_stride = !group.space.has_value() && HasRoomForBases(cluster);
    const Node& node = *graph_.vertices[cluster.members[0]].node;
    for (size_t i = 0; i < cluster.inputs.size(); ++i) {
      if (!may_stride || !node.def().ReadsColumnSlices(node, i))
        needs_copy_[cluster.inputs[i]] = true;
    }
  }

  const Graph& graph_;
  const PlanOptions& options_;
  std::vector<Draft::Uses>& uses_;
  const Grouping& grouping_;
  // By vertex: the one whose block it would lie in, if every slice that may were read in place.
  std::vector<int> bases_;
  std::vector<bool> needs_copy_;  // Some reader takes only contiguous cells.
};

}  // namespace

void ReadSlicesInPlace(Draft& draft) {
  if (draft.options.fusion) StrideChooser(draft).Run();
}

}  // namespace weir
