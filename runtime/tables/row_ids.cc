#include "runtime/tables/row_ids.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace weir {

absl::Status RowIds::CheckLive(absl::Span<const int64_t> ids) const {
  for (const int64_t id : ids) {
    if (id < 0 || id >= end_ || free_.contains(id))
      return absl::NotFoundError(absl::StrCat("no row has the id ", id));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> RowIds::Choose(absl::Span<const int64_t> erased,
                                                    int64_t count) const {
  WEIR_RETURN_IF_ERROR(CheckLive(erased));
  std::vector<int64_t> ids(erased.begin(), erased.end());
  std::copy_n(free_.begin(), std::min<int64_t>(count, std::ssize(free_)), std::back_inserter(ids));
  std::ranges::sort(ids);
  if (const auto twice = std::ranges::adjacent_find(ids); twice != ids.end())
    return absl::InvalidArgumentError(absl::StrCat("the id ", *twice, " is erased twice"));
  for (int64_t id = end_; std::cmp_less(ids.size(), count); ++id) ids.push_back(id);
  ids.resize(count);
  return ids;
}

void RowIds::Commit(absl::Span<const int64_t> erased, absl::Span<const int64_t> chosen) {
  free_.insert(erased.begin(), erased.end());
  for (const int64_t id : chosen) id < end_ ? free_.erase(id) : ++end_;
}

}  // namespace weir
