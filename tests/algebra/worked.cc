#include "tests/algebra/worked.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>
#include <utility>

#include "lineage/node.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using Reals = std::vector<long double>;
using CellAt = std::function<long double(int64_t, int64_t)>;

Reals Tabulated(int64_t rows, int64_t cols, const CellAt& cell) {
  Reals cells(rows * cols);
  for (int64_t i = 0; i < rows * cols; ++i) cells[i] = cell(i / cols, i % cols);
  return cells;
}

Worked Exactly(Matrix matrix, const CellAt& cell) {
  const auto [rows, cols, dtype, entries] = matrix.shape();
  return {std::move(matrix), Tabulated(rows, cols, cell),
          Tabulated(rows, cols, [&](int64_t i, int64_t j) { return std::abs(cell(i, j)); })};
}

// `matrix` has, in each cell, the cell of x at that place.
Worked Moved(Matrix matrix, const Worked& x,
             const std::function<int64_t(int64_t, int64_t)>& place) {
  const auto from = [&](const Reals& cells) {
    return Tabulated(matrix.rows(), matrix.cols(),
                     [&](int64_t i, int64_t j) { return cells[place(i, j)]; });
  };
  return {matrix, from(x.cells), from(x.magnitudes), x.roundings};
}

Worked Turned(const Worked& x) {
  return Moved(Transpose(x.matrix), x,
               [&](int64_t i, int64_t j) { return j * x.matrix.cols() + i; });
}

Worked Multiplied(Matrix matrix, const Worked& a, const Worked& b) {
  const int64_t inner = a.matrix.cols();
  const int64_t cols = b.matrix.cols();
  const auto times = [&](const Reals& left, const Reals& right) {
    Reals cells(a.matrix.rows() * cols);
    for (int64_t at = 0; at < std::ssize(left); ++at) {
      const long double factor = left[at];
      long double* const to = &cells[at / inner * cols];
      const long double* const from = &right[at % inner * cols];
      for (int64_t j = 0; j < cols && factor != 0; ++j) to[j] += factor * from[j];
    }
    return cells;
  };
  return {std::move(matrix), times(a.cells, b.cells), times(a.magnitudes, b.magnitudes),
          a.roundings + b.roundings + inner};
}

Worked Times(const Worked& a, const Worked& b) {
  return Multiplied(MatMul(a.matrix, b.matrix), a, b);
}

// By Gauss and Jordan, for a matrix with a dominant diagonal.
Reals Inverted(Reals a, int64_t n) {
  Reals inverse = Tabulated(n, n, [](int64_t i, int64_t j) { return i == j ? 1 : 0; });
  for (int64_t k = 0; k < n; ++k) {
    for (int64_t i = 0; i < n; ++i) {
      const long double factor = i == k ? 1 - 1 / a[k * n + k] : a[i * n + k] / a[k * n + k];
      for (long double* cells : {a.data(), inverse.data()}) {
        for (int64_t j = 0; j < n; ++j) cells[i * n + j] -= factor * cells[k * n + j];
      }
    }
  }
  return inverse;
}

class FormulaMaker {
 public:
  FormulaMaker(uint64_t seed, DType dtype) : random_(seed), dtype_(dtype) {}

  Worked Whole() {
    const int64_t rows = Wide();
    const int64_t cols = Wide();
    switch (Below(8)) {
      case 0:
        return Total(Part(rows, cols, 3));
      case 1: {
        const Worked x = Part(rows, rows, 3);
        return Moved(Diag(x.matrix), x, [&](int64_t i, int64_t) { return i * rows + i; });
      }
      case 2: {
        const Worked x = Part(rows, cols, 3);
        const Range down = Below(3) == 0 ? Range{0, rows} : Range{5, 6 + Below(9)};
        const Range across = Below(3) == 0 ? Range{0, cols} : Range{7, 8 + Below(9)};
        return Moved(Slice(x.matrix, down, across), x, [&](int64_t i, int64_t j) {
          return (down.begin + i) * cols + across.begin + j;
        });
      }
      case 3: {
        const Worked x = Part(rows, cols, 3);
        const HostMatrix picks = Picks(1 + Below(6), rows);
        return Moved(GatherRows(x.matrix, FromHost(picks)), x, [&](int64_t i, int64_t j) {
          return static_cast<int64_t>(picks.at(i, 0)) * cols + j;
        });
      }
      case 4: {
        const Worked row = Operand(1 + Below(2), rows);
        return Times(row, Part(rows, cols, 3));
      }
      case 5:
        return Part(rows, cols, 3);
      default: {
        const Worked x = Part(rows, cols, 3);
        return Times(x, Operand(cols, 1 + Below(2)));
      }
    }
  }

