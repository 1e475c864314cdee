// Choosing the powers of two that a square matrix's rows and columns are divided by. Only exponents
// are added, so nothing overflows or vanishes on the way.
//
// Many scalings bring every cell below 2, and where the matrix has zeros most of them lead to bad
// pivots. So there is a candidate for each kind of bad scaling, and the one that leaves the nonzero
// cells closest to 1 wins.

#ifndef WEIR_KERNELS_SOLVERS_EQUILIBRATION_H_
#define WEIR_KERNELS_SOLVERS_EQUILIBRATION_H_

#include <cstdint>

#include "kernels/solvers/numbers.h"
#include "kernels/solvers/team.h"

namespace weir {

// The calls come in the order given here. Those with an index are made for all, in any order.
template <typename T>
class Equilibration {
 public:
  WEIR_INLINE static int64_t IntegerCount(int64_t n) { return (3 * kCandidates + 1) * n + 1; }

  // The matrix comes twice, in the layouts that suit reading its rows and its columns.
  WEIR_INLINE Equilibration(int n, Strided<const T> by_rows, Strided<const T> by_cols,
                            int* integers)
      : n_(n), by_rows_(by_rows), by_cols_(by_cols), integers_(integers) {}

  // Returns whether the row is finite.
  WEIR_INLINE bool MeasureRow(int i, Team team) const {
    const T diagonal = by_rows_.row(i)[i];
    const T peak = Peak(by_rows_.row(i), n_, team);
    if (team.leads()) {
      Rows(kRowsFirst)[i] = OrZero(Exponent(peak));
      Rows(kByDiagonal)[i] = OrZero(Exponent(diagonal != 0 ? diagonal : peak)) >> 1;
    }
    return isfinite(peak);
  }

  WEIR_INLINE void MeasureCol(int j, Team team) const {
    const T peak = Peak(by_cols_.col(j), n_, team);
    if (team.leads()) Cols(kColsFirst)[j] = OrZero(Exponent(peak));
  }

  // If all the peaks are alike, one factor will do and the matrix is not read again.
  WEIR_INLINE void TestBalance(Team team) const {
    const int first = Rows(kRowsFirst)[0];
    int farthest = 0;
    const auto compare = [&](int, int peak) { farthest = Larger(farthest, abs(peak - first)); };
    team.Read(Rows(kRowsFirst), n_, compare);
    team.Read(Cols(kColsFirst), n_, compare);
    farthest = team.Max(farthest);
    if (team.leads()) IsBalanced() = farthest <= kNearBits ? 1 : 0;
  }

  WEIR_INLINE void RemeasureRow(int i, Team team) const {
    if (is_balanced()) return;
    const Exponents row = Measure(by_rows_.row(i), Cols(kColsFirst), team);
    if (!team.leads()) return;
    Rows(kColsFirst)[i] = OrZero(row.most);
    Shortfalls(kColsFirst)[i] = row.ShortOf(OrZero(row.most));
    Nonzeros()[i] = row.count;
  }

  WEIR_INLINE void RemeasureCol(int j, Team team) const {
    if (is_balanced()) return;
    for (int candidate = kByDiagonal; candidate <= kRowsFirst; ++candidate) {
      const Exponents col = Measure(by_cols_.col(j), Rows(candidate), team);
      if (!team.leads()) continue;
      Cols(candidate)[j] = OrZero(col.most);
      Shortfalls(candidate)[j] = col.ShortOf(OrZero(col.most));
    }
  }

  WEIR_INLINE void Choose(Team team) const {
    const bool is_even = is_balanced();
    const int best = is_even ? kRowsFirst : Best(team);
    for (int i = team.lane; i < n_; i += team.size) {
      rows()[i] = Rows(best)[is_even ? 0 : i];
      cols()[i] = is_even ? 0 : Cols(best)[i];
    }
  }

  WEIR_INLINE bool is_balanced() const { return IsBalanced() != 0; }

  // The exponents that were chosen. They take the first candidate's place.
  WEIR_INLINE int* rows() const { return Rows(0); }
  WEIR_INLINE int* cols() const { return Cols(0); }

 private:
  // These undo a scaling of both sides alike, of the rows, of the columns, and of both sides apart.
  // Without zeros, any but the first undoes them all.
  enum Candidate : uint8_t { kByDiagonal, kRowsFirst, kColsFirst, kGrown };
  static constexpr int64_t kCandidates = 4;

  static constexpr int kNearBits = 3;  // Exponents this close count as alike.

  // While the last candidate grows.
  static constexpr int kUnscaled = INT32_MAX;
  static constexpr int kUnlinked = -1;
  static constexpr int kLinked = -2;

  WEIR_INLINE int* Rows(int candidate) const { return integers_ + int64_t{3} * candidate * n_; }
  WEIR_INLINE int* Cols(int candidate) const { return Rows(candidate) + n_; }
  // Adds up to the bits by which the scaled cells fall short of 1.
  WEIR_INLINE int* Shortfalls(int candidate) const { return Cols(candidate) + n_; }
  WEIR_INLINE int* Nonzeros() const { return Rows(kCandidates); }
  WEIR_INLINE int& IsBalanced() const { return Nonzeros()[n_]; }

