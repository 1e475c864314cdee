// All of Solve but the LU factorisation and its substitutions: scaling the system, and finding out
// whether it is singular. The libraries' solver and the one-block kernel both take these steps.
//
// A singular matrix seldom gives a pivot of 0, and often none that looks small. So the factors are
// tried out. The probe z solves U z = noise, and points where a is closest to singular. Then:
//   - Solving for a z, which is computed in twice the precision, must give z back to one digit. If
//     a is singular it cannot, because a z holds no trace of z.
//   - Solving for what a few rounding errors in a's cells would add to a z must give less than z.
//     That finds a matrix which was singular until its cells were rounded.
// Both measure errors against the cells that cause them, so bad scaling alone fails neither.

#ifndef WEIR_KERNELS_SOLVERS_LU_STEPS_H_
#define WEIR_KERNELS_SOLVERS_LU_STEPS_H_

#include <cstdint>

#include "kernels/solvers/equilibration.h"
#include "kernels/solvers/numbers.h"
#include "kernels/solvers/team.h"

namespace weir {

// In order. Each is taken for every row or column, for every right-hand side, or once.
enum class LuStep : uint8_t {
  kMeasureRow,
  kMeasureCol,
  kTestBalance,  // Once.
  kRemeasureRow,
  kRemeasureCol,
  kChooseScales,  // Once.
  kScaleLine,
  // Here `lu` is factored, and `probe` is solved for with U.
  kCheckPivot,
  kMeasureProbe,  // Once.
  kLoadTrials,
  kLoadSide,
  // Here `work` is solved for with L and U.
  kJudgeTrials,
  kStoreSide,
};

struct ProbeSize {
  int growth;  // The peak's exponent before the probe was centred.
  double peak;
};

// The finding is n + 1 - k if k is the first pivot that is lost, or else this if a trial fails.
inline constexpr int64_t kFailedTrial = 1;

template <typename T>
struct LuSystem {
  // Right-hand sides for a z and then for its errors, which are drawn several times.
  static constexpr int kTrials = 7;

  WEIR_INLINE static int64_t IntegerCount(int64_t n, int64_t sides) {
    return Equilibration<T>::IntegerCount(n) + sides;
  }

  int n, sides;
  const T* a;  // These three are row-major.
  const T* b;
  T* x;
  Strided<T> lu;     // If it is column-major, it starts as a copy of a.
  Line<T> probe;     // n cells.
  Strided<T> work;   // n x (kTrials + sides).
  const int* order;  // The row of a for each row of `work`.
  int* integers;
  ProbeSize* probe_size;
  int64_t* non_finite;  // Words of the verdict, which start as 0.
  int64_t* finding;

  WEIR_INLINE void Take(LuStep step, int index, Team team) const {
    switch (step) {
      case LuStep::kMeasureRow:
        if (!scales().MeasureRow(index, team)) RaiseTo(non_finite, 1);
        return;
      case LuStep::kMeasureCol:
        return scales().MeasureCol(index, team);
      case LuStep::kTestBalance:
        return scales().TestBalance(team);
      case LuStep::kRemeasureRow:
        return scales().RemeasureRow(index, team);
      case LuStep::kRemeasureCol:
        return scales().RemeasureCol(index, team);
      case LuStep::kChooseScales:
        return scales().Choose(team);
      case LuStep::kScaleLine:
        return ScaleLine(index, team);
      case LuStep::kCheckPivot:
        return CheckPivot(index, team);
      case LuStep::kMeasureProbe:
        return MeasureProbe(team);
      case LuStep::kLoadTrials:
        return LoadTrials(index, team);
      case LuStep::kLoadSide:
        return LoadSide(index, team);
      case LuStep::kJudgeTrials:
        return JudgeTrials(index, team);
      case LuStep::kStoreSide:
        return StoreSide(index, team);
    }
  }

  // ---- Parts of those steps, for whoever takes them in another way.

  WEIR_INLINE const T* RowOfA(int i) const { return a + int64_t{i} * n; }
  WEIR_INLINE Equilibration<T> scales() const {
    const Strided<const T> given = {a, n, 1};
    return {n, given, IsColMajor() ? Strided<const T>{lu.cells, 1, n} : given, integers};
  }
  // What each side is divided by besides, as a power of two.
  WEIR_INLINE int* Shifts() const { return integers + Equilibration<T>::IntegerCount(n); }

  WEIR_INLINE void StartProbe(int i) const { probe[i] = Noise(i, 0); }

  // `terms` is the sum of the magnitudes that were subtracted to make it.
  WEIR_INLINE static bool IsSoundPivot(T pivot, T terms) {
    return fabs(pivot) > kPivotErrors * kEpsilon<T> * terms;
  }

  // From a's row times the probe, and the squares of that sum's terms.
  WEIR_INLINE void SetTrials(int row, double product, double squares, Team team) const {
    const int i = order[row];
    const double error = kCellErrors * kEpsilon<T> * sqrt(squares);
    for (int trial = team.lane; trial < kTrials; trial += team.size) {
      work.row(row)[trial] = static_cast<T>(trial == 0 ? product : error * Noise(i, trial));
    }
  }

  // Centres a side's exponents in the range, but leaves room above them for the answer to grow.
  WEIR_INLINE int ShiftFor(int most, int negated_least) const {
    const int room = Larger(probe_size->growth, 0) + 2 * Exponent(n) + 4;
    return Larger((OrZero(most) - OrZero(negated_least)) / 2,
                  OrZero(most) + room - kMostExponent<T>);
  }

 private:
  static constexpr double kPivotErrors = 4;     // The rounding errors that a pivot must exceed.
  static constexpr double kCellErrors = 8;      // The rounding errors that a's cells may have.
  static constexpr double kLargestError = 0.1;  // Of the probe, relative to its peak.

