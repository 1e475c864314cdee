#include "memory/residency.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "memory/tuning.h"

namespace weir {

Future<Lease> Residency::Acquire(LeaseRequest request) {
  if (const size_t bytes = TotalBytes(request); bytes > pool_.budget()) {
    return Future<Lease>(absl::ResourceExhaustedError(absl::StrCat(
        "needs ", bytes, " bytes at once, and the device budget is ", pool_.budget())));
  }
  if (queue_.empty()) tiers_.ResetObstacle();
  auto [promise, future] = Promise<Lease>::Create();
  Waiter waiter = {.request = std::move(request), .promise = std::move(promise)};
  if (waiter.request.is_short && may_be_passed() &&
      std::ranges::none_of(waiter.request.reads, &Resident::is_in_history)) {
    const auto sizes = Missing(waiter.request);
    const size_t wanted = std::reduce(sizes.begin(), sizes.end());
    waiter.is_passing =
        wanted <= std::min(pool_.budget() - pool_.used_bytes(), MostPassingBytes(pool_.budget()));
    if (waiter.is_passing) queue_.front().passed_bytes += wanted - sizes[0];
  }
  waiter.is_passing ? queue_.push_front(std::move(waiter)) : queue_.push_back(std::move(waiter));
  return std::move(future);
}

bool Residency::may_be_passed() const {
  if (queue_.size() != 1) return false;
  const Waiter& head = queue_.front();
  return (head.revision != nullptr || (!head.request.is_short && tiers_.is_copying())) &&
         head.passed_bytes < MostPassingBytes(pool_.budget());
}

std::optional<Lease> Residency::TryAcquire(LeaseRequest request) {
  if (is_backed_up() || TotalBytes(request) > tiers_.available_bytes()) return std::nullopt;
  auto [promise, granted] = Promise<Lease>::Create();
  Waiter waiter = {.request = std::move(request), .promise = std::move(promise)};
  if (Serve(waiter) != Outcome::kReserved) {
    Unreserve(waiter);
    return std::nullopt;
  }
  Grant(std::move(waiter));
  return *std::move(granted).Get();
}

bool Residency::Pump() {
  bool served = false;
  while (!queue_.empty()) {
    Outcome outcome = Revise(queue_.front());
    if (outcome == Outcome::kReserved) outcome = Serve(queue_.front());
    if (outcome == Outcome::kPreceded) continue;
    if (outcome == Outcome::kWait) break;
    Waiter waiter = std::move(queue_.front());
    queue_.pop_front();
    served = true;
    const bool has_passed = waiter.is_passing;
    if (outcome == Outcome::kReserved) {
      Grant(std::move(waiter));
    } else {
      Refuse(std::move(waiter));
    }
    if (has_passed) continue;
    tiers_.ResetObstacle();
    tiers_.WriteBack();
  }
  return served;
}

absl::InlinedVector<size_t, 6> Residency::Missing(const LeaseRequest& request) {
  absl::InlinedVector<size_t, 6> sizes = {BlockBytes(request.scratch_bytes)};
  for (const auto& write : request.writes) sizes.push_back(write->budget_bytes());
  for (const auto& read : request.reads) {
    if (!read->on_device()) sizes.push_back(BlockBytes(read->bytes()));
  }
  return sizes;
}

// The holder keeps its block if this request reads that too, or if users' code may do so for as
// long as it likes.
Residency::Outcome Residency::Revise(Waiter& waiter) {
  if (waiter.revision != nullptr) {
    const std::optional<absl::Status> ended = waiter.revision->Advance();
    if (!ended.has_value()) return Outcome::kWait;
    waiter.revision = nullptr;
    waiter.revised = *ended;
    if (!ended->ok()) return Outcome::kStuck;
  }
  const Residents& reads = waiter.request.reads;
  const auto is_away = [](const auto& read) { return &read->holder() != read.get(); };
  const auto* const version = std::ranges::find_if(reads, is_away);
  if (version == reads.end()) return Outcome::kReserved;
  Resident& holder = (*version)->holder();
  if (holder.ending_leases_ > 0 && holder.ending_leases_ == holder.open_leases_) {
    waiter.copies_after = waiter.copies_after.value_or(Clock::now() + kEndedLeasePatience);
    if (Clock::now() < waiter.copies_after) return Outcome::kWait;
  }
  const bool copies =
      holder.open_leases_ > 0 || absl::c_linear_search(reads, holder.shared_from_this());
  waiter.revision = std::make_unique<Revision>(tiers_, swapper_, *version, copies);
  queue_.push_front({.request = waiter.revision->Needs(), .promise = waiter.revision->Expect()});
  return Outcome::kPreceded;
}

// A read in a block larger than it needs may be all that keeps a request from fitting. It is then
// evicted, and comes back in a block of its own size. So it does for a user's lease, which must
// take no more than it asks for.
Residency::Outcome Residency::Serve(Waiter& waiter) {
  const Residents& reads = waiter.request.reads;
  if (waiter.request.is_open_ended) waiter.unpadded = waiter.unpadded.value_or(0);
  if (!waiter.unpadded.has_value()) {
    const Outcome outcome = Reserve(waiter);
    if (outcome != Outcome::kStuck || std::ranges::none_of(reads, &Resident::is_padded))
      return outcome;
    Unreserve(waiter);
    waiter.unpadded = 0;
  }
  for (size_t& next = *waiter.unpadded; next < reads.size(); ++next) {
    if (reads[next]->is_padded() &&
        !tiers_.Evict(*reads[next], waiter.has_tried_evicting).has_value()) {
      return Outcome::kWait;
    }
    waiter.has_tried_evicting = false;
  }
  return Reserve(waiter);
}

Residency::Outcome Residency::Reserve(Waiter& waiter) {
  // An upload that fails takes its block away, so what is missing may have changed.
  for (Block& block : std::exchange(waiter.taken, {})) pool_.Give(std::move(block));
  if (!std::exchange(waiter.has_pins, true)) {
    for (const auto& read : waiter.request.reads) tiers_.Pin(*read);
  }
  for (const auto& [from, to] : waiter.request.handovers) {
    if (from->is_spilling_) return Outcome::kWait;
  }
  const auto sizes = Missing(waiter.request);
  size_t wanted = std::reduce(sizes.begin(), sizes.end());
  for (size_t bytes : sizes) {
    if (bytes == 0) continue;
    const bool lacks_spares = pool_.spare_bytes() + bytes <= FewSpareBytes(pool_.budget()) &&
                              !pool_.CanTakeAtOnce(bytes, waiter.request.stream);
    if (lacks_spares || pool_.used_bytes() + wanted > pool_.budget()) tiers_.Recycle(bytes);
  }
  if (const size_t total = pool_.used_bytes() + wanted; total > pool_.budget()) {
    const Outcome room = MakeRoom(total - pool_.budget(), waiter);
    if (room != Outcome::kReserved) return room;
  }
  while (waiter.taken.size() < sizes.size()) {
    const size_t index = waiter.taken.size();
    const bool is_read = index > waiter.request.writes.size();
    const bool may_pad = !waiter.request.is_open_ended && tiers_.HasRoomBelow(sizes[index]);
    const int64_t allocations = pool_.allocations();
    auto block = pool_.Take(sizes[index], is_read ? tiers_.upload_line() : waiter.request.stream,
                            may_pad ? pool_.budget() - pool_.used_bytes() - wanted : 0);
    waiter.request.allocations += pool_.allocations() - allocations;
    if (block.ok()) {
      if (!block->has_value()) return Outcome::kWait;
      waiter.taken.push_back(**std::move(block));
      wanted -= sizes[index];
      continue;
    }
    // The device has less than the budget promised: give it back all that we can, and try again.
    waiter.refusal = block.status();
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
  const size_t before = pool_.used_bytes();
  while (!tiers_.MakeRoom(bytes - (before - pool_.used_bytes()))) {
    if (tiers_.is_copying() || closed_leases_ > 0) return Outcome::kWait;
    // Its own inputs must stay on the device, so their copies below can make way for other values.
    const auto drops_copy = [&](const auto& read) { return tiers_.DropSecondCopy(*read); };
    if (std::ranges::none_of(waiter.request.reads, drops_copy)) return Outcome::kStuck;
  }
  return Outcome::kReserved;
}

void Residency::Grant(Waiter waiter) {
  auto block = std::make_move_iterator(waiter.taken.begin());
  Block scratch = *block++;
  absl::Status status;
  for (const auto& write : waiter.request.writes) {
    tiers_.Pin(*write);
    status.Update(tiers_.Place(*write, *block++));
  }
  absl::InlinedVector<Resident*, 4> loading;
  for (const auto& read : waiter.request.reads) {
    if (!read->on_device()) status.Update(tiers_.Place(*read, *block++));
    tiers_.NoteUse(*read, waiter.request.request);
    if (read->is_loading_) loading.push_back(read.get());
  }
  ++(waiter.request.is_open_ended ? open_leases_ : closed_leases_);
  if (waiter.request.is_open_ended) CountOpen(waiter.request, 1);
  Lease lease(*this, std::move(waiter.request), std::move(scratch));
  if (!status.ok()) return waiter.promise.Set(status);
  if (loading.empty()) return waiter.promise.Set(std::move(lease));

  struct Arrival {
    Promise<Lease> promise;
    Result<Lease> lease;
    size_t missing;
  };
  auto arrival =
      std::make_shared<Arrival>(std::move(waiter.promise), std::move(lease), loading.size());
  for (Resident* read : loading) {
    read->on_loaded_.emplace_back([arrival](const absl::Status& upload) {
      if (!upload.ok()) arrival->lease = upload;
      if (--arrival->missing == 0) arrival->promise.Set(std::move(arrival->lease));
    });
  }
}

void Residency::Unreserve(Waiter& waiter) {
  waiter.revision = nullptr;
  for (Block& block : std::exchange(waiter.taken, {})) pool_.Give(std::move(block));
  if (!std::exchange(waiter.has_pins, false)) return;
  for (const auto& read : waiter.request.reads) tiers_.Unpin(*read);
}

void Residency::Refuse(Waiter waiter) {
  Unreserve(waiter);
  if (!waiter.revised.ok()) return waiter.promise.Set(waiter.revised);
  absl::Status cause = tiers_.obstacle();
  cause.Update(waiter.refusal);
  if (open_leases_ > 0) {
    cause = absl::UnavailableError(absl::StrCat(cause.message(), cause.ok() ? "" : "; ",
                                                "leases or blocking tasks hold the rest"));
  }
  cause.Update(absl::ResourceExhaustedError("nothing can be evicted"));
  waiter.promise.Set(
      Annotate(cause, absl::StrCat("cannot find ", TotalBytes(waiter.request),
                                   " bytes within the device budget of ", pool_.budget())));
}

void Residency::FailWaiting(const absl::Status& status) {
  for (Waiter& waiter : std::exchange(queue_, {})) {
    Unreserve(waiter);
    waiter.promise.Set(status);
  }
}

// A value that several leases read is counted once.
void Residency::CountOpen(const LeaseRequest& request, int change) {
  size_t bytes = TotalBytes(request);
  for (const auto& read : request.reads) {
    const int before = read->open_leases_.fetch_add(change, std::memory_order_relaxed);
    if (std::min(before, before + change) > 0) bytes -= read->budget_bytes();
  }
  open_bytes_ = change > 0 ? open_bytes_ + bytes : open_bytes_ - bytes;
}

void Residency::Release(const LeaseRequest& request, Block scratch) {
  if (request.is_open_ended) CountOpen(request, -1);
  if (request.is_ending) {
    --ending_leases_;
    for (const auto& read : request.reads) --read->ending_leases_;
  }
  pool_.Give(std::move(scratch));
  for (const auto& read : request.reads) tiers_.Unpin(*read);
  for (const auto& write : request.writes) tiers_.Unpin(*write);
  --(request.is_open_ended ? open_leases_ : closed_leases_);
}

}  // namespace weir