 private:
  int64_t Below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  // Often equal, so that squares come up.
  int64_t Wide() { return std::array{56, 56, 56, 70}[Below(4)]; }

  HostMatrix Picks(int64_t count, int64_t limit) {
    std::vector<double> picks(count);
    for (double& pick : picks) pick = static_cast<double>(Below(limit));
    return HostOf(count, 1, picks, Below(2) == 0 ? DType::kInt32 : DType::kInt64);
  }

  Worked Plain(int64_t rows, int64_t cols) {
    const HostMatrix cells = RandomHost(rows, cols, random_(), dtype_);
    return Exactly(FromHost(cells), [&](int64_t i, int64_t j) { return cells.at(i, j); });
  }

  Worked Sparse(int64_t rows, int64_t cols) {
    const Worked x = Plain(rows, cols);
    return Exactly(ToSparse(x.matrix * (x.matrix > 0.875)), [&](int64_t i, int64_t j) {
      return x.cells[i * cols + j] > 0.875 ? x.cells[i * cols + j] : 0;
    });
  }

  Worked Triangle(int64_t rows, int64_t cols) {
    const Worked x = Plain(rows, cols);
    const bool is_lower = Below(2) == 0;
    const int64_t diagonal = Below(7) - 3;
    return Exactly(
        is_lower ? LowerTriangle(x.matrix, diagonal) : UpperTriangle(x.matrix, diagonal),
        [&](int64_t i, int64_t j) {
          return (is_lower ? j - i <= diagonal : j - i >= diagonal) ? x.cells[i * cols + j] : 0;
        });
  }

  // A solver's errors go by the largest cell of the inverse, and not by each.
  Worked OfInverse(int64_t n) {
    std::vector<double> cells = CellsOf(RandomHost(n, n, random_()));
    for (int64_t i = 0; i < n; ++i) cells[i * n + i] += static_cast<double>(n);
    const HostMatrix a = HostOf(n, n, cells, dtype_);
    Reals inverse = Inverted(Tabulated(n, n, [&](int64_t i, int64_t j) { return a.at(i, j); }), n);
    const Reals magnitudes(n * n, std::ranges::max(inverse));
    return {Inverse(FromHost(a)), std::move(inverse), magnitudes, n};
  }

  Worked Operand(int64_t rows, int64_t cols) {
    switch (Below(rows == cols && rows > 1 ? 12 : 8)) {
      case 0:
        return Turned(Operand(cols, rows));
      case 1:
        return Sparse(rows, cols);
      case 2:
        return Triangle(rows, cols);
      case 3: {
        const HostMatrix picks = Picks(rows, cols);
        return Exactly(OneHot(FromHost(picks), cols, dtype_), [&](int64_t i, int64_t j) {
          return picks.at(i, 0) == static_cast<double>(j) ? 1 : 0;
        });
      }
      case 8:
        return Exactly(Eye(rows, dtype_), [](int64_t i, int64_t j) { return i == j ? 1 : 0; });
      case 9:
      case 10: {
        const Worked w = Below(2) == 0 ? Plain(rows, 1) : Plain(1, rows);
        return Exactly(Diag(w.matrix),
                       [&](int64_t i, int64_t j) { return i == j ? w.cells[i] : 0; });
      }
      case 11:
        return OfInverse(rows);
      default:
        return Plain(rows, cols);
    }
  }

