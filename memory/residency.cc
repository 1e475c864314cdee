#include "memory/residency.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace weir {

Residency::Residency(Timelines& timelines, BlockPool& pool, Transfers& transfers,
                     const MemoryLimits& limits)
    : timelines_(timelines),
      pool_(pool),
      transfers_(transfers),
      limits_(limits),
      upload_line_(timelines.AddStream()) {}

Residency::~Residency() {
  for (const std::shared_ptr<Resident>& resident : stored_) DropBlock(*resident);
}

Future<Lease> Residency::Acquire(LeaseRequest request) {
  if (const size_t bytes = TotalBytes(request); bytes > pool_.budget()) {
    return Future<Lease>(absl::ResourceExhaustedError(absl::StrCat(
        "needs ", bytes, " bytes at once, and the device budget is ", pool_.budget())));
  }
  auto [promise, future] = Promise<Lease>::Create();
  queue_.push_back({.request = std::move(request), .promise = std::move(promise)});
  return std::move(future);
}

bool Residency::Pump() {
  bool served = false;
  while (!queue_.empty()) {
    const Outcome outcome = Reserve(queue_.front());
    if (outcome == Outcome::kWait) break;
    Waiter waiter = std::move(queue_.front());
    queue_.pop_front();
    served = true;
    if (outcome == Outcome::kReserved) {
      Grant(std::move(waiter));
    } else {
      Refuse(std::move(waiter));
    }
  }
  return served;
}

absl::InlinedVector<size_t, 6> Residency::Missing(const LeaseRequest& request) {
  absl::InlinedVector<size_t, 6> sizes = {BlockBytes(request.scratch_bytes)};
  for (const auto& write : request.writes) sizes.push_back(BlockBytes(write->bytes()));
  for (const auto& read : request.reads) {
    if (!read->on_device()) sizes.push_back(BlockBytes(read->bytes()));
  }
  return sizes;
}

Residency::Outcome Residency::Reserve(Waiter& waiter) {
  // An upload that fails takes its block away, so what is missing may have changed.
  for (Block& block : std::exchange(waiter.taken, {})) pool_.Give(std::move(block));
  if (!std::exchange(waiter.has_pins, true)) {
    for (const auto& read : waiter.request.reads) Pin(*read);
  }
  const auto sizes = Missing(waiter.request);
  const size_t total = pool_.used_bytes() + std::reduce(sizes.begin(), sizes.end());
  if (total > pool_.budget()) {
    const Outcome room = MakeRoom(total - pool_.budget(), waiter);
    if (room != Outcome::kReserved) return room;
  }
  while (waiter.taken.size() < sizes.size()) {
    const size_t index = waiter.taken.size();
    const bool is_read = index > waiter.request.writes.size();
    auto block = pool_.Take(sizes[index], is_read ? upload_line_ : waiter.request.stream);
    if (block.ok()) {
      if (!block->has_value()) return Outcome::kWait;
      waiter.taken.push_back(**std::move(block));
      continue;
    }
    // The device has less than the budget promised: give it back all that we can, and try again.
    waiter.obstacle = block.status();
    if (!absl::IsResourceExhausted(block.status())) return Outcome::kStuck;
    if (pool_.FreeSpares(0) > 0) continue;
    if (pool_.spare_bytes() > 0) return Outcome::kWait;
    const Outcome room = MakeRoom(1, waiter);
    if (room != Outcome::kReserved) return room;
    pool_.FreeSpares(0);
  }
  return Outcome::kReserved;
}

Residency::Outcome Residency::MakeRoom(size_t bytes, Waiter& waiter) {
  constexpr int kMostFailedSpills = 3;
  const size_t before = pool_.used_bytes();
  std::optional<Resident::Rank> skipped;
  while (pool_.used_bytes() + bytes > before + spilling_bytes_) {
    const auto next = skipped.has_value() ? victims_.upper_bound(*skipped) : victims_.begin();
    if (next == victims_.end()) break;
    Resident& victim = *next->second;
    if (victim.is_cached_) {
      DropCached(victim);
    } else if (victim.is_clean()) {
      ++counts_.evictions;
      DropBlock(victim);
    } else if (victim.bytes() == 0 || waiter.failed_spills >= kMostFailedSpills) {
      skipped = next->first;
    } else if (counts_.host_bytes + victim.bytes() > limits_.host_bytes) {
      skipped = next->first;
      waiter.obstacle = absl::ResourceExhaustedError(
          absl::StrCat("the host cache of ", limits_.host_bytes, " bytes is full"));
    } else {
      Spill(victim);
    }
  }
  if (pool_.used_bytes() + bytes <= before) return Outcome::kReserved;
  return copies_ > 0 || closed_leases_ > 0 ? Outcome::kWait : Outcome::kStuck;
}

