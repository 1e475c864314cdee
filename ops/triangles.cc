// Triangles are cell-wise expressions, and so fuse and split as those do.

#include "ops/triangles.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/application.h"
#include "ops/cellwise.h"
#include "ops/constants.h"
#include "ops/moves.h"
#include "ops/tuning.h"
#include "weir/cellwise.h"
#include "weir/reductions.h"
#include "weir/structure.h"

namespace weir {
namespace {

// A Where() of (mask, x, 0). The mask is a comparison with the diagonal's number, cast to x's type.
class TriangleOp final : public CellwiseOp {
 public:
  constexpr TriangleOp()
      : CellwiseOp({.name = "Where",
                    .kind = Op::kCell,
                    .takes = kAllTypes,
                    .algebra = Algebra::kTriangle}) {}
};

constexpr TriangleOp kTriangleOp;

Matrix Positions(int64_t count) { return Sequence(count, 0, 1, DType::kInt64); }

// The cells on one side of a diagonal, and on it.
struct Band {
  static Band Of(const Node& triangle) {
    const Node& comparison = *triangle.inputs()[0]->inputs()[0];
    const Shape& shape = triangle.shape();
    return {comparison.attrs<CellOp>() == CellOp::kLessEqual,
            std::clamp(comparison.inputs()[1]->attrs<FillAttrs>().bits, -shape.rows, shape.cols)};
  }

  Band Flipped(bool flips) const { return flips ? Band{!is_lower, -diagonal} : *this; }
  // The columns, of so many, in which some of these rows have a cell. There is at least one.
  Range ColumnsOf(Range rows, int64_t cols) const {
    if (is_lower) return {0, std::clamp<int64_t>(rows.end + diagonal, 1, cols)};
    return {std::clamp<int64_t>(rows.begin + diagonal, 0, cols - 1), cols};
  }
  // Whether it has the cells that are so far to the right of the main diagonal.
  Matrix Has(const Matrix& distances) const {
    return is_lower ? distances <= diagonal : distances >= diagonal;
  }
  Matrix Keep(const Matrix& x) const {
    if (!x.status().ok()) return x;
    const Matrix mask = Has(Transpose(Positions(x.cols())) - Positions(x.rows()));
    if (x.is_sparse()) return Where(mask, x, 0);
    return Application({kTriangleOp, CellOp::kWhere}, Cast(mask, x.dtype()), x,
                       Fill(1, 1, 0, x.dtype()))
        .Build(x.shape());
  }

  bool is_lower;
  int64_t diagonal;
};

// One fused pass, which never multiplies the zeros.
Matrix TimesColumn(const Node& triangle, bool is_flipped, const Matrix& x) {
  const Matrix terms =
      Widened(MatrixOf(triangle.inputs()[1])) * Widened(is_flipped ? x : TransposeOnce(x));
  const Matrix kept = Band::Of(triangle).Keep(terms);
  return is_flipped ? Transpose(Sum(kept, Axis::kEachCol)) : Sum(kept, Axis::kEachRow);
}

// Each panel of rows is multiplied only as far as it has cells.
Matrix TimesInPanels(const Node& triangle, bool is_flipped, const Matrix& x,
                     const MatMulOptions& options) {
  const Matrix cells = MatrixOf(triangle.inputs()[1]);
  const Band band = Band::Of(triangle).Flipped(is_flipped);
  const int64_t height = is_flipped ? cells.cols() : cells.rows();
  const double work = static_cast<double>(height) * static_cast<double>(x.shape().cells());
  const int64_t count = work >= kLeastCutTriangle ? std::min(kTrianglePanels, height) : 1;
  std::vector<Matrix> panels;
  for (int64_t i = 0; i < count; ++i) {
    const Range rows = {height * i / count, height * (i + 1) / count};
    const Range cols = band.ColumnsOf(rows, x.rows());
    const Band own = {band.is_lower, band.diagonal + rows.begin - cols.begin};
    const Matrix panel = is_flipped ? Transpose(own.Flipped(true).Keep(Slice(cells, cols, rows)))
                                    : own.Keep(Slice(cells, rows, cols));
    panels.push_back(MatMul(panel, Slice(x, cols), options));
  }
  return count == 1 ? panels[0] : RBind(panels);
}

}  // namespace

Matrix LowerTriangle(const Matrix& x, int64_t diagonal) { return Band{true, diagonal}.Keep(x); }
Matrix UpperTriangle(const Matrix& x, int64_t diagonal) { return Band{false, diagonal}.Keep(x); }

// A library multiplies the zeros too. So it gets only finite cells, and each column's first or last
// other cell decides which rows of the result are NaN.
Matrix TriangleTimes(const Node& triangle, bool is_flipped, const Matrix& x,
                     const MatMulOptions& options) {
  if (x.cols() == 1)
    return Cast(TimesColumn(triangle, is_flipped, x), options.result.value_or(x.dtype()));
  const Matrix is_finite = Abs(x) < HUGE_VAL;
  const Band band = Band::Of(triangle).Flipped(is_flipped);
  const Matrix product = TimesInPanels(triangle, is_flipped, Where(is_finite, x, 0), options);
  const Matrix places = Where(is_finite, band.is_lower ? HUGE_VAL : -HUGE_VAL, Sequence(x.rows()));
  const Matrix nearest = band.is_lower ? Min(places, Axis::kEachCol) : Max(places, Axis::kEachCol);
  return Where(band.Has(nearest - Sequence(product.rows())), NAN, product);
}

}  // namespace weir
