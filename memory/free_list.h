// Free space in slabs of pinned memory, or in a file.

#ifndef WEIR_MEMORY_FREE_LIST_H_
#define WEIR_MEMORY_FREE_LIST_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace weir {

struct Piece {
  uintptr_t start = 0;  // An address, or an offset in a file.
  size_t bytes = 0;
  size_t slab = 0;  // Pieces of different slabs never join.
};

// A value's bytes, in order. Any free pieces will do, so fragmentation never refuses a value.
using Pieces = std::vector<Piece>;

class FreeList {
 public:
  size_t bytes() const { return bytes_; }

  // The lowest free bytes, of which there must be enough.
  Pieces Take(size_t bytes);
  void Give(Piece piece);

 private:
  std::map<uintptr_t, Piece> free_;
  size_t bytes_ = 0;
};

}  // namespace weir

#endif  // WEIR_MEMORY_FREE_LIST_H_
