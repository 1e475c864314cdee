#include "memory/row_swapper.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/trace.h"
#include "memory/tuning.h"

namespace weir {

absl::Status RowSwapper::Open() {
  if (stream_ != nullptr) return absl::OkStatus();
  if (slots_ == nullptr) {
    WEIR_ASSIGN_OR_RETURN(slots_, device_.AllocateHost(kSwapSlots * kSwapSlotBytes));
  }
  // Readers wait for it, whatever their priority.
  WEIR_ASSIGN_OR_RETURN(
      stream_, CatchExceptions([this] {
        return device_.CreateStream({.name = "rows", .urgency = StreamOptions::Urgency::kUrgent});
      }));
  line_ = timelines_.AddStream();
  for (size_t i = 0; i < kSwapSlots; ++i)
    free_slots_.push_back(static_cast<char*>(slots_.get()) + i * kSwapSlotBytes);
  return absl::OkStatus();
}

// A slot has the rows' cells from its start, and their numbers at its end.
absl::Status RowSwapper::SwapSome(const std::shared_ptr<History>& history, RowSet& rows,
                                  Block& block) {
  const TraceRange range("SwapRows");
  const size_t row_bytes = rows.row_bytes();
  const size_t count = std::min(rows.size(), kSwapSlotBytes / (row_bytes + sizeof(int64_t)));
  const size_t first = rows.size() - count;
  char* const slot = free_slots_.back();
  const absl::Span<int64_t> numbers(reinterpret_cast<int64_t*>(slot + kSwapSlotBytes) - count,
                                    count);
  for (size_t i = 0; i < count; ++i)
    std::copy_n(rows.cells(first + i), row_bytes, slot + i * row_bytes);
  std::ranges::copy(rows.numbers().subspan(first), numbers.begin());

  Events after;
  block.RequireForWrite(timelines_, line_, after);
  WEIR_RETURN_IF_ERROR(WaitForAll(*stream_, after));
  const Region touched[] = {{block.data, block.bytes}, {slot, kSwapSlotBytes}};
  WEIR_RETURN_IF_ERROR(stream_->Launch(
      touched, touched, [=, this, matrix = block.data](const StreamContext& context) {
        absl::Status launched = swap_(context, matrix, row_bytes, numbers, slot);
        if (!launched.ok()) launch_failure_ = std::move(launched);
      }));
  WEIR_RETURN_IF_ERROR(std::exchange(launch_failure_, absl::OkStatus()));

  free_slots_.pop_back();
  rows.Truncate(first);
  history->BeginSwap();
  block.MarkWritten(timelines_.Append(line_, stream_->Record()));
  timelines_.WhenPassed(block.write, [this, history, numbers, slot] {
    history->EndSwap(numbers, slot);
    free_slots_.push_back(slot);
  });
  return absl::OkStatus();
}

absl::Status RowSwapper::Copy(Lease& lease, const Resident& from, const Resident& to) {
  WEIR_RETURN_IF_ERROR(WaitForAll(*stream_, lease.Prerequisites(line_)));
  absl::Status enqueued = stream_->Copy(Lease::DataOf(to), Lease::DataOf(from), from.bytes());
  lease.MarkUsed(timelines_.Append(line_, stream_->Record()));
  return enqueued;
}

}  // namespace weir
