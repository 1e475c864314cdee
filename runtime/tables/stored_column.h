// One column of a table, on its device.

#ifndef WEIR_RUNTIME_TABLES_STORED_COLUMN_H_
#define WEIR_RUNTIME_TABLES_STORED_COLUMN_H_

#include <cstdint>
#include <map>
#include <vector>

#include "memory/row_set.h"
#include "runtime/submit/submitter.h"

namespace weir {

// It is one panel of rows or, if the budget is too small for that, several. Each panel's versions
// are held matrices that share a block: see memory/history.h. A version is made only when it is
// asked for, and has all the rows that were written since the last.
//
// Not thread-safe.
class StoredColumn {
 public:
  // Rows to write, by their panel's position.
  using Patch = std::map<size_t, RowSet>;

  // With no rows.
  StoredColumn(Destination& home, int64_t cols, DType dtype)
      : home_(&home), shape_{0, cols, dtype} {}

  const Shape& shape() const { return shape_; }
  size_t row_bytes() const { return shape_.cols * SizeOf(shape_.dtype); }

  // The same with more rows, which are 0. It waits for them. Nothing may have been written since
  // Current(), and only one of the two may be written from now on.
  absl::StatusOr<StoredColumn> Grown(Submitter& submitter, int64_t rows) const;

  // Adds a row for each id. Their cells are `stride` bytes apart.
  void AddTo(Patch& patch, absl::Span<const int64_t> ids, const void* cells, size_t stride) const;
  void Write(Patch patch);

  const Matrix& Current();
  // Adds matrices that have the device take in what has been written since the last call.
  void AddProbes(std::vector<Matrix>& probes);

 private:
  struct Panel {
    Matrix version;
    RowSet written;  // Since that.
    bool is_probed = true;
  };

  int64_t PanelRowsFor(const Shape& shape) const;
  absl::StatusOr<Panel> NewPanel(Submitter& submitter, Range rows) const;
  Matrix NextVersion(const Matrix& before, RowSet rows) const;

  Destination* home_;
  Shape shape_;
  int64_t panel_rows_ = 1;  // The last may have fewer.
  std::vector<Panel> panels_;
  Matrix current_;
  bool is_stale_ = true;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_TABLES_STORED_COLUMN_H_