  // The line's cells, once the lines that cross them are scaled. It leaves out those whose crossing
  // line is still kUnscaled, and marks them in `waiting`.
  WEIR_INLINE Exponents Measure(Line<const T> line, const int* crossing, Team team,
                                int* waiting = nullptr) const {
    Exponents found;
#ifndef __CUDA_ARCH__
    if (waiting == nullptr && line.step == 1 &&
        CpuLines<T>::Measure(line.cells, crossing, n_, found))
      return found;
    found = {};
#endif
    team.Read(line, n_, [&](int i, T cell) {
      if (cell == 0) return;
      if (waiting != nullptr && crossing[i] == kUnscaled) {
        waiting[i] = kLinked;
        return;
      }
      const int exponent = Exponent(cell) - crossing[i];
      found = {Larger(found.most, exponent), found.sum + exponent, found.count + 1};
    });
    return {team.Max(found.most), team.Sum(found.sum), team.Sum(found.count)};
  }

  WEIR_INLINE int64_t Total(const int* terms, Team team) const {
    int64_t sum = 0;
    team.Read(terms, n_, [&](int, int term) { sum += term; });
    return team.Sum(sum);
  }

  // A later candidate must gain a bit for each cell. Less than that is chance.
  WEIR_INLINE int Best(Team team) const {
    const int64_t nonzeros = Total(Nonzeros(), team);
    int best = 0;
    int64_t least = INT64_MAX;
    for (int candidate = 0; candidate < kCandidates; ++candidate) {
      // The last one is slow, since one team makes all of it.
      if (candidate == kGrown && (WillDo(best, least, nonzeros, team) || !Grow(team))) break;
      const int64_t shortfall = Total(Shortfalls(candidate), team);
      if (shortfall + nonzeros >= least) continue;
      least = shortfall;
      best = candidate;
    }
    return best;
  }

  // Whether there are no zeros, or the other cells are near 1, or those of the diagonal are.
  WEIR_INLINE bool WillDo(int candidate, int64_t shortfall, int64_t nonzeros, Team team) const {
    if (nonzeros == int64_t{n_} * n_ || shortfall <= kNearBits * nonzeros) return true;
    int farthest = 0;
    team.Read(by_rows_.diagonal(), n_, [&](int k, T cell) {
      farthest = Larger(farthest, Rows(candidate)[k] + Cols(candidate)[k] - Exponent(cell));
    });
    return team.Max(farthest) <= kNearBits;
  }

  // Scales row k and column k together, for one k after another, following the nonzero cells that
  // link them. Gives up if the exponents drift out of range.
  WEIR_INLINE bool Grow(Team team) const {
    int* const states = Shortfalls(kGrown);  // Each is negative until its turn has come.
    for (int i = team.lane; i < n_; i += team.size) {
      Rows(kGrown)[i] = Cols(kGrown)[i] = kUnscaled;
      states[i] = kUnlinked;
    }
    for (int turn = 0; turn < n_; ++turn) {
      team.Meet();
      int claim = 0;  // Greatest for the first that is linked, or else for the first that waits.
      team.Read(states, n_, [&](int i, int state) {
        if (state < 0) claim = Larger(claim, (state == kLinked ? 2 : 1) * n_ - 1 - i);
      });
      if (!Fit(n_ - 1 - team.Max(claim) % n_, turn % 2, team)) return false;
    }
    team.Meet();
    return true;
  }

  // Fits row and column k to those that are scaled, and shares between the two what their cell of
  // the diagonal has to spare. `odd_bit` says whether the row gets a bit that is left over.
  WEIR_INLINE bool Fit(int k, int odd_bit, Team team) const {
    const Exponents row = Measure(by_rows_.row(k), Cols(kGrown), team, Shortfalls(kGrown));
    const Exponents col = Measure(by_cols_.col(k), Rows(kGrown), team, Shortfalls(kGrown));
    const int diagonal = Exponent(by_rows_.row(k)[k]);
    int of_row = row.count > 0 ? row.most : Rows(kByDiagonal)[k];
    int of_col = col.count > 0 ? col.most : Rows(kByDiagonal)[k];
    const int spare = IsExponent(diagonal) ? diagonal - of_row - of_col : 0;
    if (row.count == 0) {
      of_row += spare;
    } else if (col.count == 0) {
      of_col += spare;
    } else if (spare > 0) {
      of_row += (spare + odd_bit) / 2;
      of_col = diagonal - of_row;
    }
    team.Meet();
    if (team.leads()) {
      Rows(kGrown)[k] = of_row;
      Cols(kGrown)[k] = of_col;
      Shortfalls(kGrown)[k] = row.ShortOf(of_row) + col.ShortOf(of_col) +
                              (IsExponent(diagonal) ? of_row + of_col - diagonal : 0);
    }
    return Larger(abs(of_row), abs(of_col)) <= kMostExponent<T>;
  }

  int n_;
  Strided<const T> by_rows_, by_cols_;
  int* integers_;
};

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_EQUILIBRATION_H_
