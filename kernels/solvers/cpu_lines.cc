#include "kernels/solvers/cpu_lines.h"

#include <algorithm>
#include <cstdint>

#include "kernels/widest_vectors.h"

namespace weir {
namespace {

template <typename T>
constexpr int kFractionBits = sizeof(T) == 4 ? 23 : 52;

// A cell's exponent, read without a branch, which would keep a loop from being vectorised.
template <typename T>
class Field {
 public:
  explicit Field(T cell)
      : field_(static_cast<int>(MagnitudeBits(cell) >> kFractionBits<T>)),
        is_nonzero_(static_cast<int>(MagnitudeBits(cell) != 0)) {}

  // Each 0 or 1.
  int is_nonzero() const { return is_nonzero_; }
  int is_unreadable() const {
    return is_nonzero_ &
           static_cast<int>(static_cast<unsigned>(field_ - 1) >= 2 * kMostExponent<T>);
  }

  int exponent() const { return field_ - kMostExponent<T>; }
  // `value`, unless the cell is 0.
  int Or(int value, int otherwise) const {
    return ((value - otherwise) & -is_nonzero_) + otherwise;
  }

 private:
  int field_;
  int is_nonzero_;
};

template <typename T>
WEIR_WIDEST_VECTORS T PeakOf(const T* cells, int count) {
  auto bits = MagnitudeBits(T{0});
  for (int i = 0; i < count; ++i) bits = std::max(bits, MagnitudeBits(cells[i]));
  return BitCast<T>(bits);
}

template <typename T>
WEIR_WIDEST_VECTORS bool MeasureCells(const T* cells, const int* crossing, int count,
                                      Exponents& found) {
  int most = kNoExponent;
  int sum = 0;
  int nonzeros = 0;
  int is_unreadable = 0;
  for (int i = 0; i < count; ++i) {
    const Field<T> cell(cells[i]);
    const int exponent = cell.exponent() - crossing[i];
    most = std::max(most, cell.Or(exponent, kNoExponent));
    sum += cell.Or(exponent, 0);
    nonzeros += cell.is_nonzero();
    is_unreadable |= cell.is_unreadable();
  }
  found = {most, sum, nonzeros};
  return is_unreadable == 0;
}

template <typename T>
WEIR_WIDEST_VECTORS bool WidenRanges(const T* cells, int own, int count, int* __restrict most,
                                     int* __restrict negated_least) {
  int is_unreadable = 0;
  for (int i = 0; i < count; ++i) {
    const Field<T> cell(cells[i]);
    most[i] = Larger(most[i], cell.Or(cell.exponent() - own, kNoExponent));
    negated_least[i] = Larger(negated_least[i], cell.Or(own - cell.exponent(), kNoExponent));
    is_unreadable |= cell.is_unreadable();
  }
  return is_unreadable == 0;
}

template <typename T>
WEIR_WIDEST_VECTORS void ScaleCells(const T* cells, T own, const T* crossing, int count, T* to) {
  for (int i = 0; i < count; ++i) to[i] = cells[i] * (own * crossing[i]);
}

// Each of four lanes adds every fourth term.
template <typename T>
WEIR_WIDEST_VECTORS RowProduct MultiplyCells(const T* cells, T own, const T* crossing,
                                             const T* vector, int count) {
  constexpr int kLanes = 4;
  using Doubles [[gnu::vector_size(kLanes * sizeof(double))]] = double;
  using Words [[gnu::vector_size(kLanes * sizeof(double))]] = int64_t;
  Doubles rounded = {};
  Doubles rest = {};
  Doubles squares = {};
  const int whole = count / kLanes * kLanes;
  for (int i = 0; i < whole; i += kLanes) {
    const Doubles given = {cells[i], cells[i + 1], cells[i + 2], cells[i + 3]};
    const Doubles factor = {crossing[i], crossing[i + 1], crossing[i + 2], crossing[i + 3]};
    const Doubles by = {vector[i], vector[i + 1], vector[i + 2], vector[i + 3]};
    const Doubles cell = given * (double{own} * factor);
    if constexpr (sizeof(T) == 4) {
      const Doubles term = cell * by;
      squares += term * term;
      rounded += term;
    } else {
      // As UpperHalf() and LongSum::Add().
      const auto upper = reinterpret_cast<Doubles>(reinterpret_cast<Words>(cell) & kUpperHalfBits);
      const Doubles term = upper * by;
      const Doubles sum = rounded + term;
      const Doubles taken = sum - rounded;
      squares += term * term;
      rest += ((rounded - (sum - taken)) + (term - taken)) + (cell - upper) * by;
      rounded = sum;
    }
  }
  LongSum product;
  double all_squares = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    product.Add(rounded[lane]);
    product.rest += rest[lane];
    all_squares += squares[lane];
  }
  for (int i = whole; i < count; ++i) {
    const double cell = cells[i] * (double{own} * crossing[i]);
    const double term = UpperHalf(cell) * vector[i];
    product.Add(term);
    product.rest += (cell - UpperHalf(cell)) * vector[i];
    all_squares += term * term;
  }
  return {product.rounded + product.rest, all_squares};
}

}  // namespace

template <typename T>
T CpuLines<T>::Peak(const T* cells, int count) {
  return PeakOf(cells, count);
}

template <typename T>
bool CpuLines<T>::Measure(const T* cells, const int* crossing, int count, Exponents& found) {
  return MeasureCells(cells, crossing, count, found);
}

template <typename T>
bool CpuLines<T>::Widen(const T* cells, int own, int count, int* most, int* negated_least) {
  return WidenRanges(cells, own, count, most, negated_least);
}

template <typename T>
void CpuLines<T>::Scale(const T* cells, T own, const T* crossing, int count, T* to) {
  ScaleCells(cells, own, crossing, count, to);
}

template <typename T>
RowProduct CpuLines<T>::Multiply(const T* cells, T own, const T* crossing, const T* vector,
                                 int count) {
  return MultiplyCells(cells, own, crossing, vector, count);
}

template struct CpuLines<float>;
template struct CpuLines<double>;

}  // namespace weir
