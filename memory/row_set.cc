#include "memory/row_set.h"

#include <algorithm>
#include <utility>

#include "memory/tuning.h"

namespace weir {

RowSet::RowSet(size_t row_bytes)
    : row_bytes_(row_bytes), page_rows_(CeilDiv(kRowPageBytes, row_bytes)) {}

void RowSet::Put(int64_t number, const char* cells) {
  const auto found = positions_.find(number);
  if (found == positions_.end()) return PutIfMissing(number, cells);
  std::copy_n(cells, row_bytes_, const_cast<char*>(this->cells(found->second)));
}

void RowSet::PutIfMissing(int64_t number, const char* cells) {
  if (!positions_.emplace(number, size()).second) return;
  if (size() % page_rows_ == 0)
    pages_.emplace_back().reserve(empty() ? 0 : page_rows_ * row_bytes_);
  numbers_.push_back(number);
  pages_.back().insert(pages_.back().end(), cells, cells + row_bytes_);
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
  pages_.resize(CeilDiv(rows, page_rows_));
  pages_.back().resize(((rows - 1) % page_rows_ + 1) * row_bytes_);
}

}  // namespace weir