  WEIR_INLINE bool IsColMajor() const { return lu.row_step == 1; }

  // Fills in a row of `lu` or a column, whichever is contiguous, and a cell of the probe.
  WEIR_INLINE void ScaleLine(int line, Team team) const {
    T* const to = IsColMajor() ? lu.col(line).cells : lu.row(line).cells;
    const int own = (IsColMajor() ? scales().cols() : scales().rows())[line];
    const int* const crossing = IsColMajor() ? scales().rows() : scales().cols();
    if (team.leads()) StartProbe(line);
    team.Read(IsColMajor() ? to : RowOfA(line), n,
              [&](int i, T cell) { to[i] = Scaled(cell, -own - crossing[i]); });
  }

  // The terms that were subtracted to make a pivot.
  struct PivotTerms {
    Line<T> row, col;

    WEIR_INLINE T operator[](int64_t j) const { return row[j] * col[j]; }
  };

  WEIR_INLINE void CheckPivot(int k, Team team) const {
    const T pivot = lu.row(k)[k];
    T terms = 0;
    team.Read(PivotTerms{lu.row(k), lu.col(k)}, k, [&](int, T term) { terms += fabs(term); });
    const bool is_sound = IsSoundPivot(pivot, team.Sum(terms));
    if (team.leads() && !is_sound) RaiseTo(finding, n + 1 - k);
  }

  // Centres the probe's cells in the range, and shortens them so that products can be exact.
  WEIR_INLINE void MeasureProbe(Team team) const {
    const double peak = Peak(probe, n, team);
    const int growth = OrZero(Exponent(peak));
    team.Read(probe, n, [&](int i, T cell) {
      probe[i] = static_cast<T>(UpperHalf(Scaled(cell, -growth / 2)));
    });
    if (!team.leads()) return;
    probe_size->growth = growth;
    probe_size->peak = Scaled(peak, -growth / 2);
  }

  WEIR_INLINE void LoadTrials(int row, Team team) const {
    const int i = order[row];
    const int own = scales().rows()[i];
    const int* const crossing = scales().cols();
    LongSum product;
    double squares = 0;
    team.Read(RowOfA(i), n, [&](int j, T unscaled) {
      const double cell = Scaled(double{unscaled}, -own - crossing[j]);
      const double term = UpperHalf(cell) * probe[j];
      squares += term * term;
      if constexpr (sizeof(T) == 4) {
        product.rounded += term;
      } else {
        product.Add(term);
        product.rest += (cell - UpperHalf(cell)) * probe[j];
      }
    });
    for (int distance = team.size / 2; distance > 0; distance /= 2) {
      product.rest += Team::Partner(product.rest, distance);
      product.Add(Team::Partner(product.rounded, distance));
    }
    SetTrials(row, product.rounded + product.rest, team.Sum(squares), team);
  }

  WEIR_INLINE void LoadSide(int side, Team team) const {
    const Line<const T> given = {b + side, sides};
    const int* const rows = scales().rows();
    int most = kNoExponent;
    int negated_least = kNoExponent;
    team.Read(given, n, [&](int i, T cell) {
      if (!isfinite(cell)) RaiseTo(non_finite, 1);
      if (cell == 0) return;
      most = Larger(most, Exponent(cell) - rows[i]);
      negated_least = Larger(negated_least, rows[i] - Exponent(cell));
    });
    most = team.Max(most);
    const int shift = ShiftFor(most, team.Max(negated_least));
    if (team.leads()) Shifts()[side] = shift;
    for (int row = team.lane; row < n; row += team.size) {
      const int i = order[row];
      work.row(row)[kTrials + side] = Scaled(given[i], -rows[i] - shift);
    }
  }

  WEIR_INLINE void JudgeTrials(int row, Team team) const {
    if (!team.leads()) return;
    const Line<T> answers = work.row(row);
    const double unit = 1 / probe_size->peak;
    double squares = 0;
    for (int trial = 1; trial < kTrials; ++trial) {
      squares += (answers[trial] * unit) * (answers[trial] * unit);
    }
    const bool is_sound =
        fabs(answers[0] - probe[row]) * unit < kLargestError && squares < kTrials - 1;
    if (!is_sound) RaiseTo(finding, kFailedTrial);
  }

  WEIR_INLINE void StoreSide(int side, Team team) const {
    const int shift = Shifts()[side];
    const int* const cols = scales().cols();
    team.Read(work.col(kTrials + side), n, [&](int i, T cell) {
      if (!isfinite(cell)) RaiseTo(finding, kFailedTrial);
      x[int64_t{i} * sides + side] = Scaled(cell, shift - cols[i]);
    });
  }
};

// Over the step's count x `team_size`.
template <typename T>
struct TakeLuStep {
  LuSystem<T> system;
  LuStep step;
  int team_size;

  WEIR_INLINE void operator()(int64_t index, int64_t lane) const {
    system.Take(step, static_cast<int>(index), {static_cast<int>(lane), team_size});
  }
};

// Over 1 x n. Finds each row's source, by undoing a library's exchanges. Its pivots count from 1,
// and may be out of range if there was a NaN.
struct TraceRows {
  const int* pivots;
  int n;
  int* order;

  WEIR_INLINE void operator()(int64_t, int64_t row) const {
    int place = static_cast<int>(row);
    Team().Read(Line<const int>{pivots + row, -1}, place + 1, [&](int back, int pivot) {
      const int k = static_cast<int>(row) - back;
      if (pivot > 0 && pivot <= n) place = place == k ? pivot - 1 : place == pivot - 1 ? k : place;
    });
    order[row] = place;
  }
};

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_LU_STEPS_H_
