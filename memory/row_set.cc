#include "memory/row_set.h"

#include <algorithm>
#include <utility>

namespace weir {

void RowSet::Reserve(size_t rows) {
  numbers_.reserve(rows);
  cells_.reserve(rows * row_bytes_);
  positions_.reserve(rows);
}

void RowSet::Put(int64_t number, const char* cells) {
  const auto found = positions_.find(number);
  if (found == positions_.end()) return PutIfMissing(number, cells);
  std::copy_n(cells, row_bytes_, &cells_[found->second * row_bytes_]);
}

void RowSet::PutIfMissing(int64_t number, const char* cells) {
  if (!positions_.emplace(number, size()).second) return;
  numbers_.push_back(number);
  cells_.insert(cells_.end(), cells, cells + row_bytes_);
}

void RowSet::FillFrom(RowSet other) {
  const bool is_smaller = size() < other.size();
  if (is_smaller) std::swap(*this, other);
  const auto put = is_smaller ? &RowSet::Put : &RowSet::PutIfMissing;
  for (size_t i = 0; i < other.size(); ++i) (this->*put)(other.numbers_[i], other.cells(i));
}

void RowSet::Truncate(size_t rows) {
  if (rows == 0) {
    *this = RowSet(row_bytes_);
    return;
  }
  for (const int64_t number : numbers().subspan(rows)) positions_.erase(number);
  numbers_.resize(rows);
  cells_.resize(rows * row_bytes_);
}

}  // namespace weir
