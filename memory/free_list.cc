#include "memory/free_list.h"

#include <algorithm>
#include <iterator>

namespace weir {

Pieces FreeList::Take(size_t bytes) {
  Pieces pieces;
  while (bytes > 0) {
    const Piece found = free_.extract(free_.begin()).mapped();
    const size_t taken = std::min(bytes, found.bytes);
    pieces.push_back({found.start, taken, found.slab});
    bytes_ -= found.bytes;
    Give({found.start + taken, found.bytes - taken, found.slab});
    bytes -= taken;
  }
  return pieces;
}

void FreeList::Give(Piece piece) {
  if (piece.bytes == 0) return;
  bytes_ += piece.bytes;
  const auto touch = [](const Piece& low, const Piece& high) {
    return low.slab == high.slab && low.start + low.bytes == high.start;
  };
  auto next = free_.lower_bound(piece.start);
  if (next != free_.end() && touch(piece, next->second)) {
    piece.bytes += next->second.bytes;
    next = free_.erase(next);
  }
  if (next != free_.begin() && touch(std::prev(next)->second, piece)) {
    std::prev(next)->second.bytes += piece.bytes;
  } else {
    free_.emplace_hint(next, piece.start, piece);
  }
}

}  // namespace weir
