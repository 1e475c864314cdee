// Some rows of a matrix, in host memory.

#ifndef WEIR_MEMORY_ROW_SET_H_
#define WEIR_MEMORY_ROW_SET_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"

namespace weir {

// It has each row at most once. Its cells lie in pages, so a large one grows and shrinks without a
// pause.
class RowSet {
 public:
  explicit RowSet(size_t row_bytes);

  size_t row_bytes() const { return row_bytes_; }
  size_t size() const { return numbers_.size(); }
  bool empty() const { return numbers_.empty(); }
  // The rows' numbers, and the cells of the row at a position among those.
  absl::Span<const int64_t> numbers() const { return numbers_; }
  const char* cells(size_t position) const {
    return &pages_[position / page_rows_][position % page_rows_ * row_bytes_];
  }

  void Put(int64_t number, const char* cells);
  void PutIfMissing(int64_t number, const char* cells);
  // Takes the rows that it lacks, in time that goes with the smaller of the two.
  void FillFrom(RowSet other);
  // Keeps the first `rows`.
  void Truncate(size_t rows);

 private:
  size_t row_bytes_, page_rows_;
  std::vector<int64_t> numbers_;
  std::vector<std::vector<char>> pages_;
  absl::flat_hash_map<int64_t, size_t> positions_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_ROW_SET_H_
