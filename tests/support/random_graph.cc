#include "tests/support/random_graph.h"

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstring>
#include <utility>

#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using reference::Cell;
using reference::Fold;
using reference::Real;
using reference::Table;

struct UnaryOp {
  Matrix (*build)(const Matrix&);
  Real (*exact)(Real);
  int ulps;
};

const UnaryOp kUnaryOps[] = {
    {Tanh, [](Real a) { return std::tanh(a); }, 4},
    {Sigmoid, [](Real a) { return 1 / (1 + std::exp(-a)); }, 6},
    {Atan, [](Real a) { return std::atan(a); }, 4},
    {Relu, [](Real a) { return std::max<Real>(a, 0); }, 0},
    {Abs, [](Real a) { return std::abs(a); }, 0},
    {Floor, [](Real a) { return std::floor(a); }, 0},
    {[](const Matrix& a) { return -a; }, [](Real a) { return -a; }, 0},
    {[](const Matrix& a) { return a * 0.75; }, [](Real a) { return a * 0.75L; }, 1},
    {[](const Matrix& a) { return Sqrt(Abs(a) + 1); },
     [](Real a) { return std::sqrt(std::abs(a) + 1); }, 2},
};

struct BinaryOp {
  Matrix (*build)(Operand, Operand);
  Real (*exact)(Real, Real);
  int ulps;
};

const BinaryOp kBinaryOps[] = {
    {operator+, [](Real a, Real b) { return a + b; }, 1},
    {operator-, [](Real a, Real b) { return a - b; }, 1},
    {operator*, [](Real a, Real b) { return a * b; }, 1},
    {Maximum, [](Real a, Real b) { return std::max(a, b); }, 0},
    {Less, [](Real a, Real b) { return a < b ? 1.0L : 0.0L; }, 0},
    {[](Operand a, Operand b) { return a / (Abs(b * 1) + 1); },
     [](Real a, Real b) { return a / (std::abs(b) + 1); }, 2},
    {[](Operand a, Operand b) { return Where(a > b, a, b); },
     [](Real a, Real b) { return std::max(a, b); }, 0},
};

Term Derived(Matrix matrix, Table expected, std::initializer_list<Term> from,
             bool is_cellwise = false) {
  Term term = {std::move(matrix), std::make_shared<Table>(std::move(expected)), is_cellwise};
  for (const Term& input : from) {
    term.is_cellwise &= input.is_cellwise;
    term.must_fail |= input.must_fail;
    term.may_fail |= input.may_fail;
    term.has_bind |= input.has_bind;
  }
  return term;
}

// A slice of a bind may be read from some parts, and never meet another part's failure. Nor is an
// empty part of a bind ever read.
Term Sliced(const Term& a, Range rows, Range cols) {
  const Matrix slice = Slice(a.matrix, rows, cols);
  const auto cell = [&](int64_t row, int64_t col) {
    return a.expected->at(rows.begin + row, cols.begin + col);
  };
  Term term = Derived(slice, reference::Generate(slice.shape(), cell), {a});
  if (a.has_bind || slice.shape().cells() == 0)
    term.may_fail |= std::exchange(term.must_fail, false);
  return term;
}

Term Piece(const Term& a, bool by_rows, Range range) {
  return by_rows ? Sliced(a, range, {0, a.matrix.cols()}) : Sliced(a, {0, a.matrix.rows()}, range);
}

Term Bound(bool by_rows, const std::vector<Term>& parts) {
  std::vector<Matrix> matrices;
  matrices.reserve(parts.size());
  for (const Term& part : parts) matrices.push_back(part.matrix);
  const Matrix bound = by_rows ? RBind(matrices) : CBind(matrices);
  const auto cell = [&](int64_t row, int64_t col) {
    const Term* part = parts.data();
    for (; row >= part->matrix.rows() || col >= part->matrix.cols(); ++part) {
      (by_rows ? row : col) -= by_rows ? part->matrix.rows() : part->matrix.cols();
    }
    return part->expected->at(row, col);
  };
  Term term = Derived(bound, reference::Generate(bound.shape(), cell), {});
  term.has_bind = true;
  for (const Term& part : parts) {
    term.must_fail |= part.must_fail;
    term.may_fail |= part.may_fail;
  }
  return term;
}

