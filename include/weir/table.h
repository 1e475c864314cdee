// Rows that change while they are being read. See docs/tables.md.

#ifndef WEIR_TABLE_H_
#define WEIR_TABLE_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "weir/host_matrix.h"
#include "weir/matrix.h"
#include "weir/types.h"

#pragma GCC visibility push(default)
namespace weir {

// Each row of the table has `cols` cells here, of at most 256 KiB in all.
struct TableColumn {
  int64_t cols = 1;
  DType dtype = DType::kDouble;
};

struct TableOptions {
  std::vector<TableColumn> columns;
  int64_t capacity = 1024;  // The rows that it has room for, until it grows.
  int device = 0;           // A position in Runtime::devices(). Its readers go there.
};

// One version of a table, for as long as any of its matrices lives. Each has a row for every id
// that the table has room for.
struct TableSnapshot {
  std::vector<Matrix> columns;
  // A uint8 column: 1 where a row has that id. The other rows hold zeros, or what was erased.
  Matrix live;
  int64_t size = 0;     // The live rows.
  int64_t version = 0;  // The changes so far.
};

// It takes effect in the order of its fields. Any of them may be empty.
struct TableChange {
  // A matrix for each column, with a row for each id. A column that is given HostMatrix() stays as
  // it is. If an id is repeated, its last row counts.
  std::vector<int64_t> update_ids;
  std::vector<HostMatrix> update_rows;
  std::vector<int64_t> erase_ids;
  // A matrix for each column, all with the same number of rows.
  std::vector<HostMatrix> append_rows;
};

struct TableCommit {
  int64_t version = 0;       // The first that has the change.
  std::vector<int64_t> ids;  // Of the rows that it appended.
};

// Columns that change together, at a cost that goes with the rows changed. A row's id is its number
// in each column, and stays until the row is erased. An appended row takes the lowest free id.
//
// Thread-safe. Copies are the same table. Runtime::CreateTable makes one, which may outlive the
// runtime.
class LiveTable {
 public:
  LiveTable(const LiveTable&) = default;
  LiveTable& operator=(const LiveTable&) = default;

  // Has every change that has returned. It copies no cells, and never waits for a device.
  TableSnapshot Snapshot() const;

  // Makes all of the change or, with an error, none. An id that no row has is NotFound. It waits
  // only for other writers, for the table to grow, or for a device that is far behind. A custom
  // task, or a callback without an executor, may not write.
  absl::StatusOr<TableCommit> Apply(const TableChange& change);

  absl::StatusOr<TableCommit> Append(std::vector<HostMatrix> rows) {
    return Apply({.append_rows = std::move(rows)});
  }
  absl::StatusOr<TableCommit> Update(std::vector<int64_t> ids, std::vector<HostMatrix> rows) {
    return Apply({.update_ids = std::move(ids), .update_rows = std::move(rows)});
  }
  absl::StatusOr<TableCommit> Erase(std::vector<int64_t> ids) {
    return Apply({.erase_ids = std::move(ids)});
  }

  // Makes room for that many rows, unless it has it. A table that is full grows by an eighth.
  // Growing copies it, and so briefly takes twice its new size.
  absl::Status Reserve(int64_t capacity);

 private:
  friend class Runtime;
  class [[gnu::visibility("hidden")]] State;

  explicit LiveTable(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_TABLE_H_
