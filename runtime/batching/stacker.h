// A family's formula for one bucket, and the way of requests' rows into it and out of it.

#ifndef WEIR_RUNTIME_BATCHING_STACKER_H_
#define WEIR_RUNTIME_BATCHING_STACKER_H_

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "runtime/batching/known_formulas.h"

namespace weir {

// A request that may run in a batch.
struct Member {
  const Stacking& stacking() const { return *known->stacking; }

  JobPtr job;
  KnownFormulaPtr known;
  CallOperands operands;
  Clock::time_point arrival;
  double allowed_seconds;  // From its arrival to its deadline.
};

// Thread-safe.
class Stacker {
 public:
  // `known` is any of the family.
  Stacker(const KnownFormula& known, const Bucket& bucket);

  const FormulaRunner& runner() const { return runner_; }

  // The last row is repeated as padding, so that padding can fail only if a request does.
  CallOperands Stack(absl::Span<const Member> members) const;
  // Zeros, for a run that only prepares.
  CallOperands Blank(const decltype(CallOperands::constants)& constants) const;

  // Gives each member its rows of one result of the batch, in order.
  static void Split(absl::Span<const Member> members, size_t result, const HostMatrix& stacked);

 private:
  // An argument of the stacked formula.
  struct Column {
    RowPlace place;
    bool is_constant;
    int operand;  // Among the members' arguments or constants.
  };

  Formula StackedFormula(const KnownFormula& known, const Bucket& bucket);
  std::shared_ptr<const void> StackColumn(absl::Span<const Member> members, size_t column) const;
  void StackRows(absl::Span<const Member> members, size_t column, char* cells) const;
  template <typename Offset>
  void StackOffsets(absl::Span<const Member> members, size_t column, Offset* offsets) const;
  const Shape& ShapeOf(size_t column) const {
    return runner_.formula().vertices[runner_.formula().arguments[column]].shape;
  }

  const RowCounts rows_;
  std::vector<Column> columns_;
  std::vector<int> constants_;  // Those that are not promoted.
  const FormulaRunner runner_;  // Making it fills in those two.
};

}  // namespace weir

#endif  // WEIR_RUNTIME_BATCHING_STACKER_H_