Term Times(const Term& x, const Term& y) {
  return Derived(MatMul(x.matrix, y.matrix), reference::Product(*x.expected, *y.expected), {x, y});
}

Term Flipped(const Term& a) {
  return Derived(Transpose(a.matrix), reference::Transposed(*a.expected), {a});
}

absl::Status CopyInput(const TaskContext& context) {
  const View& from = context.inputs[0];
  if (context.device == DeviceKind::kCuda) {
    cudaMemcpyAsync(context.outputs[0].data, from.data, from.bytes(), cudaMemcpyDefault,
                    context.stream);
  } else {
    std::memcpy(context.outputs[0].data, from.data, from.bytes());
  }
  return absl::OkStatus();
}

}  // namespace

RandomGraph::RandomGraph(const Options& options, uint64_t seed) : options_(options), random_(seed) {
  for (int i = 0; i < 3; ++i) Add(Input(options.rows, options.cols));
}

const Term& RandomGraph::Pick() {
  const int64_t size = std::ssize(terms_);
  return terms_[Below(3) == 0 ? Below(size) : size - 1 - Below(std::min<int64_t>(size, 3))];
}

const Term& RandomGraph::Grow() {
  const Term a = Pick();
  constexpr Term (RandomGraph::* kMoves[])(const Term&) = {
      &RandomGraph::Unary,          &RandomGraph::Unary,         &RandomGraph::Binary,
      &RandomGraph::Binary,         &RandomGraph::Binary,        &RandomGraph::Binary,
      &RandomGraph::Reduction,      &RandomGraph::Reduction,     &RandomGraph::Multiplication,
      &RandomGraph::Multiplication, &RandomGraph::Rearrangement, &RandomGraph::Rearrangement,
      &RandomGraph::Solution,       &RandomGraph::CustomTask};
  constexpr Term (RandomGraph::* kReuseMoves[])(const Term&) = {
      &RandomGraph::NestedBind, &RandomGraph::NestedBind, &RandomGraph::Window, &RandomGraph::Gram,
      &RandomGraph::Siblings};
  if (options_.is_for_reuse && Below(2) == 0) {
    constexpr int64_t kLongestSide = 256;
    const bool is_large = std::max(a.matrix.rows(), a.matrix.cols()) > kLongestSide;
    Add((this->*kReuseMoves[Below(is_large ? 3 : std::ssize(kReuseMoves))])(a));
    return terms_.back();
  }
  if (options_.has_sparse && Below(4) == 0) {
    const Table kept = reference::Map(*a.expected, *a.expected, options_.dtype, 0,
                                      [](Real x, Real) { return std::max<Real>(x, 0); });
    Add(Derived(ToSparse(Relu(a.matrix)), kept, {a}));
    return terms_.back();
  }
  Add((this->*kMoves[Below(options_.only_fusible ? 10 : std::ssize(kMoves))])(a));
  return terms_.back();
}

Term RandomGraph::Input(int64_t rows, int64_t cols) {
  const int64_t kind = Below(8);
  if (kind == 0) {
    return Derived(
        Fill(rows, cols, 0.5, options_.dtype),
        reference::Generate({rows, cols, options_.dtype}, [](auto, auto) { return Cell{0.5}; }), {},
        true);
  }
  // Cut from a longer vector, so that it may start at any alignment.
  const int64_t skip = kind == 1 ? 1 + Below(3) : 0;
  if (skip == 0) {
    const HostMatrix whole = RandomHost(rows, cols, random_(), options_.dtype);
    return Derived(FromHost(whole, {.key_by_content = options_.is_for_reuse}),
                   reference::Exactly(whole), {}, true);
  }
  const HostMatrix cells = RandomHost(skip + rows * cols, 1, random_(), options_.dtype);
  return Derived(Reshape(Slice(FromHost(cells, {.key_by_content = options_.is_for_reuse}),
                               {skip, cells.rows()}),
                         rows, cols),
                 reference::Generate({rows, cols, options_.dtype},
                                     [&](int64_t row, int64_t col) {
                                       return Cell{cells.at(skip + row * cols + col, 0)};
                                     }),
                 {}, true);
}

