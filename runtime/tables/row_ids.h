// Which of a table's ids have rows.

#ifndef WEIR_RUNTIME_TABLES_ROW_IDS_H_
#define WEIR_RUNTIME_TABLES_ROW_IDS_H_

#include <cstdint>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace weir {

class RowIds {
 public:
  int64_t size() const { return end_ - std::ssize(free_); }

  absl::Status CheckLive(absl::Span<const int64_t> ids) const;
  // The ids, in rising order, that `count` new rows would get once `erased` are.
  absl::StatusOr<std::vector<int64_t>> Choose(absl::Span<const int64_t> erased,
                                              int64_t count) const;
  // For what that gave.
  void Commit(absl::Span<const int64_t> erased, absl::Span<const int64_t> chosen);

 private:
  int64_t end_ = 0;                // No row has had an id from here on.
  absl::btree_set<int64_t> free_;  // Below that.
};

}  // namespace weir

#endif  // WEIR_RUNTIME_TABLES_ROW_IDS_H_
