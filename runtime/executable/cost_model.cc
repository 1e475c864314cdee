#include "runtime/executable/cost_model.h"

#include <algorithm>

namespace weir {

double TypicalSeconds(const Rates& rates, double effort) {
  constexpr double kLaunchSeconds = 5e-6;
  return kLaunchSeconds + effort / rates.compute;
}

double CostModel::Seconds(const StepCost& step) const {
  const auto found = kinds_.find(step.kind);
  return TypicalSeconds(rates_, step.effort) * (found != kinds_.end() ? found->second.factor : 1);
}

bool CostModel::NoteLaunch(const StepCost& step) {
  constexpr size_t kMostKinds = 4096;
  constexpr int64_t kFirstTimed = 3;
  constexpr int64_t kPeriod = 64;
  if (kinds_.size() >= kMostKinds) kinds_.clear();
  const int64_t earlier = kinds_[step.kind].launches++;
  // A first launch may load a library, so it is timed only where there is nothing else to go by.
  return earlier == 0 ? step.is_opaque : earlier < kFirstTimed || earlier % kPeriod == 0;
}

// Other streams can only slow a step, so the faster of the last two samples counts.
void CostModel::Observe(const StepCost& step, double seconds) {
  Kind& kind = kinds_[step.kind];
  const double sample = std::max(seconds, 1e-6) / TypicalSeconds(rates_, step.effort);
  kind.factor = kind.last_sample > 0 ? std::min(sample, kind.last_sample) : sample;
  kind.last_sample = sample;
}

}  // namespace weir
