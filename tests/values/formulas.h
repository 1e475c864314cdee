// Random graphs in which nearly every node adds in some order.

#ifndef WEIR_TESTS_VALUES_FORMULAS_H_
#define WEIR_TESTS_VALUES_FORMULAS_H_

#include <cstdint>
#include <random>
#include <vector>
#include "weir/weir.h"

namespace weir {

// Grows a pool of matrices over a rows x cols space, with a third, narrow side. Cells stay finite.
class Formulas {
 public:
  explicit Formulas(uint64_t seed);

  // Adds one or more matrices, built from earlier ones. With a `runtime`, some are held by it.
  void Grow(Runtime* runtime = nullptr);
  const std::vector<Matrix>& pool() const { return pool_; }
  // Of a rows x cols matrix.
  size_t bytes() const { return rows_ * cols_ * SizeOf(dtype_); }

  // Copies share their matrices so far. This makes one go its own way.
  void Reseed(uint64_t seed) { random_.seed(seed); }
  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }

 private:
  Matrix Input(int64_t rows, int64_t cols);
  // One from the pool, or else a new one.
  Matrix Shaped(int64_t rows, int64_t cols);
  int64_t AnySide();
  Matrix Cellwise(const Matrix& a);
  Matrix Reduction(const Matrix& a);
  Matrix Multiplication(const Matrix& a, int64_t width, int64_t form);
  Matrix Appended(const Matrix& a);
  Matrix Sampled(const Matrix& a);
  Matrix Solution(const Matrix& b);
  const Matrix& Keep(Matrix matrix) { return pool_.emplace_back(std::move(matrix)); }

  std::mt19937_64 random_;
  int64_t rows_, cols_, narrow_;
  DType dtype_;
  std::vector<Matrix> pool_;
};

}  // namespace weir

#endif  // WEIR_TESTS_VALUES_FORMULAS_H_
