// The passes, each of which takes a plan in the making further. plan.cc gives their order.

#ifndef WEIR_PLANNER_PASSES_PASSES_H_
#define WEIR_PLANNER_PASSES_PASSES_H_

#include <optional>
#include <vector>
#include "planner/cancellation.h"
#include "planner/passes/space.h"
#include "planner/plan.h"

namespace weir {

struct Group {
  Cluster cluster;
  std::optional<Space> space;  // Set if it can be a generated kernel. Otherwise it has one member.
};

struct Grouping {
  static constexpr int kNone = -1;

  std::vector<Group> groups;  // Without a cycle among them. Some may be unused.
  // For each vertex, the group that has it as an output. Views count as groups here.
  std::vector<int> home;
};

// A pass sees only what the graph's signature covers, since its plan will serve other requests.
struct Draft {
  // How the request uses a vertex.
  struct Uses {
    static constexpr int kNoSearch = -1;

    int readers = 0;  // Once for each input of another vertex that it is.
    int level = 0;    // The most vertices on a way from it to a root.
    bool is_root = false;
    bool is_kept_apart = false;      // It joins no fused kernel.
    bool is_read_by_stride = false;  // It is a slice or a transpose, and no step.
    int search = kNoSearch;          // The one that it is cell-wise work, or a selector, of.
  };

  const Graph& graph;
  const PlanOptions& options;
  CancellationPoll& poll;  // Once it is cancelled, a pass may leave the rest in any state.
  std::vector<Uses> uses;  // By vertex.
  Grouping grouping;
  Plan plan;
};

using Pass = void (*)(Draft& draft);

// Keeps from fusion each dot that is one of so many that a batch of them is faster.
void KeepDotsApart(Draft& draft);

// Marks the work of each search (planner/fused_searches.h) whose product nothing else reads. It
// then shares a kernel with no other result.
void FindSearches(Draft& draft);

// Decides which vertices are stored, and which step computes each.
// Takes time linear in the graph. A vertex joins the kernel that uses it, is computed again in each
// of several if that moves fewer bytes than storing it, and kernels that read the same matrix
// merge.
void Fuse(Draft& draft);

// Chooses the slices of columns and the transposes that are not copied: those whose readers all
// follow a stride and have room for the whole matrix, unless a copy would be faster. Only fused
// kernels read a transpose so.
void ReadByStrides(Draft& draft);

// Makes a step of each group that a root needs, depth first.
void MakeSteps(Draft& draft);

// Makes one step of each search, where that is better.
void FuseSelections(Draft& draft);

// Gives a product the cell-wise step that alone reads it, such as a bias, an activation and a
// residual.
void FuseEpilogues(Draft& draft);

// Moves each step that frees as much as it writes up to where its inputs are ready. Depth first
// alone would run the longer of two chains to its end, with every value waiting for the other.
void HoistConsumers(Draft& draft);

// Effort is the bytes that a step moves, and those that could be moved in the time of its
// arithmetic. Sets each output's, and whether it is expensive. The results of products, reductions
// and whatever has Flops() are; so is a bind that had to be built, since an append starts from it;
// and so is any whose effort, with that of the cheap steps before it, is many times its size.
void EstimateEfforts(Draft& draft);

// Merges steps that have the same Likeness. Only steps equally far from the end of the plan merge,
// so none of them needs another. Each member has the bits that it would have alone. A batch stops
// growing when it, and what must stay alive for it, take a real share of the budget, or when it is
// long.
void MergeBatches(Draft& draft);

}  // namespace weir

#endif  // WEIR_PLANNER_PASSES_PASSES_H_
