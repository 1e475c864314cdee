#include "kernels/fused/cpu_reductions.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "base/shape.h"
#include "kernels/ordered_bits.h"
#include "kernels/widest_vectors.h"

namespace weir {
namespace {

constexpr int kWays = 8;  // Independent states, which the compiler turns into vectors.

// Nothing if there is a NaN.
template <bool kLargest, typename T>
std::optional<T> ExtremeOf(const T* cells, int64_t count) {
  using Key = SignedLike<T>;
  Key extreme = reducer::Extreme<Key, !kLargest>();
  Key nans = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Key key = InOrder<T>(std::bit_cast<Key>(cells[i]));
    extreme = kLargest ? std::max(extreme, key) : std::min(extreme, key);
    nans |= scalar::IsNotANumber(cells[i]) ? -1 : 0;
  }
  return nans != 0 ? std::nullopt : std::optional(std::bit_cast<T>(InOrder<T>(extreme)));
}

// A quicker way to the sealed state of at most a segment, where a reducer has one for these cells.
template <typename R, typename T>
std::optional<typename R::State> ShortCut(R, const T*, int64_t, int64_t) {
  return std::nullopt;
}

template <typename T>
std::optional<T> ShortCut(reducer::Min<T>, const T* cells, int64_t count, int64_t) {
  return ExtremeOf<false>(cells, count);
}

template <typename T>
std::optional<T> ShortCut(reducer::Max<T>, const T* cells, int64_t count, int64_t) {
  return ExtremeOf<true>(cells, count);
}

template <typename T, bool kLargest>
std::optional<typename reducer::Arg<T, kLargest>::State> ShortCut(reducer::Arg<T, kLargest>,
                                                                  const T* cells, int64_t count,
                                                                  int64_t first) {
  const std::optional<T> extreme = ExtremeOf<kLargest>(cells, count);
  if (!extreme.has_value()) return std::nullopt;
  constexpr int64_t kBlock = 32;
  int64_t at = 0;
  for (; at + kBlock <= count; at += kBlock) {
    SignedLike<T> found = 0;
    for (int64_t i = at; i < at + kBlock; ++i) found |= cells[i] == *extreme ? -1 : 0;
    if (found != 0) break;
  }
  while (cells[at] != *extreme) ++at;
  return {{cells[at], first + at}};
}

// Multiplies the fractions and adds the exponents, if every cell is a normal double.
template <typename T>
std::optional<reducer::Scaled> ShortCut(reducer::Product<T>, const T* cells, int64_t count,
                                        int64_t) {
  static_assert(kTileCells / kWays < 500, "a way's fractions must stay within a Scaled");
  constexpr int kDigits = 52;
  constexpr uint64_t kAllOnes = 0x7ff;
  constexpr uint64_t kBias = 1023;
  const int64_t whole = count / kWays * kWays;
  uint64_t exponents = 0;
  uint64_t strays = 0;
  for (int64_t i = 0; i < whole; ++i) {
    const uint64_t exponent = std::bit_cast<uint64_t>(double{cells[i]}) >> kDigits & kAllOnes;
    exponents += exponent - kBias;
    strays |= (exponent - 1) | (exponent + 1);
  }
  if (strays > kAllOnes) return std::nullopt;
  std::array<double, kWays> ways;
  ways.fill(1);
  for (int64_t done = 0; done < whole; done += kWays) {
    for (int way = 0; way < kWays; ++way) {
      const auto bits = std::bit_cast<uint64_t>(double{cells[done + way]});
      ways[way] *= std::bit_cast<double>((bits & ~(kAllOnes << kDigits)) | kBias << kDigits);
    }
  }
  reducer::Scaled state = {1, static_cast<int64_t>(exponents)};
  for (const double way : ways) state = reducer::Product<T>::Merge(state, {way, 0});
  for (int64_t i = whole; i < count; ++i) reducer::Product<T>::Add(state, cells[i], 0);
  return state;
}

// R::Add(), in a form that becomes vector code.
template <typename R, typename T>
typename R::State Added(typename R::State state, T cell, int64_t index) {
  constexpr bool kIsMax = std::is_same_v<R, reducer::Max<T>>;
  if constexpr (kIsMax || std::is_same_v<R, reducer::Min<T>>) {
    const auto key = [](T a) { return InOrder<T>(std::bit_cast<SignedLike<T>>(a)); };
    const bool wins = kIsMax ? key(cell) > key(state) : key(cell) < key(state);
    return ((wins | scalar::IsNotANumber(cell)) & !scalar::IsNotANumber(state)) ? cell : state;
  } else {
    R::Add(state, cell, index);
    return state;
  }
}

template <typename R, typename T>
typename R::State ReduceSegment(const T* cells, int64_t count, int64_t first) {
  typename R::State state = R::Start();
  int64_t done = 0;
  if (count >= kLeastVectorRow) {
    if (const auto quick = ShortCut(R(), cells, count, first)) return *quick;
    std::array<typename R::State, kWays> ways;
    ways.fill(R::Start());
    for (; done + kWays <= count; done += kWays) {
#pragma GCC unroll 8
      for (int way = 0; way < kWays; ++way)
        R::Add(ways[way], cells[done + way], first + done + way);
    }
    for (const auto& way : ways) state = R::Merge(state, R::Seal(way));
  }
  typename R::State rest = R::Start();
  for (; done < count; ++done) R::Add(rest, cells[done], first + done);
  return R::Merge(state, R::Seal(rest));
}

template <typename R, typename T>
WEIR_WIDEST_VECTORS void ReduceEachRow(const T* cells, int64_t rows, int64_t cols, int64_t first,
                                       typename R::State* __restrict states) {
  std::fill_n(states, rows, R::Start());
  // Short rows go side by side, so that none waits for its last addition.
  if (cols < kLeastVectorRow) {
    for (int64_t col = 0; col < cols; ++col) {
      for (int64_t row = 0; row < rows; ++row)
        states[row] = Added<R>(states[row], cells[row * cols + col], first + col);
    }
    std::transform(states, states + rows, states, [](auto state) { return R::Seal(state); });
    return;
  }
  for (int64_t row = 0; row < rows; ++row, cells += cols) {
    for (int64_t done = 0; done < cols; done += kTileCells) {
      states[row] =
          R::Merge(states[row],
                   ReduceSegment<R>(cells + done, std::min(cols - done, kTileCells), first + done));
    }
  }
}

template <typename R, typename T>
WEIR_WIDEST_VECTORS void AddEachRow(const T* cells, int64_t rows, int64_t cols, int64_t first,
                                    typename R::State* __restrict states) {
  for (int64_t row = 0; row < rows; ++row, cells += cols) {
    for (int64_t col = 0; col < cols; ++col)
      states[col] = Added<R>(states[col], cells[col], first + row);
  }
}

// Reducers that differ only in how they finish share their loops.
template <typename T>
reducer::Sum<T> LoopsOf(reducer::Mean<T>);
template <typename T, int kLostDegrees, bool kIsRoot>
reducer::Variance<T> LoopsOf(reducer::Spread<T, kLostDegrees, kIsRoot>);
template <typename R>
R LoopsOf(R);

}  // namespace

void ReduceRows(Reducer reducer, const View& cells, int64_t first, void* states) {
  WithReducerOf(reducer, cells.dtype, [&]<typename R, typename T>(R, T) {
    ReduceEachRow<decltype(LoopsOf(R()))>(cells.as<T>(), cells.rows, cells.cols, first,
                                          static_cast<typename R::State*>(states));
  });
}

void AddToColumns(Reducer reducer, const View& cells, int64_t first, void* states) {
  WithReducerOf(reducer, cells.dtype, [&]<typename R, typename T>(R, T) {
    AddEachRow<decltype(LoopsOf(R()))>(cells.as<T>(), cells.rows, cells.cols, first,
                                       static_cast<typename R::State*>(states));
  });
}

}  // namespace weir
