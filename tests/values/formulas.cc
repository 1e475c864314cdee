#include "tests/values/formulas.h"

#include <array>
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

constexpr Axis kAxes[] = {Axis::kAll, Axis::kEachRow, Axis::kEachCol};

}  // namespace

Formulas::Formulas(uint64_t seed) : random_(seed) {
  // Widths on both sides of a pack, of the narrow limits, of a warp's reach and of a segment.
  constexpr std::array<int64_t, 14> kWidths = {2,  3,   7,   8,   16,  17,   33,
                                               64, 100, 129, 260, 700, 2100, 4400};
  cols_ = kWidths[Below(kWidths.size())];
  rows_ = 12 + Below(std::max<int64_t>(std::min<int64_t>(40000 / cols_, 1500), 12));
  narrow_ = std::array<int64_t, 5>{2, 3, 4, 10, 20}[Below(5)];
  dtype_ = kFloatTypes[Below(2)];
  Keep(Input(rows_, cols_));
}

// Some start in the middle of a block, or are transposed.
Matrix Formulas::Input(int64_t rows, int64_t cols) {
  const auto fresh = [&](int64_t height, int64_t width) {
    return FromHost(RandomHost(height, width, random_(), dtype_));
  };
  switch (Below(8)) {
    case 0:
      return Reshape(Slice(fresh(rows * cols + 1, 1), {1, rows * cols + 1}), rows, cols);
    case 1:
      return Slice(fresh(rows + 3, cols), {3, rows + 3});
    case 2:
      return rows * cols < 2000 ? Transpose(fresh(cols, rows)) : fresh(rows, cols);
    default:
      return fresh(rows, cols);
  }
}

Matrix Formulas::Shaped(int64_t rows, int64_t cols) {
  for (int tries = 0; tries < 6; ++tries) {
    const Matrix& known = pool_[Below(std::ssize(pool_))];
    if (known.shape() == Shape{rows, cols, dtype_}) return known;
  }
  return Input(rows, cols);
}

int64_t Formulas::AnySide() {
  return std::array<int64_t, 4>{1, 1, narrow_, std::min<int64_t>(cols_, 70)}[Below(4)];
}

Matrix Formulas::Cellwise(const Matrix& a) {
  const int64_t rows = Below(4) == 0 ? 1 : a.rows();
  const Matrix b = Shaped(rows, Below(4) == 0 ? 1 : a.cols());
  switch (Below(4)) {
    case 0:
      return Tanh(a * b + 0.25);
    case 1:
      return Sin(a - b);
    case 2:
      return Softmax(a + b, kAxes[Below(3)]);
    default:
      return Cast(Sin(Cast(a, kFloatTypes[Below(2)]) * 3), dtype_);
  }
}

Matrix Formulas::Reduction(const Matrix& a) {
  const Axis axis = kAxes[Below(3)];
  switch (Below(8)) {
    case 0:
      return Mean(a, axis);
    case 1:
      return Variance(a, axis);
    case 2:
      return StandardDeviation(a, axis);
    case 3:
      return SumOfSquares(a, axis);
    case 4:
      return Product(1 + Sin(a) / 1024, axis);
    case 5:
      return CumSum(a, axis);
    default:
      return Sum(a, axis);
  }
}

Matrix Formulas::Multiplication(const Matrix& a, int64_t width, int64_t form) {
  if (form == 0) return MatMul(a, Shaped(a.cols(), width));
  if (form == 1) return MatMul(Transpose(a), Shaped(a.rows(), width));
  if (form == 2) return MatMul(Transpose(Shaped(a.rows(), width)), a);
  if (form == 3) return MatMul(Input(std::min<int64_t>(width, 3), a.rows()), a);
  return a.cols() <= 130 ? MatMul(Transpose(a), a) : MatMul(Slice(a, {0, 1}), Shaped(a.cols(), 1));
}

// The same shape again, from parts.
Matrix Formulas::Appended(const Matrix& a) {
  const bool by_rows = Below(3) > 0;
  const int64_t length = by_rows ? a.rows() : a.cols();
  const int64_t appends = std::min(1 + Below(Below(4) == 0 ? 22 : 6), length - 1);
  Matrix bound =
      by_rows ? Slice(a, {0, length - appends}) : Slice(a, {0, a.rows()}, {0, length - appends});
  for (int64_t i = 0; i < appends; ++i) {
    const Matrix part = by_rows ? Shaped(1, a.cols()) : Shaped(a.rows(), 1);
    bound = by_rows ? RBind({bound, part}) : CBind({bound, part});
    if (i + 2 == appends && a.cols() <= 130) Keep(MatMul(Transpose(bound), bound));
  }
  return bound;
}

// The dense product is in the pool too, and is read at the sparse matrix's entries.
Matrix Formulas::Sampled(const Matrix& a) {
  std::vector<int64_t> rows(a.shape().cells() / 20 + 1);
  std::vector<int64_t> cols(rows.size());
  for (int64_t& row : rows) row = Below(a.rows());
  for (int64_t& col : cols) col = Below(a.cols());
  const Matrix sparse = Cast(FromHost(HostMatrix::Triplets(a.rows(), a.cols(), rows, cols,
                                                           std::vector<double>(rows.size(), 1))),
                             dtype_);
  const Matrix left = Shaped(a.rows(), narrow_);
  const Matrix product = Keep(MatMul(left, Transpose(Shaped(a.cols(), narrow_))));
  const Matrix sampled = Below(2) == 0 ? Keep(sparse * product) : sparse * Sin(product);
  return Below(2) == 0 ? Sum(sampled, kAxes[Below(3)])
                       : MatMul(sampled, Shaped(a.cols(), AnySide()));
}

Matrix Formulas::Solution(const Matrix& b) {
  const int64_t n = std::min<int64_t>(b.rows(), 40);
  return Solve(Sin(Input(n, n)) + 2 * n * Eye(n, dtype_),
               Slice(b, {0, n}, {0, std::min<int64_t>(b.cols(), 5)}));
}

void Formulas::Grow(Runtime* runtime) {
  const int64_t recent = std::min<int64_t>(std::ssize(pool_), 6);
  Matrix a = Below(3) == 0 ? pool_[0] : pool_[pool_.size() - 1 - Below(recent)];
  if (a.is_sparse()) a = ToDense(a);
  const int64_t move = Below(16);
  if (move < 3) {
    Keep(Cellwise(a));
  } else if (move < 6) {
    const Matrix reduced = Keep(Reduction(a));
    if (Below(2) == 0) Keep(Sin(a - reduced));
  } else if (move < 9) {
    const int64_t width = AnySide();
    const Matrix product = Keep(Multiplication(a, width, Below(5)));
    if (product.rows() == a.rows() && Below(2) == 0) Keep(MatMul(Transpose(a), Tanh(product)));
  } else if (move < 11) {
    const int64_t form = Below(5);
    for (int64_t count = 2 + Below(8); count > 0; --count)
      Keep(Multiplication(a, Below(2) == 0 ? 1 : narrow_, form));
  } else if (move < 13) {
    Keep(Appended(a));
  } else if (move == 13) {
    Keep(Sampled(a));
  } else if (move == 14) {
    for (int64_t count = 1 + Below(3); count > 0; --count) Keep(Solution(a));
  } else {
    Keep(runtime != nullptr ? runtime->Materialize(a) : Reduction(Cellwise(a)));
  }
}

}  // namespace weir
