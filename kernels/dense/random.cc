#include "kernels/dense/random.h"

#include "kernels/widest_vectors.h"

namespace weir {
namespace {

template <typename T, bool kIsNormal>
WEIR_WIDEST_VECTORS void DrawWholePairs(int64_t first, int64_t count, int64_t seed, T* cells) {
  for (int64_t i = 0; i < count; ++i) {
    const draws::Pair<T> drawn = draws::Draw<T, kIsNormal>(first + i, seed);
    cells[2 * i] = drawn.even;
    cells[2 * i + 1] = drawn.odd;
  }
}

}  // namespace

// The pairs at the ends may have only one of the cells.
template <typename T>
void DrawPairs<T>::Run(int64_t, int64_t begin, int64_t end) const {
  (*this)(0, begin);
  (*this)(0, end - 1);
  if (end - begin <= 2) return;
  const int64_t pair = first / 2 + begin + 1;
  const auto draw = is_normal ? DrawWholePairs<T, true> : DrawWholePairs<T, false>;
  draw(pair, end - begin - 2, Seed(), cells + (2 * pair - first));
}

template struct DrawPairs<float>;
template struct DrawPairs<double>;

}  // namespace weir
