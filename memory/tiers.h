// Moves values between the device, the host cache and the disk.

#ifndef WEIR_MEMORY_TIERS_H_
#define WEIR_MEMORY_TIERS_H_

#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "memory/block_pool.h"
#include "memory/resident.h"
#include "memory/small_uploads.h"
#include "memory/tracer.h"
#include "memory/transfers.h"
#include "memory/victims.h"

namespace weir {

struct MemoryLimits {
  size_t host_bytes = 0;
  size_t disk_bytes = 0;
  size_t cached_bytes = 0;
  size_t host_cached_bytes = 0;
  size_t cached_values = 0;  // In both tiers.
  EvictionPolicy policy = EvictionPolicy::kNextUse;
};

struct MemoryCounts {
  int64_t evictions = 0;
  size_t evicted_bytes = 0;
  size_t uploaded_bytes = 0;
  size_t spilled_bytes = 0;
  size_t host_bytes = 0;  // Now, as are the rest.
  size_t disk_bytes = 0;
};

// Owned by a device's actor. A block that is on the device and not pinned is listed as a victim or,
// if it is cached, in a CacheQueue. So is a cached value that is only on the host.
//
// Copying a block out only makes it clean. Evicting only drops a clean block. So a value that is
// wanted again on its way out is simply used where it is.
class Tiers {
 public:
  Tiers(Timelines& timelines, BlockPool& pool, Transfers& transfers, SmallUploads small_uploads,
        Tracer& tracer, const MemoryLimits& limits);
  // Requires that nothing is pinned or being copied.
  ~Tiers();

  void Pin(Resident& resident);
  void Unpin(Resident& resident);

  // Gives a pinned resident its block. One that has a clean copy is uploaded into it. After an
  // error it has no block.
  absl::Status Place(Resident& resident, Block block);
  // Moves the block, and one pin, from a value that nobody will read again.
  void HandOver(Resident& from, Resident& to);
  // Takes the block of a pinned value that nothing will read, as BlockPool::GiveAway says.
  std::shared_ptr<void> GiveAway(Resident& resident, CUstream_st* last_user);
  // Lets the block of a pinned value outlive the pool, for as long as the result does. No stream
  // may still be using it, and the device must be stopping.
  std::shared_ptr<void> Surrender(Resident& resident);

  // The copy of a value that has one stays as it is until it is returned, and counts as taken.
  std::shared_ptr<LentCopy> LendCopy(Resident& resident);
  void ReturnCopy(LentCopy& copy);

  int upload_line() const { return upload_line_; }

  // What the policies go by. Each step that is expected to read a value is later forgotten.
  void Expect(Resident& resident, uint64_t step);
  void Forget(Resident& resident, uint64_t step);
  void NoteUse(Resident& resident, uint64_t request);

  // Evicts `bytes`, and says whether it has. If not, it may have started copies that will help.
  bool MakeRoom(size_t bytes);
  // One attempt to move this value off the device. Nothing means that a copy is under way: call
  // again, with the same `has_tried`, which starts as false.
  std::optional<absl::Status> Evict(Resident& resident, bool& has_tried);
  // Frees the host or disk copy of a value that is on the device too. Says whether it had one.
  bool DropSecondCopy(Resident& resident);
  // Whether a lower tier could take that many bytes.
  bool HasRoomBelow(size_t bytes) const { return TargetFor(bytes) != Target::kNowhere; }
  bool is_copying() const { return copies_ > 0; }
  // Whether a host copy that was dropped still waits for its last reload.
  bool is_releasing() const { return releasing_bytes_ > 0; }

  // Why MakeRoom() has failed since the last reset. It gives up on copies after a few failures.
  const absl::Status& obstacle() const { return obstacle_; }
  void ResetObstacle();

  // If values have lately had to be copied out, copies out more before their room is needed.
  void WriteBack();

