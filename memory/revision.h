// Makes a version the holder of its history's block.

#ifndef WEIR_MEMORY_REVISION_H_
#define WEIR_MEMORY_REVISION_H_

#include <memory>
#include <optional>

#include "memory/row_swapper.h"
#include "memory/tiers.h"
#include "weir/future.h"

namespace weir {

// Owned by a device's actor, for the request at the head of the queue for leases. Meanwhile no
// other lease may be granted on that history.
//
// It takes the block from the holder, once the holder's leases have ended. Swaps then follow the
// launched readers on the device. Until the last is launched, the block belongs to a resident that
// is no version, and it stays there if one fails. So no version ever has cells that are not its
// own.
class Revision {
 public:
  // If it `copies`, the holder keeps its block, and the version's history goes on in another.
  Revision(Tiers& tiers, RowSwapper& swapper, std::shared_ptr<Resident> version, bool copies);
  Revision(const Revision&) = delete;
  Revision& operator=(const Revision&) = delete;
  ~Revision();

  // The lease that it starts from.
  LeaseRequest Needs() const;
  Promise<Lease> Expect();

  // Does what it can without waiting. Nothing, until it has ended.
  std::optional<absl::Status> Advance();

 private:
  absl::Status TakeBlock();
  void HandOver(Resident& from, Resident& to);

  Tiers& tiers_;
  RowSwapper& swapper_;
  const std::shared_ptr<Resident> version_;
  const std::shared_ptr<Resident> source_;  // The holder, at the start.
  const std::shared_ptr<Resident> interim_;
  const bool copies_;
  Future<Lease> lease_;
  Resident* pinned_ = nullptr;  // Once it has taken the block, whichever has that.
};

}  // namespace weir

#endif  // WEIR_MEMORY_REVISION_H_
