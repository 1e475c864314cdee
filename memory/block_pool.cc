#include "memory/block_pool.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "memory/tuning.h"

namespace weir {

BlockPool::BlockPool(std::unique_ptr<Stream> stream, Timelines& timelines, size_t budget)
    : stream_(std::move(stream)),
      timelines_(timelines),
      line_(timelines.AddStream()),
      budget_(budget) {}

BlockPool::~BlockPool() {
  for (const Block& block : spares_) stream_->Free(block.data);
}

std::optional<BlockPool::Spares::iterator> BlockPool::FindSpare(size_t bytes, int stream,
                                                                bool may_wait) const {
  const auto found = by_size_.find(bytes);
  if (found == by_size_.end()) return std::nullopt;
  const std::deque<Spares::iterator>& same = found->second;
  // The newest are the likeliest to come from this stream, and the oldest to be idle.
  std::optional<Spares::iterator> usable;
  for (size_t i = 1; i <= std::min(kNewestSparesTried, same.size()); ++i) {
    const auto spare = same[same.size() - i];
    if (!spare->IsFreeFor(timelines_, stream)) continue;
    // A stream that keeps getting the same block can replay what it recorded with it.
    if (spare->write.stream == stream) return spare;
    usable = usable.value_or(spare);
  }
  if (usable.has_value()) return usable;
  if (may_wait || same.front()->IsFreeFor(timelines_, stream)) return same.front();
  return std::nullopt;
}

absl::StatusOr<std::optional<Block>> BlockPool::Take(size_t bytes, int stream,
                                                     size_t most_padding) {
  bytes = BlockBytes(bytes);
  if (bytes == 0) return Block{};
  const auto can_grow = [&] { return used_ + spare_ + bytes <= budget_; };
  if (const auto near = by_size_.lower_bound(bytes); !can_grow() && near != by_size_.end() &&
                                                     IsNearSize(near->first, bytes) &&
                                                     near->first - bytes <= most_padding) {
    bytes = near->first;
  }
  most_used_ = std::max(most_used_, used_ + bytes);
  // Or streams would take turns at a few blocks of this size, while many of another lie idle.
  if (!can_grow() && spare_ + bytes > FewSpareBytes(budget_) &&
      !FindSpare(bytes, stream, /*may_wait=*/false))
    FreeSpares(budget_ - used_ - bytes);
  if (const auto spare = FindSpare(bytes, stream, /*may_wait=*/!can_grow())) {
    used_ += bytes;
    return Remove(*spare);
  }
  FreeSpares(std::min(budget_, MostPoolBytes(most_used_)) - used_ - bytes);
  if (!can_grow()) return std::nullopt;
  WEIR_ASSIGN_OR_RETURN(void* data, stream_->Allocate(bytes));
  ++allocations_;
  used_ += bytes;
  peak_ = std::max(peak_, used_ + spare_);
  return Block{.data = data, .bytes = bytes, .write = timelines_.Append(line_, stream_->Record())};
}

void BlockPool::Give(Block block) {
  const size_t bytes = block.bytes;
  if (bytes == 0) return;
  used_ -= bytes;
  spare_ += bytes;
  by_size_[bytes].push_back(spares_.insert(spares_.end(), std::move(block)));
}

size_t BlockPool::FreeSpares(size_t keep_bytes) {
  const size_t before = spare_;
  for (auto next = spares_.begin(); next != spares_.end() && spare_ > keep_bytes;) {
    const auto spare = next++;
    if (spare->IsFreeFor(timelines_, kNoStream)) stream_->Free(Remove(spare).data);
  }
  return before - spare_;
}

bool BlockPool::HaveFreesEnded(std::optional<Ticket>& mark) {
  if (!mark.has_value()) mark = timelines_.Append(line_, stream_->Record());
  if (!timelines_.Passed(*mark)) return false;
  // CUDA's pool counts a free as done only after a synchronisation, which by now takes no time.
  Synchronize(*stream_).IgnoreError();
  return true;
}

Block BlockPool::Remove(Spares::iterator spare) {
  const auto found = by_size_.find(spare->bytes);
  std::deque<Spares::iterator>& same = found->second;
  // It is near one end or the other.
  size_t from_end = 0;
  while (same[from_end] != spare && same[same.size() - 1 - from_end] != spare) ++from_end;
  const auto offset = static_cast<std::ptrdiff_t>(from_end);
  same.erase(same[from_end] == spare ? same.begin() + offset : same.end() - 1 - offset);
  if (same.empty()) by_size_.erase(found);
  Block block = std::move(*spare);
  spares_.erase(spare);
  spare_ -= block.bytes;
  return block;
}

}  // namespace weir
