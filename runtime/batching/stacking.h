// What a formula allows in the way of batches, and how large a batch is made.

#ifndef WEIR_RUNTIME_BATCHING_STACKING_H_
#define WEIR_RUNTIME_BATCHING_STACKING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "planner/options.h"
#include "runtime/batching/row_spaces.h"
#include "runtime/tuning.h"

namespace weir {

// The least of a few sizes that is not under `rows`.
int64_t PaddedRows(int64_t rows);

// The sizes that a batch is padded to, so that batches share plans.
struct Bucket {
  friend bool operator==(const Bucket&, const Bucket&) = default;

  RowCounts rows;
  uint64_t promoted = 0;  // See RowSpaces::Of().
  int64_t kept = 0;       // See Stacking::kept().
};

// Immutable.
class Stacking {
 public:
  struct Limits {
    size_t value_bytes;  // Of any one value.
    double seconds;      // That the rows add, by an estimate.
  };

  // Nothing if requests with this formula cannot be stacked, or are too large to gain from it.
  // `nodes` are those of a settled graph, by vertex.
  static std::optional<Stacking> Of(const Formula& formula, const NodeRefs& nodes,
                                    const PlanOptions& options, int capability);

  // The same for formulas that can share a batch. They differ only in their rows, and in kept().
  const Key& family() const { return family_; }
  const RowSpaces& spaces() const { return spaces_; }
  const StackRules& rules() const { return rules_; }
  // Whether the requests of a batch may differ in it.
  bool IsPromotable(size_t constant) const {
    return constant < kMostPromoted && (promotable_ >> constant & 1) != 0;
  }
  // A formula may have one TopK whose results are only sent. A batch then keeps as many as any of
  // its requests, and each takes the first few.
  bool IsOfTopK(const Formula& formula, int vertex) const;
  int64_t kept() const { return kept_; }
  int64_t PaddedKept(int64_t kept) const { return std::min(PaddedRows(kept), most_kept_); }

  // Whether the operands' offsets are right. Stacked, bad ones could spoil others'.
  bool HasGoodOffsets(const CallOperands& operands) const;

  // How many batches should run at once on a device that has threads for `most`.
  int Turns(int most) const { return std::min(turns_, most); }

  // The rows of the least bucket for requests that have these in all.
  RowCounts Padded(RowCounts rows) const;
  // Whether a batch may be so large.
  bool Allows(const Bucket& bucket, const Limits& limits) const;
  // The buckets that traffic like this request is likely to need, from the smallest.
  std::vector<Bucket> LikelyBuckets(const Limits& limits) const;

 private:
  // What each row of a space costs.
  struct RowCost {
    int64_t most_rows = 0;
    size_t widest_bytes = 0;
    double seconds = 0;
    bool is_of_segments = false;
  };
  // An argument or a result.
  struct Port {
    RowPlace place;
    size_t cell_bytes;
    int64_t cols;  // 0 for a result of that TopK.
  };

  void Price(const Formula& formula, const NodeRefs& nodes, double effort_per_second);
  void CountTurns();
  void FindPromotable(const Formula& formula);
  void FindTopK(const Formula& formula);
  Key Sign(const Formula& formula) const;

  Key family_;
  StackRules rules_;
  RowSpaces spaces_;
  uint64_t promotable_ = 0;
  std::optional<int> top_k_;
  int64_t kept_ = 0;
  int64_t most_kept_ = 0;
  std::vector<RowCost> costs_;  // By space.
  std::vector<Port> arguments_, results_;
  double fixed_seconds_ = 0;  // To read what the requests share.
  int turns_ = 1;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_BATCHING_STACKING_H_
