// Reading and writing compressed sparse rows. Compiled for the CPU, by nvcc and, as text, by NVRTC.

#ifndef WEIR_BASE_CSR_H_
#define WEIR_BASE_CSR_H_

#include "base/cell_ops.h"

namespace weir {

// The first of [begin, end) for which `is_past` holds, given that it holds from there on; or `end`.
template <typename IsPast>
WEIR_INLINE int64_t FirstWhere(int64_t begin, int64_t end, IsPast is_past) {
  while (begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (is_past(middle)) {
      end = middle;
    } else {
      begin = middle + 1;
    }
  }
  return begin;
}

// A block holds the offsets, the columns and the values, each from a multiple of 16 bytes.
struct Csr {
  char* offsets;
  char* columns;
  char* values;
  int64_t rows;
  bool is_wide;

  static WEIR_INLINE int64_t IndexBytes(int64_t count, bool is_wide) {
    return (count * (is_wide ? 8 : 4) + 15) / 16 * 16;
  }

  static WEIR_INLINE Csr In(void* block, int64_t rows, int64_t entries, bool is_wide) {
    char* const columns = static_cast<char*>(block) + IndexBytes(rows + 1, is_wide);
    return {static_cast<char*>(block), columns, columns + IndexBytes(entries, is_wide), rows,
            is_wide};
  }

  // From a block that has been written, whose address has 1 added if it is wide.
  static WEIR_INLINE Csr Tagged(char* address, int64_t rows) {
    const bool is_wide = (reinterpret_cast<int64_t>(address) & 1) != 0;
    char* const block = address - (is_wide ? 1 : 0);
    return In(block, rows, In(block, rows, 0, is_wide).entries(), is_wide);
  }

  WEIR_INLINE int64_t entries() const { return Offset(rows); }
  WEIR_INLINE int64_t Offset(int64_t row) const { return Get(offsets, row); }
  WEIR_INLINE int64_t Column(int64_t entry) const { return Get(columns, entry); }
  WEIR_INLINE void SetOffset(int64_t row, int64_t entry) const { Set(offsets, row, entry); }
  WEIR_INLINE void SetColumn(int64_t entry, int64_t col) const { Set(columns, entry, col); }
  template <typename T>
  WEIR_INLINE T& Value(int64_t entry) const {
    return reinterpret_cast<T*>(values)[entry];
  }

  WEIR_INLINE int64_t RowOf(int64_t entry) const {
    return FirstWhere(0, rows, [&](int64_t row) { return Offset(row + 1) > entry; });
  }

  // The row's first entry at `col` or after it, or else the row's end.
  WEIR_INLINE int64_t Find(int64_t row, int64_t col) const {
    return FirstWhere(Offset(row), Offset(row + 1),
                      [&](int64_t entry) { return Column(entry) >= col; });
  }

  // Whether Find() found that very column.
  WEIR_INLINE bool IsAt(int64_t entry, int64_t row, int64_t col) const {
    return entry < Offset(row + 1) && Column(entry) == col;
  }

  template <typename T>
  WEIR_INLINE T At(int64_t row, int64_t col) const {
    const int64_t entry = Find(row, col);
    return IsAt(entry, row, col) ? Value<T>(entry) : T();
  }

  // The same, but quicker if it is entry `likely`.
  template <typename T>
  WEIR_INLINE T At(int64_t row, int64_t col, int64_t likely) const {
    return likely >= Offset(row) && IsAt(likely, row, col) ? Value<T>(likely) : At<T>(row, col);
  }

 private:
  WEIR_INLINE int64_t Get(const char* array, int64_t i) const {
    return is_wide ? reinterpret_cast<const int64_t*>(array)[i]
                   : reinterpret_cast<const int*>(array)[i];
  }

  WEIR_INLINE void Set(char* array, int64_t i, int64_t index) const {
    if (is_wide) {
      reinterpret_cast<int64_t*>(array)[i] = index;
    } else {
      reinterpret_cast<int*>(array)[i] = static_cast<int>(index);
    }
  }
};

}  // namespace weir

#endif  // WEIR_BASE_CSR_H_
