#include "memory/history.h"

#include <iterator>
#include <utility>

namespace weir {

Resident& Resident::holder() { return history_ != nullptr ? history_->holder() : *this; }

// The block never passes the newest version, so the next is ahead of it too.
void History::Extend(Resident& before, Resident& after, RowSet rows) {
  if (before.history_ == nullptr) SetHolder(std::make_shared<History>(), before);
  after.history_ = before.history_;
  after.version_ = before.version_ + 1;
  after.history_->versions_.emplace(after.version_, Entry{&after, std::move(rows)});
}

void History::SetHolder(const std::shared_ptr<History>& history, Resident& holder) {
  history->holder_ = &holder;
  holder.history_ = history;
}

uint64_t History::Beyond(uint64_t number, bool ahead) const {
  const auto edge = ahead ? versions_.upper_bound(number) : versions_.lower_bound(number);
  if (edge == (ahead ? versions_.end() : versions_.begin())) return 0;
  return (ahead ? edge : std::prev(edge))->first;
}

void History::Remove(const Resident& resident) {
  auto gone = versions_.extract(resident.version_);
  if (gone.empty()) return;
  if (const uint64_t heir = Beyond(gone.key(), IsAhead(gone.key())))
    versions_.at(heir).rows.FillFrom(std::move(gone.mapped().rows));
}

void History::Split(const Resident& version, Resident& copy) {
  const bool ahead = IsAhead(version.version_);
  RowSet& rows = versions_.at(version.version_).rows;
  for (uint64_t inner = Beyond(version.version_, !ahead); inner != 0 && IsAhead(inner) == ahead;
       inner = Beyond(inner, !ahead))
    rows.FillFrom(versions_.at(inner).rows);

  const auto branch = std::make_shared<History>();
  branch->first_ahead_ = first_ahead_;
  SetHolder(branch, copy);
  for (uint64_t number = version.version_; number != 0; number = Beyond(number, ahead))
    branch->versions_.insert(versions_.extract(number)).position->second.version->history_ = branch;
}

bool History::IsAt(const Resident& version) const {
  const uint64_t number = version.version_;
  return Nearest(IsAhead(number)) == number && versions_.at(number).rows.empty();
}

RowSet& History::RowsTowards(const Resident& version) {
  const bool ahead = is_moving_ahead_ = IsAhead(version.version_);
  uint64_t next = Nearest(ahead);
  for (; next != version.version_ && versions_.at(next).rows.empty(); next = Nearest(ahead))
    first_ahead_ = next + (ahead ? 1 : 0);
  return versions_.at(next).rows;
}

void History::EndSwap(absl::Span<const int64_t> rows, const char* cells) {
  is_swapping_ = false;
  const uint64_t left_behind = Nearest(!is_moving_ahead_);
  if (left_behind == 0) return;
  RowSet& kept = versions_.at(left_behind).rows;
  for (size_t i = 0; i < rows.size(); ++i) kept.PutIfMissing(rows[i], cells + i * kept.row_bytes());
}

}  // namespace weir
