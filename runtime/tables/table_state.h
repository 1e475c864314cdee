// What is inside a LiveTable.

#ifndef WEIR_RUNTIME_TABLES_TABLE_STATE_H_
#define WEIR_RUNTIME_TABLES_TABLE_STATE_H_

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/tables/row_ids.h"
#include "runtime/tables/stored_column.h"
#include "weir/table.h"

namespace weir {

// Thread-safe. A write only notes its rows on the host. The device takes them in when a step reads
// them or, if many have piled up, when the writer has it do so.
class LiveTable::State {
 public:
  static absl::StatusOr<std::shared_ptr<State>> Create(std::shared_ptr<Submitter> submitter,
                                                       const TableOptions& options);

  TableSnapshot Snapshot();
  absl::StatusOr<TableCommit> Apply(const TableChange& change);
  absl::Status Reserve(int64_t capacity);

 private:
  State(std::shared_ptr<Submitter> submitter, Destination& home)
      : submitter_(std::move(submitter)), home_(home) {}

  absl::StatusOr<std::unique_lock<std::mutex>> TakeWritersTurn();

  // These require that turn.
  int64_t capacity() const { return columns_.back().shape().rows; }
  size_t RowBytes() const;
  absl::Status CheckRows(absl::Span<const HostMatrix> rows, int64_t count, bool may_skip) const;
  absl::Status Grow(int64_t capacity);
  std::vector<StoredColumn::Patch> PatchesFor(const TableChange& change,
                                              absl::Span<const int64_t> appended) const;
  void KeepDeviceClose(size_t rows);

  const std::shared_ptr<Submitter> submitter_;
  Destination& home_;

  std::mutex writers_mutex_;  // For these three. Its holder may wait for the device.
  RowIds ids_;
  size_t unprobed_rows_ = 0;
  std::vector<Future<HostMatrix>> probes_;

  // For the rest, and taken second. Its holder never waits. A writer may read a column's shape
  // without it, and all of a column that has not been written since Current().
  std::mutex mutex_;
  std::vector<StoredColumn> columns_;  // The last says which rows are live.
  int64_t size_ = 0;
  int64_t version_ = 0;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_TABLES_TABLE_STATE_H_
