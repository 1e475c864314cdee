#include "ops/moves.h"

#include <algorithm>
#include "absl/strings/str_cat.h"
#include "base/shape.h"
#include "kernels/dense/move.h"
#include "ops/application.h"
#include "ops/binds.h"
#include "ops/plain_op.h"
#include "ops/sparse.h"
#include "weir/cellwise.h"
#include "weir/reductions.h"

namespace weir {
namespace {

// Its rows are a run of its input's cells.
class ReshapeOp : public PlainOp {
 public:
  using PlainOp::PlainOp;

  std::optional<int64_t> ViewOffset(const Node&) const override { return 0; }
  RowRule Rows(const Node& node, Side side) const final {
    return {
        .form = side == Side::kRows && ViewOffset(node).has_value() ? Form::kByRows : Form::kWhole,
        .is_aligned = false};
  }

  Matrix Piece(const Node& node, const Cut& cut) const final {
    const NodePtr& input = node.inputs()[0];
    const int64_t width = input->shape().cols;
    const auto run_of = [&](Range cells) {
      const Range own = {cells.begin / width, CeilDiv(cells.end, width)};
      const Matrix run = Reshape(cut.rows_of(input, own), Length(own) * width, 1);
      const int64_t skipped = own.begin * width;
      return Slice(run, {cells.begin - skipped, cells.end - skipped});
    };
    const Range cells = {cut.range.begin * node.shape().cols, cut.range.end * node.shape().cols};
    // Two rows may be too large together, and cutting them again would ask for the same two.
    const int64_t seam = (cells.begin / width + 1) * width;
    const bool is_astride = seam < cells.end && cells.end <= seam + width;
    const Matrix run =
        is_astride ? Bound(Side::kRows,
                           {NodeOf(run_of({cells.begin, seam})), NodeOf(run_of({seam, cells.end}))},
                           BindKind::kPanels)
                   : run_of(cells);
    return Reshape(run, Length(cut.range), node.shape().cols);
  }
};

// Of a vector, it is a reshape.
class TransposeOp final : public ReshapeOp {
 public:
  constexpr TransposeOp()
      : ReshapeOp({.name = "Transpose",
                   .kind = Op::kTranspose,
                   .takes = kAllTypes,
                   .algebra = Algebra::kTranspose},
                  From<RunTranspose>) {}

  std::optional<int64_t> ViewOffset(const Node& node) const override {
    return IsVector(node.shape()) ? std::optional<int64_t>(0) : std::nullopt;
  }
};

class SliceOp final : public PlainOp {
 public:
  constexpr SliceOp()
      : PlainOp({.name = "Slice",
                 .kind = Op::kSlice,
                 .takes = kAllTypes,
                 .reads_only_its_result = true,
                 .algebra = Algebra::kSlice},
                From<RunSlice>) {}

  std::string Describe(const Node& node) const override { return ToString(node.attrs<Offset>()); }

  std::optional<int64_t> ViewOffset(const Node& node) const override {
    const int64_t width = node.inputs()[0]->shape().cols;
    if (node.shape().rows != 1 && node.shape().cols != width) return std::nullopt;
    const auto [top, left] = node.attrs<Offset>();
    return node.shape().cells() > 0 ? top * width + left : 0;
  }

  RowRule Rows(const Node&, Side) const override {
    return {.form = Form::kByRows, .is_aligned = false};
  }
  Matrix Piece(const Node& node, const Cut& cut) const override {
    const auto [top, left] = node.attrs<Offset>();
    Range along = {top, top + node.shape().rows};
    Range across = {left, left + node.shape().cols};
    if (cut.side == Side::kCols) std::swap(along, across);
    const Matrix lines =
        cut.rows_of(node.inputs()[0], {along.begin + cut.range.begin, along.begin + cut.range.end});
    return SliceAlong(lines, Other(cut.side), across);
  }
  std::optional<StackRule> Stacking(const Node& node, int) const override {
    if (node.shape().rows != node.inputs()[0]->shape().rows) return std::nullopt;
    return StackRule();
  }
  Parts PartsOf(const Node& node) const override { return Above(node.inputs()[0]->parts()); }
};

// Of (x, patch).
class ReplaceSliceOp final : public PlainOp {
 public:
  constexpr ReplaceSliceOp()
      : PlainOp({.name = "ReplaceSlice", .takes = kAllTypes}, From<RunReplaceSlice>) {}

  std::string Describe(const Node& node) const override { return ToString(node.attrs<Offset>()); }

