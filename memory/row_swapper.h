// Changes a few rows of a block in place.

#ifndef WEIR_MEMORY_ROW_SWAPPER_H_
#define WEIR_MEMORY_ROW_SWAPPER_H_

#include <memory>
#include <vector>

#include "device/device.h"
#include "memory/history.h"
#include "memory/lease.h"

namespace weir {

// Owned by a device's actor. It has a stream and pinned slots, from its first use. One launch swaps
// a slot's rows with a block's, so whatever fails short of the device loses neither.
class RowSwapper {
 public:
  // Swaps row `rows[i]` of `matrix` with row i of `cells`. Only a GPU's launch can fail.
  using Swap = absl::Status (*)(const StreamContext&, void* matrix, size_t row_bytes,
                                absl::Span<const int64_t> rows, void* cells);

  RowSwapper(Device& device, Timelines& timelines, Swap swap)
      : device_(device), timelines_(timelines), swap_(swap) {}

  // Comes before the rest.
  absl::Status Open();

  bool has_slot() const { return !free_slots_.empty(); }
  // Launches a swap of as many of `rows`, which are from RowsTowards(), as a slot takes. It comes
  // after all work on `block`, which is the history's.
  absl::Status SwapSome(const std::shared_ptr<History>& history, RowSet& rows, Block& block);

  // Copies the lease's one read to its one write.
  absl::Status Copy(Lease& lease, const Resident& from, const Resident& to);

 private:
  Device& device_;
  Timelines& timelines_;
  const Swap swap_;
  int line_ = kNoStream;
  std::shared_ptr<void> slots_;
  std::vector<char*> free_slots_;
  absl::Status launch_failure_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_ROW_SWAPPER_H_
