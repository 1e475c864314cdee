#include "runtime/tables/table_state.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "async/wait_policy.h"
#include "base/shape.h"
#include "base/status.h"
#include "memory/tuning.h"
#include "runtime/tuning.h"

namespace weir {

absl::StatusOr<std::shared_ptr<LiveTable::State>> LiveTable::State::Create(
    std::shared_ptr<Submitter> submitter, const TableOptions& options) {
  WEIR_ASSIGN_OR_RETURN(Destination* const home,
                        submitter->DestinationFor({.device = options.device}));
  if (options.columns.empty() || options.capacity < 1)
    return absl::InvalidArgumentError("there must be a column, and room for a row");
  std::shared_ptr<State> state(new State(std::move(submitter), *home));
  for (const auto [cols, dtype] : options.columns) {
    WEIR_RETURN_IF_ERROR(CheckShape({1, cols, dtype}));
    const size_t bytes = state->columns_.emplace_back(*home, cols, dtype).row_bytes();
    if (bytes == 0 || bytes > kMostSwappedRowBytes) {
      return absl::InvalidArgumentError(absl::StrCat("a row of column ", state->columns_.size() - 1,
                                                     " takes ", bytes, " bytes, and may take 1 to ",
                                                     kMostSwappedRowBytes));
    }
  }
  state->columns_.emplace_back(*home, 1, DType::kUint8);
  WEIR_RETURN_IF_ERROR(state->Reserve(options.capacity));
  return state;
}

TableSnapshot LiveTable::State::Snapshot() {
  TableSnapshot snapshot;
  const auto lock = LockSoon(mutex_);
  snapshot.columns.reserve(columns_.size() - 1);
  for (size_t i = 0; i + 1 < columns_.size(); ++i)
    snapshot.columns.push_back(columns_[i].Current());
  snapshot.live = columns_.back().Current();
  snapshot.size = size_;
  snapshot.version = version_;
  return snapshot;
}

absl::StatusOr<std::unique_lock<std::mutex>> LiveTable::State::TakeWritersTurn() {
  WEIR_RETURN_IF_ERROR(CheckNotInherited());
  if (IsRuntimeThread() || IsInsideTask()) {
    return absl::FailedPreconditionError(
        "a custom task, or a callback without an executor, may not write: another writer may be "
        "waiting for its thread");
  }
  std::unique_lock turn(writers_mutex_);
  if (submitter_->is_shut_down()) return ShutDownError();
  if (home_.actor->is_lost()) return home_.actor->health();
  return turn;
}

size_t LiveTable::State::RowBytes() const {
  size_t bytes = 0;
  for (const StoredColumn& column : columns_) bytes += column.row_bytes();
  return bytes;
}

absl::Status LiveTable::State::CheckRows(absl::Span<const HostMatrix> rows, int64_t count,
                                         bool may_skip) const {
  if (rows.empty() && count == 0) return absl::OkStatus();
  if (rows.size() + 1 != columns_.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", columns_.size() - 1, " columns, and rows for ", rows.size()));
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    WEIR_RETURN_IF_ERROR(rows[i].status());
    const Shape wanted = WithLength(columns_[i].shape(), Side::kRows, count);
    if (rows[i].shape() == wanted || (may_skip && rows[i].shape() == HostMatrix().shape()))
      continue;
    return absl::InvalidArgumentError(absl::StrCat("the rows for column ", i, " are ",
                                                   ToString(rows[i].shape()), ", and must be ",
                                                   ToString(wanted)));
  }
  return absl::OkStatus();
}

absl::Status LiveTable::State::Reserve(int64_t capacity) {
  WEIR_ASSIGN_OR_RETURN(const auto turn, TakeWritersTurn());
  return capacity > this->capacity() ? Grow(capacity) : absl::OkStatus();
}

absl::Status LiveTable::State::Grow(int64_t capacity) {
  if (const size_t room = home_.actor->capacity(); std::cmp_greater(capacity, room / RowBytes())) {
    return absl::ResourceExhaustedError(absl::StrCat(capacity, " rows of ", RowBytes(),
                                                     " bytes do not fit: a device and the tiers "
                                                     "below it hold ",
                                                     room));
  }
  if (this->capacity() > 0) Snapshot();
  std::vector<StoredColumn> grown;
  for (const StoredColumn& column : columns_) {
    WEIR_ASSIGN_OR_RETURN(StoredColumn larger, column.Grown(*submitter_, capacity));
    grown.push_back(std::move(larger));
  }
  const auto lock = LockSoon(mutex_);
  columns_.swap(grown);
  return absl::OkStatus();
}

std::vector<StoredColumn::Patch> LiveTable::State::PatchesFor(
    const TableChange& change, absl::Span<const int64_t> appended) const {
  std::vector<StoredColumn::Patch> patches(columns_.size());
  const auto add = [&](absl::Span<const int64_t> ids, absl::Span<const HostMatrix> rows) {
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i].rows() > 0)
        columns_[i].AddTo(patches[i], ids, rows[i].cells().get(), columns_[i].row_bytes());
    }
  };
  add(change.update_ids, change.update_rows);
  add(appended, change.append_rows);
  for (const uint8_t is_live : {0, 1})
    columns_.back().AddTo(patches.back(), is_live != 0 ? appended : change.erase_ids, &is_live, 0);
  return patches;
}