  Worked Added(const Worked& a, const Worked& b) {
    const bool subtracts = Below(2) == 0;
    Worked sum = {subtracts ? a.matrix - b.matrix : a.matrix + b.matrix, a.cells, a.magnitudes,
                  a.roundings + b.roundings + 1};
    for (size_t i = 0; i < sum.cells.size(); ++i) {
      sum.cells[i] += subtracts ? -b.cells[i] : b.cells[i];
      sum.magnitudes[i] += b.magnitudes[i];
    }
    return sum;
  }

  Worked Multiple(Worked x) {
    const int64_t cols = x.matrix.cols();
    const int64_t kind = Below(5);
    const Worked by = Plain(kind == 0 ? x.matrix.rows() : 1, kind == 1 ? cols : 1);
    for (int64_t i = 0; i < std::ssize(x.cells); ++i) {
      const long double given = by.cells[kind == 0 ? i / cols : kind == 1 ? i % cols : 0];
      const long double factor = kind == 3 ? 1 / given : kind == 4 ? -1 : given;
      x.cells[i] *= factor;
      x.magnitudes[i] *= std::abs(factor);
    }
    x.matrix = kind == 4   ? -x.matrix
               : kind == 3 ? x.matrix / by.matrix
               : kind == 1 ? x.matrix * by.matrix
                           : by.matrix * x.matrix;
    ++x.roundings;
    return x;
  }

  Worked Total(const Worked& x) {
    const Axis axis = std::array{Axis::kAll, Axis::kEachRow, Axis::kEachCol}[Below(3)];
    const bool is_mean = Below(2) == 0;
    const auto weights = [&](int64_t count) {
      return Exactly(Fill(count, 1, 1, dtype_),
                     [&](int64_t, int64_t) { return is_mean ? 1.0L / count : 1; });
    };
    Worked total = x;
    if (axis != Axis::kEachCol) total = Times(total, weights(x.matrix.cols()));
    if (axis != Axis::kEachRow) total = Times(Turned(weights(x.matrix.rows())), total);
    total.matrix = is_mean ? Mean(x.matrix, axis) : Sum(x.matrix, axis);
    return total;
  }

  Worked Part(int64_t rows, int64_t cols, int depth) {
    if (depth == 0 || (depth < 3 && Below(5) == 0)) return Operand(rows, cols);
    const auto below = [&](int64_t r, int64_t c) { return Part(r, c, depth - 1); };
    const int64_t inner = Below(8) == 0 ? 2 : Wide();
    switch (Below(10)) {
      case 0:
        return Turned(below(cols, rows));
      case 1:
        return Multiple(below(rows, cols));
      case 2:
      case 3: {
        const Worked a = below(rows, cols);
        return Added(a, below(rows, cols));
      }
      case 4: {  // A common factor, at either end.
        const bool is_first = Below(2) == 0;
        const Worked common = is_first ? Operand(rows, inner) : Operand(inner, cols);
        const auto term = [&] {
          return is_first ? Times(common, below(inner, cols)) : Times(below(rows, inner), common);
        };
        const Worked a = term();
        return Added(a, Multiple(term()));
      }
      case 5: {  // One product, written twice.
        const Worked a = Operand(rows, inner);
        const Worked b = Operand(inner, cols);
        const Worked first = Times(Times(a, b), Operand(cols, cols));
        return Added(first, Times(a, b));
      }
      case 6: {
        const Worked inverse = OfInverse(rows);
        const Worked b = below(rows, cols);
        const Matrix a = MatrixOf(NodeOf(inverse.matrix)->inputs()[0]);
        return Multiplied(Solve(a, b.matrix), inverse, b);
      }
      default: {
        const Worked a = below(rows, inner);
        return Times(a, below(inner, cols));
      }
    }
  }

  std::mt19937_64 random_;
  const DType dtype_;
};

}  // namespace

Worked RandomFormula(uint64_t seed, DType dtype) { return FormulaMaker(seed, dtype).Whole(); }

}  // namespace weir
