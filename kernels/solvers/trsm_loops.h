// Loop bodies around the library's triangular solve. It is left to work on the cells as they are,
// since scaling them would take longer than solving. A side that may have overflowed or vanished on
// the way is then solved again, slowly.

#ifndef WEIR_KERNELS_SOLVERS_TRSM_LOOPS_H_
#define WEIR_KERNELS_SOLVERS_TRSM_LOOPS_H_

#include <cstdint>

#include "kernels/solvers/numbers.h"
#include "kernels/solvers/team.h"

namespace weir {

// Exponents of the cells that are used, plus kOffset. Both start as 0.
struct TriangleRange {
  static constexpr int kOffset = 2048;

  int64_t most;
  int64_t negated_least_diagonal;
};

template <typename T>
struct UsedTriangle {
  Strided<const T> cells;
  int n;
  bool is_upper, has_unit_diagonal;
  TriangleRange* range;
  int64_t* non_finite;
  int64_t* from_end;  // Raised to n - k for each zero k of the diagonal.
  int team_size;

  WEIR_INLINE T Diagonal(int i) const { return has_unit_diagonal ? 1 : cells.row(i)[i]; }
  // Of the cells of row i that lie beside the diagonal.
  WEIR_INLINE int First(int i) const { return is_upper ? i + 1 : 0; }
  WEIR_INLINE int Count(int i) const { return is_upper ? n - 1 - i : i; }
  WEIR_INLINE Line<const T> Beside(int i) const { return cells.row(i).from(First(i)); }
};

// Over n x team_size.
template <typename T>
struct CheckTriangle : UsedTriangle<T> {
  WEIR_INLINE void operator()(int64_t row, int64_t lane) const {
    const Team team = {static_cast<int>(lane), this->team_size};
    const int i = static_cast<int>(row);
    const T diagonal = this->Diagonal(i);
    const T peak = Peak(this->Beside(i), this->Count(i), team);
    if (!team.leads()) return;
    if (!isfinite(peak) || !isfinite(diagonal)) RaiseTo(this->non_finite, 1);
    if (diagonal == 0) RaiseTo(this->from_end, this->n - row);
    RaiseTo(&this->range->most,
            TriangleRange::kOffset + Larger(Exponent(peak), Exponent(diagonal)));
    RaiseTo(&this->range->negated_least_diagonal, TriangleRange::kOffset - Exponent(diagonal));
  }
};

// Over sides x team_size, once x is the library's answer. Both b and x are row-major.
template <typename T>
struct RescueSides : UsedTriangle<T> {
  const T* b;
  T* x;
  int64_t sides;

  WEIR_INLINE void operator()(int64_t side, int64_t lane) const {
    const Team team = {static_cast<int>(lane), this->team_size};
    const Line<const T> given = {b + side, sides};
    const Line<T> answer = {x + side, sides};
    if (*this->non_finite != 0 || *this->from_end != 0) return;
    const T peak = Peak(answer, this->n, team);
    if (peak == 0 ? Peak(given, this->n, team) == 0 : IsInRange(peak)) return;
    for (int step = 0; step < this->n; ++step) {
      const int i = this->is_upper ? this->n - 1 - step : step;
      team.Meet();
      const T cell = SolveRow(i, given[i], answer.from(this->First(i)), team);
      if (team.leads()) answer[i] = cell;
    }
  }

 private:
  // What vanishes is below the least normal number. It may then be multiplied by a cell and divided
  // by one of the diagonal, and must stay below the answer's least cell that matters. A library may
  // also invert parts of the triangle.
  WEIR_INLINE bool IsInRange(T peak) const {
    const int64_t most = this->range->most - TriangleRange::kOffset;
    const int64_t least = TriangleRange::kOffset - this->range->negated_least_diagonal;
    const int64_t spread = most - least;
    const int64_t lost = 1 - kMostExponent<T> + Larger<int64_t>(most, 0) - least;
    return isfinite(peak) && lost <= Exponent(peak) - spread &&
           most + spread <= kMostExponent<T> + Exponent(kEpsilon<T>);
  }

  // Adds the terms up relative to the largest of them.
  WEIR_INLINE T SolveRow(int i, double given, Line<T> known, Team team) const {
    int top = Exponent(given);
    team.Read(this->Beside(i), this->Count(i),
              [&](int j, T cell) { top = Larger(top, Exponent(cell) + Exponent(known[j])); });
    top = OrZero(team.Max(top));
    double sum = 0;
    team.Read(this->Beside(i), this->Count(i), [&](int j, double cell) {
      if (cell == 0) return;
      sum += Scaled(cell, -Exponent(cell)) * Scaled(double{known[j]}, Exponent(cell) - top);
    });
    const double diagonal = this->Diagonal(i);
    const double rest = Scaled(given, -top) - team.Sum(sum);
    return static_cast<T>(
        Scaled(rest / Scaled(diagonal, -Exponent(diagonal)), top - Exponent(diagonal)));
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_TRSM_LOOPS_H_