void Residency::Grant(Waiter waiter) {
  auto block = std::make_move_iterator(waiter.taken.begin());
  Block scratch = *block++;
  const auto place = [&](const std::shared_ptr<Resident>& resident) {
    resident->block_ = *block++;
    stored_.insert(resident);
  };
  for (const auto& write : waiter.request.writes) {
    Pin(*write);
    place(write);
  }
  absl::InlinedVector<Resident*, 4> loading;
  for (const auto& read : waiter.request.reads) {
    if (!read->on_device()) {
      place(read);
      Load(*read);
    }
    if (read->is_loading_) loading.push_back(read.get());
  }
  ++(waiter.request.is_open_ended ? open_leases_ : closed_leases_);
  Lease lease(*this, std::move(waiter.request), std::move(scratch));
  if (loading.empty()) return waiter.promise.Set(std::move(lease));

  struct Arrival {
    Promise<Lease> promise;
    Result<Lease> lease;
    size_t missing;
  };
  auto arrival =
      std::make_shared<Arrival>(std::move(waiter.promise), std::move(lease), loading.size());
  for (Resident* read : loading) {
    read->on_loaded_.emplace_back([arrival](const absl::Status& status) {
      if (!status.ok()) arrival->lease = status;
      if (--arrival->missing == 0) arrival->promise.Set(std::move(arrival->lease));
    });
  }
}

void Residency::Unreserve(Waiter& waiter) {
  for (Block& block : std::exchange(waiter.taken, {})) pool_.Give(std::move(block));
  if (!std::exchange(waiter.has_pins, false)) return;
  for (const auto& read : waiter.request.reads) Unpin(*read);
}

void Residency::Refuse(Waiter waiter) {
  Unreserve(waiter);
  if (open_leases_ > 0) waiter.obstacle = absl::UnavailableError("blocking tasks hold the rest");
  waiter.promise.Set(Annotate(waiter.obstacle.ok()
                                  ? absl::ResourceExhaustedError("nothing can be evicted")
                                  : waiter.obstacle,
                              absl::StrCat("cannot find ", TotalBytes(waiter.request),
                                           " bytes within the device budget of ", pool_.budget())));
}

void Residency::FailWaiting(const absl::Status& status) {
  for (Waiter& waiter : std::exchange(queue_, {})) {
    Unreserve(waiter);
    waiter.promise.Set(status);
  }
}

void Residency::Release(const LeaseRequest& request, Block scratch) {
  pool_.Give(std::move(scratch));
  for (const auto& read : request.reads) Unpin(*read);
  for (const auto& write : request.writes) Unpin(*write);
  --(request.is_open_ended ? open_leases_ : closed_leases_);
}

void Residency::Load(Resident& resident) {
  if (resident.bytes() == 0) return;
  resident.is_loading_ = true;
  Pin(resident);
  ++copies_;
  counts_.uploaded_bytes += resident.bytes();
  Events after;
  resident.block_->RequireForWrite(timelines_, upload_line_, after);
  auto done = [this, loaded = resident.shared_from_this()](Transfers::Enqueued upload) {
    const Ticket ticket = timelines_.Append(upload_line_, std::move(upload.event));
    loaded->block_->MarkWritten(ticket);
    loaded->spilled_read_ = ticket;
    loaded->is_loading_ = false;
    if (!upload.status.ok()) DropBlock(*loaded);
    for (auto& callback : std::exchange(loaded->on_loaded_, {})) callback(upload.status);
    --copies_;
    Unpin(*loaded);
  };
  if (resident.spilled_.has_value()) {
    transfers_.Reload(resident.block_->data, *resident.spilled_, std::move(after), std::move(done));
  } else {
    transfers_.Upload(resident.block_->data, resident.source_, resident.bytes(), std::move(after),
                      std::move(done));
  }
}