absl::StatusOr<TableCommit> LiveTable::State::Apply(const TableChange& change) {
  WEIR_ASSIGN_OR_RETURN(const auto turn, TakeWritersTurn());
  const int64_t count = change.append_rows.empty() ? 0 : change.append_rows[0].rows();
  WEIR_RETURN_IF_ERROR(
      CheckRows(change.update_rows, std::ssize(change.update_ids), /*may_skip=*/true));
  WEIR_RETURN_IF_ERROR(CheckRows(change.append_rows, count, /*may_skip=*/false));
  WEIR_RETURN_IF_ERROR(ids_.CheckLive(change.update_ids));
  TableCommit commit;
  WEIR_ASSIGN_OR_RETURN(commit.ids, ids_.Choose(change.erase_ids, count));
  if (count > 0 && commit.ids.back() >= capacity())
    WEIR_RETURN_IF_ERROR(Grow(std::max(commit.ids.back() + 1, GrownCapacity(capacity()))));
  WEIR_ASSIGN_OR_RETURN(
      auto patches, CatchExceptions([&] {
        return absl::StatusOr<std::vector<StoredColumn::Patch>>(PatchesFor(change, commit.ids));
      }));

  ids_.Commit(change.erase_ids, commit.ids);
  std::unique_lock lock = LockSoon(mutex_);
  for (size_t i = 0; i < columns_.size(); ++i) columns_[i].Write(std::move(patches[i]));
  size_ = ids_.size();
  commit.version = ++version_;
  lock.unlock();
  KeepDeviceClose(change.update_ids.size() + change.erase_ids.size() + count);
  return commit;
}

// A probe that fails leaves its rows on the host, for the next reader to bring.
void LiveTable::State::KeepDeviceClose(size_t rows) {
  unprobed_rows_ += rows;
  if (unprobed_rows_ <= MostUnsentRows(capacity(), RowBytes())) return;
  unprobed_rows_ = 0;
  for (Future<HostMatrix>& probe : probes_) std::move(probe).Get().IgnoreError();
  std::vector<Matrix> probes;
  std::unique_lock lock = LockSoon(mutex_);
  for (StoredColumn& column : columns_) column.AddProbes(probes);
  lock.unlock();
  probes_ = submitter_->Submit(probes, {{.device = home_.index, .reuse = false, .label = "Table"},
                                        submitter_->own_account()});
}

TableSnapshot LiveTable::Snapshot() const { return state_->Snapshot(); }

absl::StatusOr<TableCommit> LiveTable::Apply(const TableChange& change) {
  absl::StatusOr<TableCommit> commit = state_->Apply(change);
  return commit.ok() ? std::move(commit) : Annotate(commit.status(), "Table");
}

absl::Status LiveTable::Reserve(int64_t capacity) {
  return Annotate(state_->Reserve(capacity), "Table");
}

}  // namespace weir