  RowRule Rows(const Node&, Side side) const override {
    return {.form = side == Side::kRows ? Form::kByRows : Form::kWhole, .is_aligned = false};
  }
  Matrix Piece(const Node& node, const Cut& cut) const override {
    const auto [top, left] = node.attrs<Offset>();
    const NodePtr& patch = node.inputs()[1];
    Matrix own = cut.rows_of(node.inputs()[0], cut.range);
    const Range within = {std::max<int64_t>(cut.range.begin - top, 0),
                          std::min(cut.range.end - top, patch->shape().rows)};
    if (within.begin >= within.end) return own;
    return ReplaceSlice(own, cut.rows_of(patch, within), top + within.begin - cut.range.begin,
                        left);
  }
};

class DiagOp final : public PlainOp {
 public:
  constexpr DiagOp() : PlainOp({.name = "Diag", .takes = kAllTypes}, From<RunDiag>) {}

  Algebra AlgebraOf(const Node& node) const override {
    const Shape& x = node.inputs()[0]->shape();
    if (IsVector(x)) return Algebra::kDiagonal;
    return x.rows == x.cols ? Algebra::kMainDiagonal : Algebra::kNone;
  }
};

constexpr ReshapeOp kReshape({.name = "Reshape", .takes = kAllTypes}, From<RunReshape>);
constexpr TransposeOp kTranspose;
constexpr SliceOp kSlice;
constexpr ReplaceSliceOp kReplaceSlice;
constexpr DiagOp kDiag;

bool Inside(Range range, int64_t size) {
  return 0 <= range.begin && range.begin <= range.end && range.end <= size;
}

}  // namespace

constinit const OpDef& kTransposeOp = kTranspose;

std::string ToString(Offset offset) {
  return absl::StrCat(" at row ", offset.top, ", column ", offset.left);
}

Matrix SliceAlong(const Matrix& x, Side side, Range range) {
  const Range all = {0, Length(x.shape(), Other(side))};
  return side == Side::kRows ? Slice(x, range, all) : Slice(x, all, range);
}

Matrix TransposeOnce(const Matrix& x) {
  const Node& node = *NodeOf(x);
  return node.kind() == Op::kTranspose ? MatrixOf(node.inputs()[0]) : Transpose(x);
}

Matrix Transpose(const Matrix& x) {
  if (x.is_sparse()) return SparseTranspose(x);
  return Application(kTranspose, x).Build({x.cols(), x.rows(), x.dtype()});
}

Matrix Reshape(const Matrix& x, int64_t rows, int64_t cols) {
  const Shape shape = {rows, cols, x.dtype()};
  if (shape == AsDense(x.shape())) return x;
  Application application(kReshape, x);
  if (CheckShape(shape).ok() && shape.cells() != x.shape().cells()) {
    application.Require(false, absl::StrCat(rows, "x", cols, " has another number of cells"));
  }
  return application.Build(shape);
}

Matrix Slice(const Matrix& x, Range rows) { return Slice(x, rows, {0, x.cols()}); }

Matrix Slice(const Matrix& x, Range rows, Range cols) {
  Application application({kSlice, Offset{rows.begin, cols.begin}}, x);
  if (!Inside(rows, x.rows()) || !Inside(cols, x.cols())) {
    const std::string problem =
        absl::StrCat("rows [", rows.begin, ", ", rows.end, ") and columns [", cols.begin, ", ",
                     cols.end, ") are not inside the matrix");
    return ErrorMatrix(application.Require(false, problem).status());
  }
  const Shape shape = {rows.end - rows.begin, cols.end - cols.begin, x.dtype()};
  if (shape == AsDense(x.shape())) return x;
  if (x.is_sparse()) return SparseSlice(x, rows, cols);
  return application.Build(shape);
}

Matrix ReplaceSlice(const Matrix& x, const Matrix& patch, int64_t top, int64_t left) {
  Application application({kReplaceSlice, Offset{top, left}}, x, patch);
  if (top < 0 || left < 0 || top > x.rows() - patch.rows() || left > x.cols() - patch.cols()) {
    application.Require(false,
                        absl::StrCat("the patch does not fit at row ", top, ", column ", left));
  }
  return application.Build(x.shape());
}

Matrix Diag(const Matrix& x) {
  const int64_t cells = x.shape().cells();
  const Shape shape = IsVector(x.shape()) ? Shape{cells, cells, x.dtype()}
                                          : Shape{std::min(x.rows(), x.cols()), 1, x.dtype()};
  if (x.is_sparse() && !IsVector(x.shape())) {
    const Matrix square = Slice(x, {0, shape.rows}, {0, shape.rows});
    const Matrix eye = Eye(shape.rows, x.dtype());
    if (eye.status().ok()) return Sum(Where(eye, square, 0), Axis::kEachRow);
  }
  return Application(kDiag, x).Build(shape);
}

Matrix Transpose(Matrix&& x) { return Relinquishing(Transpose(x), x); }
Matrix Slice(Matrix&& x, Range rows) { return Relinquishing(Slice(x, rows), x); }
Matrix Slice(Matrix&& x, Range rows, Range cols) { return Relinquishing(Slice(x, rows, cols), x); }
Matrix Diag(Matrix&& x) { return Relinquishing(Diag(x), x); }

}  // namespace weir
