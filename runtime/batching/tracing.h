// A function's formula, from running it once on operands that have only shapes.

#ifndef WEIR_RUNTIME_BATCHING_TRACING_H_
#define WEIR_RUNTIME_BATCHING_TRACING_H_

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/batching/batcher.h"

namespace weir {

// One call's operands, in the order in which the function takes them.
struct FunctionOperands {
  absl::InlinedVector<const HostMatrix*, 4> inputs;
  absl::InlinedVector<Matrix, 4> others;  // First the scalars, as constants.
  size_t scalars = 0;
};

// Immutable. It serves any operands of the same shapes, and keeps what the function has captured.
// Aligned as a KnownFormula is.
class alignas(64) Tracing {
 public:
  using Function = absl::FunctionRef<absl::StatusOr<std::vector<Matrix>>(absl::Span<const Matrix>)>;

  // Null if the function's graph can have no formula.
  static absl::StatusOr<std::shared_ptr<const Tracing>> Of(Function function,
                                                           const FunctionOperands& operands,
                                                           Submitter& submitter);

  // It refers to this and to the operands.
  Batcher::Call CallOn(const FunctionOperands& operands) const;
  size_t size() const { return known_->formula().vertices.size(); }

 private:
  static constexpr int kOwn = -1;

  KnownFormulaPtr known_;
  // For each operand of the formula: a position among the function's, or kOwn.
  std::vector<int> arguments_, constants_, residents_;
  decltype(CallOperands::constants) own_constants_;
  Nodes own_residents_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_BATCHING_TRACING_H_
