#include "kernels/solvers/cpu_lu_steps.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "async/parallel.h"
#include "kernels/solvers/cpu_lines.h"

namespace weir {
namespace {

// Less than this is done before another thread has woken.
constexpr int64_t kCellsOfThread = 1 << 17;
// Fewer right-hand sides do not fill a vector, and more leave the cache between two passes.
constexpr int kFewestSidesAtOnce = 4;
constexpr int kMostSidesAtOnce = 256;

// Sets each factor to 2 to the power of `sign` times its exponent. False if the product of two such
// might not be a normal number.
template <typename T>
bool ToFactors(const int* exponents, int sign, int count, T* factors) {
  for (int i = 0; i < count; ++i) {
    if (std::abs(exponents[i]) >= kMostExponent<T> / 2) return false;
    factors[i] = Scaled(T{1}, sign * exponents[i]);
  }
  return true;
}

}  // namespace

template <typename T>
void CpuLuSteps<T>::Take(LuStep step, int count) {
  const bool is_for_sides = step == LuStep::kLoadSide || step == LuStep::kStoreSide;
  const int64_t grain =
      kCellsOfThread / (step == LuStep::kJudgeTrials ? LuSystem<T>::kTrials : system_.n) + 1;
  ParallelFor(count, is_for_sides ? std::max<int64_t>(grain, kMostSidesAtOnce) : grain,
              [&](int64_t begin, int64_t end) {
                TakeSome(step, static_cast<int>(begin), static_cast<int>(end));
              });
  if (step == LuStep::kChooseScales) MakeFactors();
}

template <typename T>
void CpuLuSteps<T>::TakeSome(LuStep step, int begin, int end) const {
  const LuSystem<T> system = system_;  // So that its fields can stay in registers.
  const int n = system.n;
  const auto each = [&](auto take) {
    for (int i = begin; i < end; ++i) take(i);
  };
  switch (step) {
    case LuStep::kRemeasureRow:
    case LuStep::kRemeasureCol:
      if (system.scales().is_balanced()) return;
      break;
    case LuStep::kScaleLine:
      if (!has_factors_) break;
      return each([&](int j) {
        T* const col = system.lu.col(j).cells;
        CpuLines<T>::Scale(col, col_factors_[j], row_factors_, n, col);
        system.StartProbe(j);
      });
    case LuStep::kCheckPivot:
      return each([&](int k) { CheckPivot(k); });
    case LuStep::kLoadTrials:
      if (!has_factors_) break;
      return each([&](int row) {
        const int i = system.order[row];
        const auto [sum, squares] = CpuLines<T>::Multiply(system.RowOfA(i), row_factors_[i],
                                                          col_factors_, system.probe.cells, n);
        system.SetTrials(row, sum, squares, Team());
      });
    case LuStep::kLoadSide:
    case LuStep::kStoreSide:
      while (has_factors_ && end - begin >= kFewestSidesAtOnce) {
        const int count = std::min(end - begin, kMostSidesAtOnce);
        if (!(step == LuStep::kLoadSide ? LoadSides(begin, count) : StoreSides(begin, count)))
          break;
        begin += count;
      }
      break;
    default:
      break;
  }
  each([&](int i) { system.Take(step, i, Team()); });
}

template <typename T>
void CpuLuSteps<T>::MakeFactors() {
  has_factors_ = ToFactors(system_.scales().rows(), -1, system_.n, row_factors_) &&
                 ToFactors(system_.scales().cols(), -1, system_.n, col_factors_);
}

// No cell of L is above 1, so U's column bounds the pivot's terms, and L's row, whose cells lie far
// apart, is seldom read. The factor of 2 allows for rounding.
template <typename T>
void CpuLuSteps<T>::CheckPivot(int k) const {
  const T* const col = system_.lu.col(k).cells;
  if (!LuSystem<T>::IsSoundPivot(col[k], 2 * static_cast<T>(k) * CpuLines<T>::Peak(col, k)))
    system_.Take(LuStep::kCheckPivot, k, Team());
}

template <typename T>
bool CpuLuSteps<T>::LoadSides(int first, int count) const {
  const auto row_of_b = [&](int64_t i) { return system_.b + i * system_.sides + first; };
  std::array<int, kMostSidesAtOnce> most;
  std::array<int, kMostSidesAtOnce> negated_least;
  std::fill_n(most.begin(), count, kNoExponent);
  std::fill_n(negated_least.begin(), count, kNoExponent);
  const int* const rows = system_.scales().rows();
  for (int i = 0; i < system_.n; ++i) {
    if (!CpuLines<T>::Widen(row_of_b(i), rows[i], count, most.data(), negated_least.data()))
      return false;
  }
  int* const shifts = system_.Shifts() + first;
  for (int side = 0; side < count; ++side)
    shifts[side] = system_.ShiftFor(most[side], negated_least[side]);
  std::array<T, kMostSidesAtOnce> factors;
  if (!ToFactors(shifts, -1, count, factors.data())) return false;
  for (int row = 0; row < system_.n; ++row) {
    const int i = system_.order[row];
    CpuLines<T>::Scale(row_of_b(i), row_factors_[i], factors.data(), count,
                       &system_.work.row(row)[LuSystem<T>::kTrials + first]);
  }
  return true;
}

template <typename T>
bool CpuLuSteps<T>::StoreSides(int first, int count) const {
  std::array<T, kMostSidesAtOnce> factors;
  if (!ToFactors(system_.Shifts() + first, 1, count, factors.data())) return false;
  for (int64_t i = 0; i < system_.n; ++i) {
    const T* const answers = &system_.work.row(i)[LuSystem<T>::kTrials + first];
    if (!std::isfinite(CpuLines<T>::Peak(answers, count))) return false;
    CpuLines<T>::Scale(answers, col_factors_[i], factors.data(), count,
                       system_.x + i * system_.sides + first);
  }
  return true;
}

// The pivots count from 1, and may be out of range if there was a NaN.
template <typename T>
void CpuLuSteps<T>::TraceRows(const int* pivots, int n, int* order) {
  std::iota(order, order + n, 0);
  for (int k = 0; k < n; ++k) {
    if (pivots[k] > 0 && pivots[k] <= n) std::swap(order[k], order[pivots[k] - 1]);
  }
}

template class CpuLuSteps<float>;
template class CpuLuSteps<double>;

}  // namespace weir