  // Nobody needs the value now, but it may be wanted again: it goes before any that is needed.
  void MarkCached(Resident& resident, const Worth& worth);
  // Someone needs it again.
  void MarkNeeded(Resident& resident);
  // Nobody can want the value again.
  void Discard(Resident& resident);
  // Frees a cached value's block that suits `bytes`, if there is one that can go at once.
  void Recycle(size_t bytes);
  // Each drops `fraction` of a tier's cached bytes, lowest scores first, and copies nothing.
  void TrimCachedOnDevice(double fraction) { Trim(cached_on_device_, fraction); }
  void TrimCachedOnHost(double fraction) { Trim(cached_on_host_, fraction); }
  // Drops the cached values that are on their way from the device to the host.
  void DropDemoting();
  size_t cached_bytes() const { return cached_on_device_.bytes(); }
  size_t host_cached_bytes() const { return cached_on_host_.bytes(); }

  // Takes a closed share's inputs off the device, unless others are using them, and gives its
  // results, each of which the caller must move or revoke. Nothing, while one is being copied.
  std::optional<std::vector<std::shared_ptr<Resident>>> Dissolve(Share& share);
  // It counts against `share`, which may be null, from now on.
  void MoveToShare(Resident& resident, std::shared_ptr<Share> share);
  // An input that a second account reads counts against none.
  void NoteReader(Resident& resident, const Share* reader) {
    if (resident.has_source() && resident.share_ != nullptr && resident.share_.get() != reader)
      MoveToShare(resident, nullptr);
  }
  // Discards it once the steps that are expected to read it have.
  void Revoke(Resident& resident);

  // What can be had without evicting anything but cached values.
  size_t available_bytes() const {
    return pool_.budget() - std::min(pool_.budget(), pool_.used_bytes() - cached_bytes());
  }
  const MemoryCounts& counts() const { return counts_; }

 private:
  enum class Target : uint8_t { kHost, kDisk, kHostSoon, kNowhere };

  Target TargetFor(size_t bytes) const;
  void CountEviction(const Resident& resident);
  Resident* ChooseVictim(size_t bytes);
  bool StartSpill(Resident& resident);
  void Load(Resident& resident);
  void Spill(Resident& resident, Target target);
  void EndSpill(Resident& resident, const absl::Status& status);

  bool LeaveHistory(Resident& resident);
  void DropBlock(Resident& resident);
  void DropCopy(Resident& resident);
  void ReleaseCopy(LentCopy& copy);

  void List(Resident& resident);
  void Unlist(Resident& resident);

  void QueueCached(Resident& resident);
  void Retire(Resident& resident);
  bool MayDemote(const Resident& resident);
  void EndDemotion(Resident& resident, bool has_copy);
  void DropCached(Resident& resident);
  void Trim(CacheQueue& queue, double fraction);

  void AddToShare(Resident& resident, CacheQueue& queue);
  void HoldToQuotas(const std::shared_ptr<Share>& share);
  bool DropExcessInput();

  void TraceCopy(const char* track, const char* name, const Resident& resident, Ticket end);

  Timelines& timelines_;
  BlockPool& pool_;
  Transfers& transfers_;
  SmallUploads small_uploads_;
  Tracer& tracer_;
  const MemoryLimits limits_;
  const int upload_line_;

  absl::flat_hash_set<std::shared_ptr<Resident>> stored_;  // All that have memory in any tier.
  Victims victims_;
  Victims dirty_;  // The victims that would have to be copied out.
  CacheQueue cached_on_device_, cached_on_host_;
  absl::flat_hash_set<Resident*> demoting_;  // Spilling because they were cached and cold.
  // Inputs with a pinned copy, which is only a convenience and gives way to any other.
  absl::flat_hash_set<Resident*> pinned_inputs_;
  size_t pinned_input_bytes_ = 0;
  // Those whose idle inputs may be past their quotas.
  absl::flat_hash_set<std::shared_ptr<Share>> over_quota_;

  uint64_t uses_ = 0;
  uint64_t latest_request_ = 0;

  int copies_ = 0;
  int uploads_ = 0;  // Not yet enqueued.
  size_t demoting_bytes_ = 0;
  size_t clean_victim_bytes_ = 0;
  size_t spilling_bytes_ = 0;
  size_t releasing_bytes_ = 0;  // Host copies that wait for their last reload.
  int write_back_turns_ = 0;
  int failed_spills_ = 0;
  absl::Status obstacle_;
  MemoryCounts counts_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_TIERS_H_
