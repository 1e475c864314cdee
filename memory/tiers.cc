#include "memory/tiers.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "memory/history.h"
#include "memory/tuning.h"

namespace weir {

Tiers::Tiers(Timelines& timelines, BlockPool& pool, Transfers& transfers,
             SmallUploads small_uploads, Tracer& tracer, const MemoryLimits& limits)
    : timelines_(timelines),
      pool_(pool),
      transfers_(transfers),
      small_uploads_(std::move(small_uploads)),
      tracer_(tracer),
      limits_(limits),
      upload_line_(timelines.AddStream()),
      victims_(limits.policy),
      dirty_(limits.policy) {}

Tiers::~Tiers() {
  for (const std::shared_ptr<Resident>& resident : stored_) DropBlock(*resident);
}

void Tiers::Pin(Resident& resident) {
  ++resident.pins_;
  Unlist(resident);
  resident.worth_.reset();
}

void Tiers::Unpin(Resident& resident) {
  if (--resident.pins_ > 0) return;
  if (resident.is_discarded_) return Discard(resident);
  if (resident.is_cached()) return QueueCached(resident);
  List(resident);
  if (resident.share_ != nullptr) HoldToQuotas(resident.share_);
}

absl::Status Tiers::Place(Resident& resident, Block block) {
  if (resident.is_adopted()) block.data = resident.adopted_.get();
  resident.block_ = std::move(block);
  resident.seems_on_device_.store(true, std::memory_order_relaxed);
  resident.usage_.last_use = ++uses_;
  stored_.insert(resident.shared_from_this());
  if (resident.share_ != nullptr) resident.share_->members.insert(&resident);
  if (!resident.is_clean() || resident.bytes() == 0) return absl::OkStatus();
  counts_.uploaded_bytes += resident.bytes();
  if (tracer_.is_on()) resident.copy_start_ = Clock::now();
  if (!resident.has_source() || !small_uploads_.CanTake(resident.bytes())) {
    Load(resident);
    return absl::OkStatus();
  }
  absl::Status status =
      small_uploads_.Upload(*resident.block_, resident.source_.get(), resident.bytes());
  TraceCopy("small upload", "Upload", resident, resident.written());
  if (!status.ok()) DropBlock(resident);
  return status;
}

void Tiers::HandOver(Resident& from, Resident& to) {
  DropCopy(from);
  Pin(to);
  Place(to, *std::exchange(from.block_, std::nullopt)).IgnoreError();  // It has nothing to upload.
  Unpin(from);
}

std::shared_ptr<void> Tiers::GiveAway(Resident& resident, CUstream_st* last_user) {
  return pool_.GiveAway(*std::exchange(resident.block_, std::nullopt), last_user);
}

std::shared_ptr<void> Tiers::Surrender(Resident& resident) {
  if (resident.adopted_ == nullptr && resident.on_device() && resident.block_->bytes > 0)
    resident.adopted_ = pool_.GiveAway(*resident.block_, nullptr);
  return resident.adopted_;
}

std::shared_ptr<LentCopy> Tiers::LendCopy(Resident& resident) {
  if (resident.loan_ == nullptr) {
    resident.loan_ =
        std::make_shared<LentCopy>(resident.host_copy_, resident.disk_copy_, resident.bytes());
  }
  ++resident.loan_->borrowers;
  return resident.loan_;
}

void Tiers::ReturnCopy(LentCopy& copy) {
  if (--copy.borrowers == 0 && copy.last_upload.has_value()) ReleaseCopy(copy);
}

void Tiers::Expect(Resident& resident, uint64_t step) {
  MarkNeeded(resident);
  resident.queued_steps_.Add(step);
  if (resident.usage_.next_step.has_value()) return;  // Steps arrive in order.
  resident.usage_.next_step = step;
  List(resident);
}

void Tiers::Forget(Resident& resident, uint64_t step) {
  resident.queued_steps_.Remove(step);
  if (resident.usage_.next_step != step) return;
  resident.usage_.next_step = resident.queued_steps_.first();
  List(resident);
  if (resident.is_revoked_) Revoke(resident);
}

void Tiers::NoteUse(Resident& resident, uint64_t request) {
  Usage& usage = resident.usage_;
  usage.last_use = ++uses_;
  ++usage.uses;
  latest_request_ = std::max(latest_request_, request);
  if (request <= usage.last_request) return;
  if (usage.last_request > 0) usage.period = request - usage.last_request;
  usage.last_request = request;
}

Tiers::Target Tiers::TargetFor(size_t bytes) const {
  if (failed_spills_ >= kMostFailedSpills) return Target::kNowhere;
  const size_t host_bytes = counts_.host_bytes + bytes;
  if (host_bytes <= limits_.host_bytes) return Target::kHost;
  const size_t giving_way =
      releasing_bytes_ + pinned_input_bytes_ + host_cached_bytes() + demoting_bytes_;
  if (host_bytes <= limits_.host_bytes + giving_way) return Target::kHostSoon;
  const bool fits_disk = counts_.disk_bytes + bytes <= limits_.disk_bytes;
  return fits_disk ? Target::kDisk : Target::kNowhere;
}

Resident* Tiers::ChooseVictim(size_t bytes) {
  const auto can_leave = [this](const Resident& resident) {
    return !resident.is_dirty() || TargetFor(resident.bytes()) != Target::kNowhere;
  };
  Resident* const best = victims_.Choose(bytes, latest_request_);
  if (best == nullptr || can_leave(*best)) return best;
  obstacle_.Update(absl::ResourceExhaustedError(absl::StrCat(
      "the host cache of ", limits_.host_bytes, " bytes is full, and ",
      limits_.disk_bytes > 0 ? absl::StrCat("so is the disk tier of ", limits_.disk_bytes)
                             : "there is no spill folder")));
  return victims_.First(can_leave);
}

void Tiers::CountEviction(const Resident& resident) {
  ++counts_.evictions;
  counts_.evicted_bytes += resident.block_->bytes;
  if (!tracer_.is_on()) return;
  const Clock::time_point now = Clock::now();
  tracer_.Add(
      {"evictions", resident.is_cached() ? "Evict cached" : "Evict", now, now, resident.bytes()});
}

void Tiers::TraceCopy(const char* track, const char* name, const Resident& resident, Ticket end) {
  if (!tracer_.is_on()) return;
  timelines_.WhenPassed(end, [=, this, start = resident.copy_start_, bytes = resident.bytes()] {
    tracer_.Add({track, name, start, Clock::now(), bytes});
  });
}

bool Tiers::MakeRoom(size_t bytes) {
  const size_t before = pool_.used_bytes();
  while (pool_.used_bytes() + bytes > before) {
    const size_t lacking = pool_.used_bytes() + bytes - before;
    if (demoting_bytes_ >= lacking) return false;
    if (DropExcessInput()) continue;
    if (Resident* const cached = cached_on_device_.Lowest()) {
      Retire(*cached);
      continue;
    }
    const bool is_covered = spilling_bytes_ >= lacking;
    Resident* const victim = ChooseVictim(is_covered ? lacking : lacking - spilling_bytes_);
    if (victim == nullptr) return false;
    // A copy under way will soon offer a victim that is needed less.
    if (victim->usage_.next_step.has_value() && (is_covered || uploads_ > 0)) return false;
    if (!victim->is_dirty()) {
      CountEviction(*victim);
      DropBlock(*victim);
      continue;
    }
    if (is_covered) return false;
    write_back_turns_ = kWriteBackLeases;
    if (!StartSpill(*victim) && TargetFor(victim->bytes()) != Target::kNowhere) return false;
  }
  return true;
}

// False if it has first to wait for a copy to end, or turns out to have nowhere to go.
bool Tiers::StartSpill(Resident& resident) {
  Target target = TargetFor(resident.bytes());
  for (; target == Target::kHostSoon; target = TargetFor(resident.bytes())) {
    if (counts_.host_bytes - releasing_bytes_ + resident.bytes() <= limits_.host_bytes)
      return false;
    const auto idle = std::ranges::find(pinned_inputs_, false, &Resident::is_loading_);
    if (idle != pinned_inputs_.end()) {
      DropCopy(**idle);
    } else if (Resident* const cached = cached_on_host_.Lowest()) {
      DropCached(*cached);
    } else {
      return false;
    }
  }
  if (target == Target::kNowhere) return false;
  Spill(resident, target);
  return true;
}

std::optional<absl::Status> Tiers::Evict(Resident& resident, bool& has_tried) {
  if (resident.cache_queue_ == &cached_on_device_) Retire(resident);
  if (!resident.on_device() || resident.bytes() == 0) return absl::OkStatus();
  if (resident.is_spilling_ || resident.is_loading_) return std::nullopt;
  if (resident.ending_leases_ > 0 && resident.ending_leases_ == resident.open_leases_)
    return std::nullopt;
  if (resident.is_pinned() || resident.is_adopted()) {
    return absl::FailedPreconditionError(
        "Evict: the matrix is adopted, or leased by a user or a step");
  }
  if (!resident.is_dirty()) {
    CountEviction(resident);
    DropBlock(resident);
    return absl::OkStatus();
  }
  if (!has_tried) {
    has_tried = StartSpill(resident);
    if (has_tried || TargetFor(resident.bytes()) != Target::kNowhere) return std::nullopt;
  }
  absl::Status cause = has_tried ? obstacle_ : absl::OkStatus();
  cause.Update(absl::ResourceExhaustedError("the lower tiers cannot take the matrix"));
  ResetObstacle();
  return Annotate(cause, "Evict");
}

bool Tiers::DropSecondCopy(Resident& resident) {
  if (!resident.on_device() || resident.is_loading_ || !resident.has_copy()) return false;
  DropCopy(resident);
  return true;
}

void Tiers::ResetObstacle() {
  obstacle_ = absl::OkStatus();
  failed_spills_ = 0;
}

void Tiers::WriteBack() {
  if (write_back_turns_ == 0) return;
  --write_back_turns_;
  const auto at_hand = [this] { return available_bytes() + clean_victim_bytes_ + spilling_bytes_; };
  if (at_hand() >= WriteBackStartBytes(pool_.budget())) return;
  const size_t enough = WriteBackStopBytes(pool_.budget());
  while (at_hand() < enough) {
    Resident* const victim = dirty_.Choose(enough - at_hand(), latest_request_);
    // What a queued step reads may be gone before its room is needed.
    if (victim == nullptr || victim->usage_.next_step.has_value()) return;
    if (TargetFor(victim->bytes()) != Target::kHost) return;
    Spill(*victim, Target::kHost);
  }
}

void Tiers::Load(Resident& resident) {
  resident.is_loading_ = true;
  Pin(resident);
  ++copies_;
  ++uploads_;
  Events after;
  resident.block_->RequireForWrite(timelines_, upload_line_, after);
  auto done = [this, loaded = resident.shared_from_this()](Transfers::Enqueued upload) {
    const Ticket ticket = timelines_.Append(upload_line_, std::move(upload.event));
    timelines_.WhenPassed(ticket, [loaded] {});  // A pinned source is read until then.
    loaded->block_->MarkWritten(ticket);
    loaded->last_upload_ = ticket;
    TraceCopy("upload", loaded->has_copy() ? "Reload" : "Upload", *loaded, ticket);
    loaded->is_loading_ = false;
    --copies_;
    --uploads_;
    const bool wants_copy = DeservesPinnedCopy(loaded->bytes(), ++loaded->uploads_,
                                               counts_.host_bytes, limits_.host_bytes) &&
                            !loaded->has_copy() && !loaded->has_pinned_source();
    if (!upload.status.ok()) {
      DropBlock(*loaded);
    } else if (wants_copy) {
      Spill(*loaded, Target::kHost);
    }
    for (auto& callback : std::exchange(loaded->on_loaded_, {})) callback(upload.status);
    Unpin(*loaded);
  };
  void* const to = resident.block_->data;
  if (resident.host_copy_.has_value()) {
    transfers_.Reload(to, *resident.host_copy_, std::move(after), std::move(done));
  } else if (resident.disk_copy_.has_value()) {
    transfers_.ReadBack(to, *resident.disk_copy_, resident.bytes(), std::move(after),
                        std::move(done));
  } else if (resident.has_pinned_source()) {
    const Piece whole = {reinterpret_cast<uintptr_t>(resident.source_.get()), resident.bytes()};
    transfers_.Reload(to, {whole}, std::move(after), std::move(done));
  } else {
    transfers_.Upload(to, resident.source_, resident.bytes(), std::move(after), std::move(done));
  }
}

void Tiers::Spill(Resident& resident, Target target) {
  Pin(resident);
  ++copies_;
  spilling_bytes_ += resident.block_->bytes;
  resident.is_spilling_ = true;
  if (tracer_.is_on()) resident.copy_start_ = Clock::now();
  Events after;
  resident.block_->RequireForRead(timelines_, kNoStream, after);
  const Region from = {resident.block_->data, resident.bytes()};
  std::shared_ptr<Resident> spilled = resident.shared_from_this();
  if (target == Target::kDisk) {
    counts_.disk_bytes += from.bytes;
    transfers_.WriteOut(from, std::move(after), [this, spilled](absl::StatusOr<DiskCopy> copy) {
      const absl::Status status = copy.status();
      if (status.ok()) spilled->disk_copy_ = *std::move(copy);
      if (!status.ok()) counts_.disk_bytes -= spilled->bytes();
      EndSpill(*spilled, status);
    });
    return;
  }
  counts_.host_bytes += from.bytes;
  transfers_.Spill(from, std::move(after), [this, spilled](absl::StatusOr<Pieces> copy) {
    const absl::Status status = copy.status();
    if (status.ok()) spilled->host_copy_ = *std::move(copy);
    if (!status.ok()) counts_.host_bytes -= spilled->bytes();
    if (status.ok() && spilled->has_source()) {
      pinned_inputs_.insert(spilled.get());
      pinned_input_bytes_ += spilled->bytes();
    }
    EndSpill(*spilled, status);
  });
}

void Tiers::EndSpill(Resident& resident, const absl::Status& status) {
  --copies_;
  spilling_bytes_ -= resident.block_->bytes;
  resident.is_spilling_ = false;
  TraceCopy(resident.on_disk() ? "disk" : "evict", "Spill", resident, {});
  if (status.ok()) {
    counts_.spilled_bytes += resident.bytes();
  } else {
    obstacle_ = Annotate(status, "evicting");
    ++failed_spills_;
    write_back_turns_ = 0;
  }
  if (demoting_.erase(&resident) > 0) EndDemotion(resident, status.ok());
  Unpin(resident);
}

// Says whether it has. A holder stays, as no version, while others need its block.
bool Tiers::LeaveHistory(Resident& resident) {
  History& history = *resident.history_;
  history.Remove(resident);
  if (&history.holder() == &resident) {
    if (!history.empty()) return false;
  } else if (history.empty()) {
    Discard(history.holder());
  }
  resident.history_ = nullptr;
  return true;
}

void Tiers::Discard(Resident& resident) {
  if (resident.history_ != nullptr && !LeaveHistory(resident)) return;
  resident.is_discarded_ = true;
  resident.worth_.reset();
  if (resident.pins_ > 0) return;
  DropBlock(resident);
  DropCopy(resident);
  if (resident.share_ != nullptr) resident.share_->members.erase(&resident);
  stored_.erase(resident.shared_from_this());
}

void Tiers::DropBlock(Resident& resident) {
  Unlist(resident);
  const std::shared_ptr<void> adopted = std::move(resident.adopted_);
  if (!resident.on_device()) return;
  resident.seems_on_device_.store(false, std::memory_order_relaxed);
  Block block = *std::exchange(resident.block_, std::nullopt);
  if (adopted == nullptr) return pool_.Give(std::move(block));
  block.reads.push_back(block.write);
  for (Ticket use : block.reads) timelines_.WhenPassed(use, [adopted] {});
}

// The resident must not be loading. If it is on the device, it must be pinned or about to be
// listed.
void Tiers::DropCopy(Resident& resident) {
  if (!resident.has_copy()) return;
  if (pinned_inputs_.erase(&resident) > 0) pinned_input_bytes_ -= resident.bytes();
  LentCopy copy = {std::exchange(resident.host_copy_, std::nullopt),
                   std::exchange(resident.disk_copy_, std::nullopt), resident.bytes()};
  const std::shared_ptr<LentCopy> loan = std::move(resident.loan_);
  LentCopy& dropped = loan != nullptr ? *loan : copy;
  dropped.last_upload = resident.last_upload_;
  if (dropped.borrowers == 0) ReleaseCopy(dropped);
}

void Tiers::ReleaseCopy(LentCopy& copy) {
  const size_t bytes = copy.bytes;
  if (copy.on_disk.has_value()) {
    transfers_.Release(*std::move(copy.on_disk));
    counts_.disk_bytes -= bytes;
  }
  if (!copy.on_host.has_value()) return;
  ++copies_;
  releasing_bytes_ += bytes;
  timelines_.WhenPassed(*copy.last_upload,
                        [this, bytes, pieces = *std::move(copy.on_host)]() mutable {
                          transfers_.Release(std::move(pieces));
                          counts_.host_bytes -= bytes;
                          releasing_bytes_ -= bytes;
                          --copies_;
                        });
}

// Lists it afresh, if it can be a victim.
void Tiers::List(Resident& resident) {
  if (resident.is_cached()) return;
  Unlist(resident);
  if (resident.pins_ > 0 || !resident.on_device() || resident.budget_bytes() == 0) return;
  const Resident::Listing listing = {victims_.Add(&resident, resident.usage_), resident.is_dirty()};
  resident.listing_ = listing;
  if (resident.share_ != nullptr && resident.has_source()) {
    resident.slot_ = {0, resident.usage_.last_use, resident.block_->bytes};
    AddToShare(resident, resident.share_->inputs);
  }
  if (listing.is_dirty) {
    dirty_.Add(&resident, resident.usage_);
  } else {
    clean_victim_bytes_ += resident.block_->bytes;
  }
}

void Tiers::Unlist(Resident& resident) {
  if (CacheQueue* const queue = std::exchange(resident.cache_queue_, nullptr))
    queue->Remove(resident.slot_);
  if (CacheQueue* const queue = std::exchange(resident.share_queue_, nullptr))
    queue->Remove(resident.slot_);
  if (!resident.listing_.has_value()) return;
  const Resident::Listing listing = *std::exchange(resident.listing_, std::nullopt);
  victims_.Remove(listing.rank);
  if (listing.is_dirty) {
    dirty_.Remove(listing.rank);
  } else {
    clean_victim_bytes_ -= resident.block_->bytes;
  }
}

// Cached values, which may be dropped.

void Tiers::MarkCached(Resident& resident, const Worth& worth) {
  resident.worth_ = worth;
  if (!resident.is_pinned()) QueueCached(resident);
}

void Tiers::MarkNeeded(Resident& resident) {
  if (!resident.is_cached()) return;
  resident.worth_.reset();
  List(resident);
}

// Puts it in the queue of its highest tier, and then holds both queues to their limits.
void Tiers::QueueCached(Resident& resident) {
  Unlist(resident);
  const bool on_device = resident.on_device();
  if (!on_device && !(resident.host_copy_.has_value() && resident.worth_->deserves_copy)) {
    return DropCached(resident);
  }
  DropSecondCopy(resident);
  resident.cache_queue_ = on_device ? &cached_on_device_ : &cached_on_host_;
  resident.usage_.last_use = ++uses_;
  resident.slot_ = {resident.worth_->score, uses_,
                    on_device ? resident.block_->bytes : resident.bytes()};
  resident.cache_queue_->Add(resident.slot_, &resident);

  const std::shared_ptr<Share> share = resident.share_;
  if (share != nullptr) AddToShare(resident, share->cached);

  // One that can never fit must not push out the others first.
  if (share != nullptr && resident.slot_.bytes > share->most_cached_bytes) {
    DropCached(resident);
  } else if (resident.slot_.bytes >
             (on_device ? limits_.cached_bytes : limits_.host_cached_bytes)) {
    Retire(resident);
  }
  if (share != nullptr) HoldToQuotas(share);
  while (cached_bytes() > limits_.cached_bytes) Retire(*cached_on_device_.Lowest());
  while (host_cached_bytes() > limits_.host_cached_bytes) DropCached(*cached_on_host_.Lowest());
  while (cached_on_device_.size() + cached_on_host_.size() > limits_.cached_values) {
    DropCached(
        *(cached_on_device_.size() > cached_on_host_.size() ? cached_on_device_ : cached_on_host_)
             .Lowest());
  }
}

// Takes it out of its queue: to the host if it can go there, or else for good.
void Tiers::Retire(Resident& resident) {
  if (!MayDemote(resident)) return DropCached(resident);
  const Worth worth = *resident.worth_;
  demoting_.insert(&resident);
  demoting_bytes_ += resident.bytes();
  Spill(resident, Target::kHost);
  resident.worth_ = worth;
}

bool Tiers::MayDemote(const Resident& resident) {
  const size_t bytes = resident.bytes();
  if (!resident.on_device() || !resident.worth_->deserves_copy || bytes == 0 ||
      bytes > limits_.host_cached_bytes || TargetFor(resident.bytes()) != Target::kHost) {
    return false;
  }
  if (demoting_bytes_ > MostDemotingBytes(pool_.budget())) return false;
  return host_cached_bytes() + bytes <= limits_.host_cached_bytes ||
         cached_on_host_.Lowest()->slot_.score <= resident.worth_->score;
}

void Tiers::EndDemotion(Resident& resident, bool has_copy) {
  demoting_bytes_ -= resident.bytes();
  if (!resident.is_cached() || resident.pins_ > 1) return;
  if (!has_copy) return DropCached(resident);
  CountEviction(resident);
  DropBlock(resident);
}

void Tiers::DropCached(Resident& resident) {
  if (!resident.TryForget()) return MarkNeeded(resident);
  if (resident.on_device()) CountEviction(resident);
  Discard(resident);
}

void Tiers::DropDemoting() {
  for (Resident* resident : demoting_) {
    if (resident->is_cached()) DropCached(*resident);
  }
}

void Tiers::Recycle(size_t bytes) {
  if (DropExcessInput()) return;
  Resident* const cached = cached_on_device_.LowestFor(bytes);
  if (cached != nullptr && !MayDemote(*cached)) DropCached(*cached);
}

void Tiers::Trim(CacheQueue& queue, double fraction) {
  const auto kept = static_cast<size_t>(static_cast<double>(queue.bytes()) * (1 - fraction));
  while (queue.bytes() > kept || (fraction == 1 && queue.size() > 0)) DropCached(*queue.Lowest());
}

// Values that belong to a tenant.

void Tiers::AddToShare(Resident& resident, CacheQueue& queue) {
  resident.share_queue_ = &queue;
  queue.Add(resident.slot_, &resident);
}

// A tenant's cached values go as soon as it is over, so that they never take the place of
// another's. Its inputs may turn out to be shared, and so stay until their room is wanted.
void Tiers::HoldToQuotas(const std::shared_ptr<Share>& held) {
  Share& share = *held;
  const double part = static_cast<double>(share.most_cached_bytes) /
                      static_cast<double>(std::max<size_t>(limits_.cached_bytes, 1));
  const double most_values = std::max<double>(kLeastCachedValuesOfTenant,
                                              part * static_cast<double>(limits_.cached_values));
  while (share.cached.bytes() > share.most_cached_bytes ||
         static_cast<double>(share.cached.size()) > most_values) {
    DropCached(*share.cached.Lowest());
  }
  if (HasExcessInputs(share)) over_quota_.insert(held);
}

bool Tiers::DropExcessInput() {
  while (!over_quota_.empty()) {
    Share& share = **over_quota_.begin();
    if (!HasExcessInputs(share)) {
      over_quota_.erase(over_quota_.begin());
      continue;
    }
    Resident& oldest = *share.inputs.Lowest();
    CountEviction(oldest);
    DropBlock(oldest);
    return true;
  }
  return false;
}

void Tiers::MoveToShare(Resident& resident, std::shared_ptr<Share> share) {
  if (CacheQueue* const queue = std::exchange(resident.share_queue_, nullptr))
    queue->Remove(resident.slot_);
  if (resident.share_ != nullptr) resident.share_->members.erase(&resident);
  if (share != nullptr) share->members.insert(&resident);
  resident.Join(std::move(share));
}

void Tiers::Revoke(Resident& resident) {
  resident.is_revoked_ = true;
  if (!resident.usage_.next_step.has_value()) Discard(resident);
}

std::optional<std::vector<std::shared_ptr<Resident>>> Tiers::Dissolve(Share& share) {
  const auto is_moving = [](Resident* member) {
    return member->is_loading_ || member->is_spilling_;
  };
  if (std::ranges::any_of(share.members, is_moving)) return std::nullopt;
  absl::erase_if(over_quota_, [&](const auto& over) { return over.get() == &share; });
  std::vector<std::shared_ptr<Resident>> results;
  for (Resident* member : std::exchange(share.members, {})) {
    if (!member->has_source()) {
      results.push_back(member->shared_from_this());
      continue;
    }
    if (!member->is_pinned()) DropBlock(*member);
    DropCopy(*member);
    MoveToShare(*member, nullptr);
  }
  return results;
}

}  // namespace weir
