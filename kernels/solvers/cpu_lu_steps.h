// The steps of lu_steps.h on a CPU, which needs whole lines at a time to fill its vectors.

#ifndef WEIR_KERNELS_SOLVERS_CPU_LU_STEPS_H_
#define WEIR_KERNELS_SOLVERS_CPU_LU_STEPS_H_

#include <cstdint>

#include "kernels/solvers/lu_steps.h"

namespace weir {

// For one solve, whose `lu` is column-major and whose `work` is row-major. It makes the same tests
// as LuSystem::Take(), and falls back on that for exponents near the ends of the range.
template <typename T>
class CpuLuSteps {
 public:
  static int64_t ScratchCells(int64_t n) { return 2 * n; }

  CpuLuSteps(const LuSystem<T>& system, T* scratch)
      : system_(system), row_factors_(scratch), col_factors_(scratch + system.n) {}

  // For every index below `count`.
  void Take(LuStep step, int count);
  // Once the scales are chosen, if that step is not taken here.
  void MakeFactors();

  // Finds each row's source, from a library's pivots.
  static void TraceRows(const int* pivots, int n, int* order);

 private:
  void TakeSome(LuStep step, int begin, int end) const;
  void CheckPivot(int k) const;
  bool LoadSides(int first, int count) const;
  bool StoreSides(int first, int count) const;

  const LuSystem<T>& system_;
  // The scales as numbers, if the product of any two is a normal one.
  bool has_factors_ = false;
  T* const row_factors_;
  T* const col_factors_;
};

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_CPU_LU_STEPS_H_
