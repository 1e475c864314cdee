#include "kernels/dense/recurrence.h"

#include "base/dtype.h"
#include "base/status.h"
#include "kernels/dense/axis.h"
#include "kernels/dense/recurrence_loops.h"
#include "kernels/for_each.h"

namespace weir {
namespace {

// `folded` has room for the stretches of this level and of those above it.
template <typename Steps>
absl::Status Recur(const StreamContext& context, const Steps& steps, const Lines& lines,
                   AffineStep* folded) {
  const Lines stretches = StretchesOf(lines);
  const auto pass = [&](bool folds) {
    return ForEach(context, 1, stretches.cells(), TakeStretch<Steps>{steps, lines, folded, folds},
                   kStretchSteps);
  };
  if (stretches.length > 1) {
    WEIR_RETURN_IF_ERROR(pass(/*folds=*/true));
    WEIR_RETURN_IF_ERROR(
        Recur(context, FoldedSteps{folded}, stretches, folded + stretches.cells()));
  }
  return pass(/*folds=*/false);
}

class Recurrence final : public Kernel {
 public:
  explicit Recurrence(const KernelSpec& spec)
      : Kernel({.name = std::string(spec.name)}),
        axis_(spec.attrs<Axis>()),
        shape_(spec.outputs[0]) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return RecurrenceWorkspaceBytes(axis_, shape_);
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    return WithFloatType(shape_.dtype, [&]<typename T>(T) {
      const GivenSteps<T> steps = {args.inputs[0].as<T>(), args.inputs[1].as<T>(),
                                   args.outputs[0].as<T>()};
      return Recur(context, steps, LinesAlong(axis_, shape_),
                   static_cast<AffineStep*>(args.workspace));
    });
  }

 private:
  const Axis axis_;
  const Shape shape_;
};

}  // namespace

size_t RecurrenceWorkspaceBytes(Axis axis, const Shape& terms) {
  size_t steps = 0;
  for (Lines level = StretchesOf(LinesAlong(axis, terms)); level.length > 1;
       level = StretchesOf(level))
    steps += level.cells();
  return steps * sizeof(AffineStep);
}

std::unique_ptr<Kernel> MakeRecurrence(const KernelSpec& spec) {
  return std::make_unique<Recurrence>(spec);
}

}  // namespace weir
