// Noticing a loop that only submits, and when its graph should be cut.
//
// Each turn's nodes keep every earlier turn's alive, with their inputs and held values. Checkpoints
// (keeping.h) save the work of starting over, but not that memory, and some loops can have none:
// those whose state exists only in panels, or belongs to a new tenant each turn. In both cases the
// state gets a stand-in (lineage/stand_in.h).

#ifndef WEIR_PLANNER_LOOPS_H_
#define WEIR_PLANNER_LOOPS_H_

#include <memory>
#include <vector>
#include "absl/container/flat_hash_set.h"
#include "planner/methods.h"

namespace weir {

class LoopWatch {
 public:
  // Before the nodes are settled. With `has_leases`, tasks that run once are the runtime's own, and
  // are no state.
  LoopWatch(const NewNodes& fresh, bool has_leases);

  // Null if they build on no earlier request's.
  const std::shared_ptr<Turn>& turn() const { return turn_; }
  // After the request is planned: the state to give stand-ins, which mostly is none.
  std::vector<Matrix> DueForCut() const;
  // Whether that is because checkpoints did not serve.
  bool keeps_starting_over() const { return had_started_over_ && turn_->has_started_over; }

 private:
  std::shared_ptr<Turn> turn_;
  bool had_started_over_ = false;
  bool pays_ = false;  // A cut frees enough memory.
  std::vector<Matrix> state_;
};

// For one request: how many earlier turns it computes again.
class ReplayCount {
 public:
  void Note(const Node& computed, bool in_panels);
  // Marks the latest turn, if they are more than checkpoints would leave.
  void Report() const;

 private:
  absl::flat_hash_set<Turn*> whole_, in_panels_;
};

}  // namespace weir

#endif  // WEIR_PLANNER_LOOPS_H_