Term RandomGraph::Shaped(int64_t rows, int64_t cols) {
  for (int attempt = 0; attempt < 12; ++attempt) {
    const Term& term = Pick();
    if (term.matrix.rows() == rows && term.matrix.cols() == cols) return term;
  }
  return Input(rows, cols);
}

Term RandomGraph::Unary(const Term& a) {
  const DType dtype = options_.dtype;
  if (Below(12) == 0) {
    const DType other = dtype == DType::kFloat ? DType::kDouble : DType::kFloat;
    Table rounded =
        reference::Map(*a.expected, *a.expected, DType::kFloat, 1, [](Real x, Real) { return x; });
    rounded.dtype = dtype;
    return Derived(Cast(Cast(a.matrix, other), dtype), std::move(rounded), {a}, true);
  }
  const UnaryOp& op = kUnaryOps[Below(std::ssize(kUnaryOps))];
  return Derived(op.build(a.matrix),
                 reference::Map(*a.expected, *a.expected, dtype, op.ulps,
                                [&](Real x, Real) { return op.exact(x); }),
                 {a}, true);
}

Term RandomGraph::Binary(const Term& a) {
  const auto side = [&](int64_t size, int64_t main) {
    if (size == 1) return Below(2) == 0 ? main : 1;
    return Below(4) == 0 ? 1 : size;
  };
  const bool is_upright = a.matrix.rows() == options_.rows || a.matrix.cols() == options_.cols;
  const Term other =
      Shaped(side(a.matrix.rows(), is_upright ? options_.rows : 1),
             side(a.matrix.cols(), a.matrix.rows() == options_.rows ? options_.cols : 1));
  const auto& [x, y] = Below(2) == 0 ? std::tie(a, other) : std::tie(other, a);
  const BinaryOp& op = kBinaryOps[Below(std::ssize(kBinaryOps))];
  return Derived(op.build(x.matrix, y.matrix),
                 reference::Map(*x.expected, *y.expected, options_.dtype, op.ulps, op.exact),
                 {x, y}, true);
}

Term RandomGraph::Reduction(const Term& a) {
  constexpr std::pair<Fold, Matrix (*)(const Matrix&, Axis)> kFolds[] = {
      {Fold::kSum, Sum},
      {Fold::kMean, Mean},
      {Fold::kVariance, [](const Matrix& x, Axis axis) { return Variance(x, axis); }},
      {Fold::kMin, Min},
      {Fold::kMax, Max},
      {Fold::kArgMin, ArgMin},
      {Fold::kArgMax, ArgMax}};
  const auto& [fold, build] = kFolds[Below(std::ssize(kFolds))];
  const Axis axis =
      std::array{Axis::kAll, Axis::kEachRow, Axis::kEachRow, Axis::kEachCol}[Below(4)];
  Table expected = reference::Reduce(*a.expected, fold, axis);
  expected.dtype = options_.dtype;
  return Derived(Cast(build(a.matrix, axis), options_.dtype), std::move(expected), {a});
}

Term RandomGraph::Multiplication(const Term& a) {
  const int64_t width = Below(2) == 0 ? 1 : options_.narrow;
  switch (Below(6)) {
    case 0:
      return Times(Flipped(a), Shaped(a.matrix.rows(), width));
    case 1:
      return Times(Flipped(Shaped(a.matrix.rows(), width)), a);
    case 2:
      if (a.matrix.cols() > options_.narrow || a.matrix.rows() != options_.rows) break;
      return Times(Flipped(Shaped(options_.rows, options_.cols)), a);
    case 3:
      return Times(a, Flipped(Shaped(width, a.matrix.cols())));
    default:
      break;
  }
  return Times(a, Shaped(a.matrix.cols(), width));
}

