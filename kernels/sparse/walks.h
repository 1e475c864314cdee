// Going through a sparse matrix's entries in order, as the CPU does. A GPU searches for each.

#ifndef WEIR_KERNELS_SPARSE_WALKS_H_
#define WEIR_KERNELS_SPARSE_WALKS_H_

#include <cstdint>

#include "base/csr.h"

namespace weir {

// Calls `visit(row, first, last)` for each row's part of the entries from `begin` up to `end`.
template <typename Visit>
void ForRowParts(const Csr& csr, int64_t begin, int64_t end, Visit visit) {
  for (int64_t row = csr.RowOf(begin); begin < end; ++row) {
    const int64_t stop = scalar::Minimum(csr.Offset(row + 1), end);
    if (stop > begin) visit(row, begin, stop);
    begin = stop;
  }
}

// For each of those entries, calls `visit(entry, place, is_there)`, where `place` is what Find()
// gives for its cell in `other`.
template <typename Visit>
void ForMatches(const Csr own, const Csr other, int64_t begin, int64_t end, Visit visit) {
  constexpr int64_t kMostSkipped = 8;  // For each entry. Searching is quicker than skipping more.
  ForRowParts(own, begin, end, [&](int64_t row, int64_t entry, int64_t last) {
    const int64_t stop = other.Offset(row + 1);
    int64_t place =
        entry > own.Offset(row) ? other.Find(row, own.Column(entry)) : other.Offset(row);
    const bool searches = stop - place > kMostSkipped * (own.Offset(row + 1) - entry);
    for (; entry < last; ++entry) {
      const int64_t col = own.Column(entry);
      if (searches) place = other.Find(row, col);
      while (place < stop && other.Column(place) < col) ++place;
      visit(entry, place, place < stop && other.Column(place) == col);
    }
  });
}

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_WALKS_H_