void Residency::Spill(Resident& resident) {
  Pin(resident);
  ++copies_;
  spilling_bytes_ += resident.block_->bytes;
  counts_.host_bytes += resident.bytes();
  Events after;
  resident.block_->RequireForRead(timelines_, kNoStream, after);
  transfers_.Spill({resident.block_->data, resident.bytes()}, std::move(after),
                   [this, spilled = resident.shared_from_this()](absl::StatusOr<HostCopy> copy) {
                     --copies_;
                     spilling_bytes_ -= spilled->block_->bytes;
                     if (copy.ok()) {
                       spilled->spilled_ = *std::move(copy);
                       counts_.spilled_bytes += spilled->bytes();
                       // If it was wanted again meanwhile, it stays, and is now clean.
                       if (spilled->pins_ == 1) {
                         ++counts_.evictions;
                         DropBlock(*spilled);
                       }
                     } else {
                       counts_.host_bytes -= spilled->bytes();
                       if (!queue_.empty()) {
                         queue_.front().obstacle = Annotate(copy.status(), "evicting");
                         ++queue_.front().failed_spills;
                       }
                     }
                     Unpin(*spilled);
                   });
}

void Residency::MarkCached(Resident& resident) {
  // The host cache keeps only what must not be lost.
  if (!resident.on_device()) return DropCached(resident);
  if (!resident.is_loading_) DropHostCopy(resident);
  Unlist(resident);
  SetCached(resident, true);
  List(resident);
  TrimCached(limits_.cached_bytes, limits_.cached_values);
}

void Residency::TrimCached(size_t bytes, size_t values) {
  while ((counts_.cached_bytes > bytes || counts_.cached_values > values) && !victims_.empty() &&
         victims_.begin()->second->is_cached_) {
    DropCached(*victims_.begin()->second);
  }
}

void Residency::DropCached(Resident& resident) {
  if (resident.TryForget()) {
    ++counts_.evictions;
    return Discard(resident);
  }
  Unlist(resident);
  SetCached(resident, false);
  List(resident);
}

void Residency::Discard(Resident& resident) {
  resident.is_discarded_ = true;
  if (resident.pins_ > 0) return;
  DropBlock(resident);
  DropHostCopy(resident);
  SetCached(resident, false);
  stored_.erase(resident.shared_from_this());
}

void Residency::DropBlock(Resident& resident) {
  Unlist(resident);
  if (resident.on_device()) pool_.Give(*std::exchange(resident.block_, std::nullopt));
}

void Residency::DropHostCopy(Resident& resident) {
  if (!resident.spilled_.has_value()) return;
  ++copies_;
  timelines_.WhenPassed(resident.spilled_read_,
                        [this, bytes = resident.bytes(),
                         copy = *std::exchange(resident.spilled_, std::nullopt)]() mutable {
                          transfers_.Release(std::move(copy));
                          counts_.host_bytes -= bytes;
                          --copies_;
                        });
}

void Residency::Pin(Resident& resident) {
  ++resident.pins_;
  Unlist(resident);
  SetCached(resident, false);
}

void Residency::Unpin(Resident& resident) {
  if (--resident.pins_ > 0) return;
  if (resident.is_discarded_) return Discard(resident);
  if (resident.is_cached_) return MarkCached(resident);
  List(resident);
}

void Residency::List(Resident& resident) {
  if (resident.pins_ > 0 || !resident.on_device()) return;
  resident.rank_ = {.is_wanted = !resident.is_cached_, .last_use = ++uses_};
  victims_.emplace(*resident.rank_, &resident);
}

void Residency::Unlist(Resident& resident) {
  if (resident.rank_.has_value()) victims_.erase(*std::exchange(resident.rank_, std::nullopt));
}

void Residency::SetCached(Resident& resident, bool is_cached) {
  if (std::exchange(resident.is_cached_, is_cached) == is_cached) return;
  const size_t bytes = BlockBytes(resident.bytes());
  counts_.cached_bytes = is_cached ? counts_.cached_bytes + bytes : counts_.cached_bytes - bytes;
  counts_.cached_values = is_cached ? counts_.cached_values + 1 : counts_.cached_values - 1;
}

}  // namespace weir