// Cuts the matrix in two, and binds a piece of it to a piece of another.
Term RandomGraph::Rearrangement(const Term& a) {
  const auto [rows, cols, dtype, entries] = a.matrix.shape();
  if (Below(4) == 0) return Flipped(Flipped(a));
  const Term b = Shaped(rows, cols);
  const bool by_rows = Below(2) == 0;
  const int64_t cut = Below((by_rows ? rows : cols) + 1);
  return Bound(by_rows,
               {Piece(a, by_rows, {0, cut}), Piece(b, by_rows, {cut, by_rows ? rows : cols})});
}

// A matrix of the same shape, appended to piece by piece, with some appends in one bind.
Term RandomGraph::NestedBind(const Term& a) {
  const bool by_rows = Below(2) == 0;
  const int64_t length = by_rows ? a.matrix.rows() : a.matrix.cols();
  std::vector<Term> parts;
  for (int64_t begin = 0; begin < length;) {
    const int64_t end = parts.size() > 5 ? length : begin + 1 + Below(length - begin);
    if (Below(2) == 0) {
      parts.push_back(Piece(a, by_rows, {begin, end}));
    } else {
      parts.push_back(by_rows ? Input(end - begin, a.matrix.cols())
                              : Input(a.matrix.rows(), end - begin));
    }
    if (Below(2) == 0) parts = {Bound(by_rows, parts)};
    begin = end;
  }
  return Bound(by_rows, parts);
}

Term RandomGraph::Window(const Term& a) {
  const auto range = [&](int64_t size) {
    const int64_t begin = Below(size);
    return Below(2) == 0 ? Range{0, size} : Range{begin, begin + 1 + Below(size - begin)};
  };
  const Range rows = range(a.matrix.rows());
  return Sliced(a, rows, range(a.matrix.cols()));
}

Term RandomGraph::Gram(const Term& a) {
  const Term b = Below(3) == 0 ? NestedBind(a) : a;
  return Below(3) == 0 ? Times(a, Flipped(b)) : Times(Flipped(a), b);
}

// A bind of several like products or solves that share an operand.
Term RandomGraph::Siblings(const Term& a) {
  const int64_t kind = Below(4);
  const auto one = [&] {
    if (kind == 0) return Times(a, Input(a.matrix.cols(), 1));
    if (kind == 1) return Times(Flipped(a), Input(a.matrix.rows(), 2));
    return kind == 2 ? Times(Flipped(Input(a.matrix.rows(), 2)), a) : Solution(a);
  };
  std::vector<Term> terms(2 + Below(4));
  for (Term& term : terms) term = one();
  return Bound(terms[0].matrix.rows() < terms[0].matrix.cols(), terms);
}

Term RandomGraph::Solution(const Term& b) {
  const int64_t n = b.matrix.rows();
  const DType dtype = options_.dtype;
  if (n > 40) return Unary(b);
  const Term seed = Shaped(n, n);
  if (Below(8) == 0) {
    Term singular = Derived(
        Solve(Fill(n, n, 0, dtype), b.matrix),
        reference::Generate(b.matrix.shape(), [](auto, auto) { return Cell{0, INFINITY}; }), {b});
    singular.must_fail = true;
    return singular;
  }
  const auto weight = static_cast<double>(2 * n);
  const Table diagonal = reference::Generate(
      {n, n, dtype}, [&](int64_t row, int64_t col) { return Cell{row == col ? weight : 0}; });
  const Table a = reference::Map(*seed.expected, diagonal, dtype, 8,
                                 [](Real x, Real d) { return std::tanh(x) + d; });
  return Derived(Solve(Tanh(seed.matrix) + weight * Eye(n, dtype), b.matrix),
                 reference::Solution(a, *b.expected), {seed, b});
}

Term RandomGraph::CustomTask(const Term& a) {
  const Task copy({.pure = Below(2) == 0, .blocking = Below(3) == 0}, CopyInput);
  return Derived(copy.Apply({a.matrix}, a.matrix.shape()), *a.expected, {a});
}

}  // namespace weir
