// The loop bodies of the operators that take indices. None follows an index that is out of range.

#ifndef WEIR_KERNELS_DENSE_INDEXING_LOOPS_H_
#define WEIR_KERNELS_DENSE_INDEXING_LOOPS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/loop_body.h"

namespace weir {

// Indices that ought to lie in [0, limit).
struct IndexList {
  const void* values;
  bool is_wide;  // They are int64_t, and not int32_t.
  int64_t count;
  int64_t limit;

  WEIR_INLINE int64_t operator[](int64_t i) const {
    return is_wide ? static_cast<const int64_t*>(values)[i]
                   : static_cast<const int32_t*>(values)[i];
  }
  WEIR_INLINE bool Allows(int64_t index) const { return index >= 0 && index < limit; }
};

// Over 1 x count. Raises `from_end` to count - i for each bad index i.
struct FindBadIndex {
  IndexList indices;
  int64_t* from_end;

  WEIR_INLINE void operator()(int64_t, int64_t i) const {
    if (!indices.Allows(indices[i])) RaiseTo(from_end, indices.count - i);
  }
};

// Once, after FindBadIndex.
struct ReadBadIndex {
  IndexList indices;
  int64_t* from_end;
  int64_t* value;

  WEIR_INLINE void operator()(int64_t, int64_t) const {
    if (*from_end != 0) *value = indices[indices.count - *from_end];
  }
};

// A loop and, in the same launch, what those two do. One block reads all the indices.
template <typename Body>
cudaError_t CudaForEachAndCheck(cudaStream_t stream, int64_t rows, int64_t cols, const Body& body,
                                const ReadBadIndex& check);

// Over the result, whose rows are `words` words long.
template <typename Word>
struct GatherWords {
  IndexList indices;
  void* to;
  const void* from;  // The table's rows from `top` up to `bottom`.
  int64_t words;
  int64_t top, bottom;
  const void* others;  // If not null, a result to take the rows outside those from.

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    const int64_t index = indices[row];
    Word word = {};
    if (index >= top && index < bottom) {
      word = static_cast<const Word*>(from)[(index - top) * words + col];
    } else if (others != nullptr) {
      word = static_cast<const Word*>(others)[row * words + col];
    }
    static_cast<Word*>(to)[row * words + col] = word;
  }

  void Run(int64_t row, int64_t begin, int64_t end) const {
    const int64_t index = indices[row];
    constexpr int64_t kFewWords = 4;
    if (end - begin <= kFewWords || ((index < top || index >= bottom) && others == nullptr)) {
      for (int64_t col = begin; col < end; ++col) (*this)(row, col);
      return;
    }
    const Word* const source = index >= top && index < bottom
                                   ? static_cast<const Word*>(from) + (index - top) * words
                                   : static_cast<const Word*>(others) + row * words;
    memmove(static_cast<Word*>(to) + row * words + begin, source + begin,
            (end - begin) * sizeof(Word));
  }
};

// The same.
template <typename Word>
struct ReverseWords {
  void* to;
  const void* from;
  int64_t rows, words;
  bool turns_rows, turns_words;

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    const int64_t source =
        (turns_rows ? rows - 1 - row : row) * words + (turns_words ? words - 1 - col : col);
    static_cast<Word*>(to)[row * words + col] = static_cast<const Word*>(from)[source];
  }

  void Run(int64_t row, int64_t begin, int64_t end) const {
    const Word* const source =
        static_cast<const Word*>(from) + (turns_rows ? rows - 1 - row : row) * words;
    Word* const target = static_cast<Word*>(to) + row * words + begin;
    if (turns_words) {
      std::reverse_copy(source + words - end, source + words - begin, target);
    } else {
      std::copy(source + begin, source + end, target);
    }
  }
};

// Over count x 1. For each row from `top` up to `bottom`, raises its `last` to 1 + each position at
// which it is named.
struct FindLastIndex {
  IndexList indices;
  int64_t top, bottom;
  int64_t* last;

  WEIR_INLINE void operator()(int64_t i, int64_t) const {
    const int64_t index = indices[i];
    if (index >= top && index < bottom) RaiseTo(last + (index - top), i + 1);
  }
};

// Over `cells`, whose rows are `words` words long.
template <typename Word>
struct SwapWords {
  void* matrix;
  const int64_t* rows;
  void* cells;
  int64_t words;

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    Word& inside = static_cast<Word*>(matrix)[rows[row] * words + col];
    Word& outside = static_cast<Word*>(cells)[row * words + col];
    const Word old = inside;
    inside = outside;
    outside = old;
  }
};

// Over the result, whose rows are whole words of kCells cells. T is any type of a cell's size.
template <typename T, int kCells>
struct EncodeWords {
  struct alignas(kCells * sizeof(T)) Word {
    T cells[kCells];  // NOLINT(modernize-avoid-c-arrays): for device code.
  };

  IndexList indices;
  void* to;
  T one;

  WEIR_INLINE void operator()(int64_t row, int64_t col) const {
    const int64_t index = indices[row];
    Word word;
    for (int i = 0; i < kCells; ++i) word.cells[i] = index == col * kCells + i ? one : T{0};
    static_cast<Word*>(to)[row * (indices.limit / kCells) + col] = word;
  }
};

template <typename T>
using EncodeCells = EncodeWords<T, 1>;
template <typename T>
using EncodePacks = EncodeWords<T, 16 / sizeof(T)>;

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_INDEXING_LOOPS_H_
