#include "tests/support/reference.h"

#include "base/shape.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace weir::reference {
namespace {

constexpr Real kUnknown = std::numeric_limits<Real>::infinity();

Real Epsilon(DType dtype) { return dtype == DType::kFloat ? 0x1p-23L : 0x1p-52L; }

// Far from where either type overflows or underflows, so that neither has to be modelled.
Cell Bounded(Real value, Real error) {
  if (!(std::abs(value) + error < 1e12L)) return {0, kUnknown};
  return {value, error == 0 ? 0 : error + 1e-30L};
}

// The position of the extreme cell, if no other could be mistaken for it.
Cell Position(const std::vector<Cell>& cells, Real sign) {
  const auto best = std::ranges::max_element(cells, {}, [&](Cell c) { return sign * c.value; });
  for (const Cell& other : cells) {
    const Real slack = best->error + other.error;
    if (&other != &*best && slack > 0 && std::abs(best->value - other.value) <= slack) {
      return {0, kUnknown};
    }
  }
  return {static_cast<Real>(best - cells.begin()), 0};
}

Cell FoldCells(const std::vector<Cell>& cells, Fold fold, Real epsilon) {
  const Real count = cells.size();
  Real sum = 0;
  Real magnitude = 0;
  Real error = 0;
  Real worst = 0;
  for (const Cell& cell : cells) {
    sum += cell.value;
    magnitude += std::abs(cell.value);
    error += cell.error;
    worst = std::max(worst, cell.error);
  }
  error += count * 0x1p-52L * (magnitude + error) + epsilon * (std::abs(sum) + error);
  switch (fold) {
    case Fold::kSum:
      return Bounded(sum, error);
    case Fold::kMean:
      return Bounded(sum / count, error / count);
    case Fold::kMin:
      return Bounded(std::ranges::min(cells, {}, &Cell::value).value, worst);
    case Fold::kMax:
      return Bounded(std::ranges::max(cells, {}, &Cell::value).value, worst);
    case Fold::kArgMin:
      return Position(cells, -1);
    case Fold::kArgMax:
      return Position(cells, 1);
    case Fold::kVariance:
      break;
  }
  Real variance = 0;
  for (const Cell& cell : cells) variance += std::pow(cell.value - sum / count, 2) / count;
  worst += 1e-18L * magnitude;  // This evaluator's own rounding of the mean.
  return Bounded(variance, worst * (2 * std::sqrt(variance) + worst) * 2 +
                               variance * (2 * epsilon + count * 0x1p-46L));
}

}  // namespace

Table Generate(const Shape& shape, const std::function<Cell(int64_t, int64_t)>& cell) {
  Table table = {shape};
  table.data.reserve(shape.cells());
  for (int64_t i = 0; i < shape.cells(); ++i)
    table.data.push_back(cell(i / shape.cols, i % shape.cols));
  return table;
}

Table Exactly(const HostMatrix& matrix) {
  return Generate(matrix.shape(),
                  [&](int64_t row, int64_t col) { return Cell{matrix.at(row, col)}; });
}

Table Map(const Table& a, const Table& b, DType dtype, int ulps,
          const std::function<Real(Real, Real)>& f) {
  const Shape shape = {std::max(a.rows, b.rows), std::max(a.cols, b.cols), dtype};
  return Generate(shape, [&](int64_t row, int64_t col) {
    const Cell x = a.at(row, col);
    const Cell y = b.at(row, col);
    if (std::isinf(x.error + y.error)) return Cell{0, kUnknown};
    const Real value = f(x.value, y.value);
    Real error = 0;
    for (int corner = 0; corner < 4 && x.error + y.error > 0; ++corner) {
      const Real moved = f(x.value + (corner / 2 == 0 ? x.error : -x.error),
                           y.value + (corner % 2 == 0 ? y.error : -y.error));
      error = std::isnan(moved) ? kUnknown : std::max(error, std::abs(moved - value));
    }
    return Bounded(value, error + ulps * Epsilon(dtype) * (std::abs(value) + error));
  });
}

Table Reduce(const Table& x, Fold fold, Axis axis) {
  const bool is_position = fold == Fold::kArgMin || fold == Fold::kArgMax;
  const Shape shape = {axis == Axis::kEachRow ? x.rows : 1, axis == Axis::kEachCol ? x.cols : 1,
                       is_position ? DType::kInt64 : x.dtype};
  return Generate(shape, [&](int64_t row, int64_t col) {
    if (axis == Axis::kAll) return FoldCells(x.data, fold, Epsilon(x.dtype));
    std::vector<Cell> cells(axis == Axis::kEachRow ? x.cols : x.rows);
    for (int64_t i = 0; i < std::ssize(cells); ++i) {
      cells[i] = axis == Axis::kEachRow ? x.at(row, i) : x.at(i, col);
    }
    return FoldCells(cells, fold, Epsilon(x.dtype));
  });
}

Table Transposed(const Table& x) {
  return Generate({x.cols, x.rows, x.dtype}, [&](int64_t i, int64_t j) { return x.at(j, i); });
}

Table Product(const Table& a, const Table& b) {
  return Generate({a.rows, b.cols, a.dtype}, [&](int64_t row, int64_t col) {
    Cell sum;
    Real magnitude = 0;
    for (int64_t k = 0; k < a.cols; ++k) {
      const Cell x = a.at(row, k);
      const Cell y = b.at(k, col);
      sum.value += x.value * y.value;
      sum.error += x.error * (std::abs(y.value) + y.error) + y.error * std::abs(x.value);
      magnitude += std::abs(x.value * y.value);
    }
    return Bounded(sum.value, sum.error + a.cols * Epsilon(a.dtype) * (magnitude + sum.error));
  });
}

Table Solution(const Table& a, const Table& b) {
  const int64_t n = a.rows;
  Table lu = a;
  Table x = b;
  for (int64_t k = 0; k < n; ++k) {
    for (int64_t row = 0; row < n; ++row) {
      const Real factor = row == k ? 0 : lu.at(row, k).value / lu.at(k, k).value;
      for (int64_t j = 0; j < n; ++j) lu.data[row * n + j].value -= factor * lu.at(k, j).value;
      for (int64_t j = 0; j < x.cols; ++j)
        x.data[row * x.cols + j].value -= factor * x.at(k, j).value;
    }
  }
  Real largest = 0;
  Real error = 64 * n * Epsilon(a.dtype);
  for (const Table* table : {&a, &b}) {
    for (const Cell& cell : table->data) error += cell.error;
  }
  for (int64_t i = 0; i < x.cells(); ++i) {
    x.data[i].value /= lu.at(i / x.cols, i / x.cols).value;
    largest = std::max(largest, std::abs(x.data[i].value));
  }
  for (Cell& cell : x.data) cell = Bounded(cell.value, error * (1 + largest));
  return x;
}

testing::AssertionResult Agrees(const HostMatrix& actual, const Table& expected, int64_t& tight) {
  if (AsDense(actual.shape()) != AsDense(expected))
    return testing::AssertionFailure() << "wrong shape: " << actual;
  for (int64_t i = 0; i < expected.cells(); ++i) {
    const Cell& cell = expected.data[i];
    const double got = actual.at(i / expected.cols, i % expected.cols);
    if (std::isinf(cell.error)) continue;
    if (!(std::abs(got - cell.value) <= cell.error)) {
      return testing::AssertionFailure()
             << "cell " << i << " is " << got << ", not " << cell.value << " within " << cell.error;
    }
    tight += cell.error <= 1e-3L * (1 + std::abs(cell.value)) ? 1 : 0;
  }
  return testing::AssertionSuccess();
}

}  // namespace weir::reference
