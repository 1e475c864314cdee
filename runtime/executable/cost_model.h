// How long steps take.

#ifndef WEIR_RUNTIME_EXECUTABLE_COST_MODEL_H_
#define WEIR_RUNTIME_EXECUTABLE_COST_MODEL_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "device/device.h"

namespace weir {

struct StepCost {
  uint64_t kind = 0;       // The same for steps of one kernel and about one size.
  double effort = 0;       // See planner/passes/passes.h. 0 if nobody cares about the step's time.
  bool is_opaque = false;  // It is users' code, so its effort says little.
};

// For a step that has never been timed.
double TypicalSeconds(const Rates& rates, double effort);

// Owned by a device's actor. It starts from a typical device's rates, and corrects them for each
// kind of step by timing a few.
class CostModel {
 public:
  explicit CostModel(const Rates& rates) : rates_(rates) {}

  double Seconds(const StepCost& step) const;

  // Counts a launch, and says whether to time it.
  bool NoteLaunch(const StepCost& step);
  void Observe(const StepCost& step, double seconds);

 private:
  struct Kind {
    int64_t launches = 0;
    double factor = 1;
    double last_sample = 0;  // As a factor too.
  };

  const Rates rates_;
  absl::flat_hash_map<uint64_t, Kind> kinds_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_COST_MODEL_H_
