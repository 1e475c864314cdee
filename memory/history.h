// The versions of a matrix that share one block.

#ifndef WEIR_MEMORY_HISTORY_H_
#define WEIR_MEMORY_HISTORY_H_

#include <cstdint>
#include <map>
#include <memory>

#include "memory/resident.h"
#include "memory/row_set.h"

namespace weir {

// Only a device's actor touches it. Its versions own it.
//
// The versions stand in a line, oldest first, and the block's cells stand somewhere in that line.
// Each version keeps the rows in which it differs from its neighbour on the block's side. Swapping
// those with the block's own moves the block along. A version that goes leaves its rows to the next
// one out, so each version that lives keeps any row at most once, however often it has changed.
//
// One resident, the *holder*, has the block, which is evicted and reloaded as any other. If the
// holder is one of the versions, the block has that version's cells.
class History {
 public:
  // `after` is `before` with other `rows`. `before` is the newest version of a history, or else a
  // written value that nothing will read again, whose block starts one.
  static void Extend(Resident& before, Resident& after, RowSet rows);

  Resident& holder() const { return *holder_; }
  // For one that has been given the block.
  static void SetHolder(const std::shared_ptr<History>& history, Resident& holder);

  bool empty() const { return versions_.empty(); }
  bool Has(const Resident& resident) const { return versions_.contains(resident.version_); }
  void Remove(const Resident& resident);

  // Moves `version`, and those beyond it, to a history of their own, whose holder has a `copy` of
  // the block. Not during a swap.
  void Split(const Resident& version, Resident& copy);

  // Whether the block has that version's cells. During a swap, ask only about the one it leads to.
  bool IsAt(const Resident& version) const;
  // If it has not, and not during a swap: some rows that it must be given on the way. Maybe none.
  RowSet& RowsTowards(const Resident& version);
  // A swap of some of those has been launched, and they have been taken out of their set.
  void BeginSwap() { is_swapping_ = true; }
  // It has ended, and the block had these cells in those rows.
  void EndSwap(absl::Span<const int64_t> rows, const char* cells);
  bool is_swapping() const { return is_swapping_; }

 private:
  struct Entry {
    Resident* version;
    RowSet rows;
  };

  bool IsAhead(uint64_t number) const { return number >= first_ahead_; }
  // The number of the version next after `number` on its way ahead, or back. 0 if there is none.
  uint64_t Beyond(uint64_t number, bool ahead) const;
  // The same for the block.
  uint64_t Nearest(bool ahead) const { return Beyond(first_ahead_ - (ahead ? 1 : 0), ahead); }

  std::map<uint64_t, Entry> versions_;  // By number, from 1.
  uint64_t first_ahead_ = 1;            // The block stands just before this number.
  Resident* holder_ = nullptr;
  bool is_moving_ahead_ = false;
  bool is_swapping_ = false;
};

}  // namespace weir

#endif  // WEIR_MEMORY_HISTORY_H_
