// A family's formula for one bucket, and the way of requests' rows into it and out of it.

#ifndef WEIR_RUNTIME_BATCHING_STACKER_H_
#define WEIR_RUNTIME_BATCHING_STACKER_H_

#include <memory>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "runtime/batching/known_formulas.h"

namespace weir {

// A request that may run in a batch.
struct Member : Job {
  Member(std::shared_ptr<Account> account, const SubmitOptions& options, KnownFormulaPtr known,
         CallOperands operands)
      : Job(std::move(account), options, known->formula().roots.size()),
        known(std::move(known)),
        operands(std::move(operands)) {}

  const Stacking& stacking() const { return *known->stacking; }

  const KnownFormulaPtr known;
  const CallOperands operands;
};

using MemberPtr = std::shared_ptr<Member>;
using Members = absl::Span<const MemberPtr>;

// Thread-safe.
class Stacker {
 public:
  // `known` is any of the family.
  Stacker(const KnownFormula& known, const Bucket& bucket);

  const FormulaRunner& runner() const { return runner_; }

  // The last row is repeated as padding, so that padding can fail only if a request does.
  CallOperands Stack(Members members) const;
  // Zeros, for a run that only prepares.
  CallOperands Blank(const decltype(CallOperands::constants)& constants) const;

  // Whether the stacked formula's results, for this request alone, are the request's as they stand.
  bool IsFilledBy(const Member& member) const;
  // Gives each member its rows of one result of the batch, in order.
  static void Split(Members members, size_t result, const HostMatrix& stacked);

 private:
  // An argument of the stacked formula.
  struct Column {
    RowPlace place;
    bool is_constant;
    int operand;  // Among the members' arguments or constants.
  };

  Formula StackedFormula(const KnownFormula& known, const Bucket& bucket);
  std::shared_ptr<const void> StackColumn(Members members, size_t column) const;
  void StackRows(Members members, size_t column, char* cells) const;
  template <typename Offset>
  void StackOffsets(Members members, size_t column, Offset* offsets) const;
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
