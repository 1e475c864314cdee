#include "planner/panel_sums.h"

#include "weir/cellwise.h"
#include "weir/reductions.h"
#include "weir/structure.h"

namespace weir {
namespace {

using Panels = absl::Span<const Matrix>;

Matrix Wide(const Matrix& x) { return Cast(x, DType::kDouble); }

// How many of a panel's cells go into each result.
double CountIn(const Matrix& panel, Axis axis) {
  if (axis == Axis::kAll) return static_cast<double>(panel.shape().cells());
  return static_cast<double>(axis == Axis::kEachCol ? panel.rows() : panel.cols());
}

Matrix Fold(Panels panels, Axis axis, Matrix (*reduce)(const Matrix&, Axis),
            Matrix (*join)(Operand, Operand)) {
  Matrix total = reduce(Wide(panels[0]), axis);
  for (const Matrix& panel : panels.subspan(1)) total = join(total, reduce(Wide(panel), axis));
  return total;
}

// The sum of squares about the mean. Cells are measured from the first, so a constant gives 0.
Matrix Squares(Panels panels, Axis axis) {
  // A copy, since a view would keep the whole first panel on the device.
  const Matrix origin =
      Max(Slice(panels[0], {0, 1}, {0, axis == Axis::kAll ? 1 : panels[0].cols()}), Axis::kEachCol);
  double count = 0;
  Matrix mean = Fill(1, 1, 0);
  Matrix squares = mean;
  for (const Matrix& panel : panels) {
    const Matrix shifted = Wide(panel) - Wide(origin);
    const double added = CountIn(panel, axis);
    const double share = added / (count + added);
    const Matrix gap = Mean(shifted, axis) - mean;
    squares = squares + Variance(shifted, axis) * added + gap * (count * share) * gap;
    mean = mean + gap * share;
    count += added;
  }
  return squares;
}

Matrix Position(Panels panels, Axis axis, bool largest) {
  const auto extreme = largest ? Max : Min;
  const auto position = largest ? ArgMax : ArgMin;
  Matrix best = extreme(panels[0], axis);
  Matrix where = Wide(position(panels[0], axis));
  double offset = CountIn(panels[0], axis);
  for (const Matrix& panel : panels.subspan(1)) {
    const Matrix rival = extreme(panel, axis);
    const Matrix wins =
        Or(largest ? rival > best : rival < best, And(IsNan(rival), Not(IsNan(best))));
    where = Where(wins, Wide(position(panel, axis)) + offset, where);
    best = Where(wins, rival, best);
    offset += CountIn(panel, axis);
  }
  return Cast(where, DType::kInt64);
}

}  // namespace

Matrix ReducePanels(Reducer reducer, Axis axis, const std::vector<Matrix>& panels) {
  const DType dtype = panels[0].dtype();
  double count = 0;
  for (const Matrix& panel : panels) count += CountIn(panel, axis);
  switch (reducer) {
    case Reducer::kProduct:
      return Cast(Fold(panels, axis, Product, operator*), dtype);
    case Reducer::kMean:
      return Cast(Fold(panels, axis, Sum, operator+) / count, dtype);
    case Reducer::kVariance:
      return Cast(Squares(panels, axis) / count, dtype);
    case Reducer::kSampleVariance:
      return Cast(Squares(panels, axis) / (count - 1), dtype);
    case Reducer::kMin:
      return Cast(Fold(panels, axis, Min, Minimum), dtype);
    case Reducer::kMax:
      return Cast(Fold(panels, axis, Max, Maximum), dtype);
    case Reducer::kArgMin:
    case Reducer::kArgMax:
      return Position(panels, axis, reducer == Reducer::kArgMax);
    default:
      return Cast(Fold(panels, axis, Sum, operator+), dtype);
  }
}

}  // namespace weir
