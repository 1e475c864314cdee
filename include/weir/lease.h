// Direct access to matrices' memory, and the one mutable thing. See Runtime::Acquire.

#ifndef WEIR_LEASE_H_
#define WEIR_LEASE_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weir/device_info.h"
#include "weir/future.h"
#include "weir/host_matrix.h"
#include "weir/matrix.h"

namespace weir {
class LeaseCall;
}  // namespace weir

#pragma GCC visibility push(default)
namespace weir {

// A matrix that can be replaced or written. Each write makes a new version with a new key, so
// requests in flight keep the version that they started with, and reuse never serves an old one.
// Thread-safe. Copies are the same variable.
class Variable {
 public:
  explicit Variable(Matrix initial);
  Variable(const Variable&) = default;
  Variable& operator=(const Variable&) = default;

  // The last committed version, whatever a writer is doing, unless that asked for
  // LeaseOptions::in_place.
  Matrix Snapshot() const;

  // Makes `value` the current version, after the writers that came before. With none, it is current
  // on return.
  Future<void> Assign(Matrix value);

 private:
  friend class Compiled;
  friend class LeaseCall;
  struct [[gnu::visibility("hidden")]] State;

  std::shared_ptr<State> state_;
};

struct LeaseOptions {
  std::string label = "Lease";  // For errors, statistics and profiles.
  size_t scratch_bytes = 0;     // Counted against the budget.
  int device = 0;               // A position in Runtime::devices().
  // If set, each variable that is modified becomes sparse with this many entries. Its arrays then
  // start out as garbage. A sparse variable is checked when it is committed.
  std::optional<int64_t> entries;
  // A cudaStream_t of your own, to be the lease's stream(). It is made to wait for the operands, so
  // the lease can be granted while the device is still computing them.
  std::optional<CUstream_st*> stream;
  // Write a variable in its own block, and not in a copy, if no snapshot or graph can see its
  // version. That version is then gone: Snapshot() gives an error until Commit() has completed, and
  // a lease that is dropped after modifies() was called leaves one until the variable is assigned.
  bool in_place = false;
};

struct LeasedMatrix : View {
  bool copied = false;     // Getting it here took an upload, or a copy of the old version.
  bool allocated = false;  // It took a new block.
};

// Keeps matrices in device memory. Move-only, and used by one thread at a time.
//
// Enqueue work on stream(), which Weir does not use and which is ordered after the operands. Ending
// the lease does not wait: the memory is released once that stream has finished. On the CPU the
// stream is null and the memory is ready. It takes no thread.
//
// It may outlive its runtime, and its memory stays valid for as long as it lives. A write then
// cannot be committed, and ending the lease waits for the stream.
class DeviceLease {
 public:
  DeviceLease() = default;
  DeviceLease(DeviceLease&& other) noexcept { *this = std::move(other); }
  DeviceLease& operator=(DeviceLease&& other) noexcept;

  const std::vector<LeasedMatrix>& reads() const { return reads_; }
  // Each starts out with its variable's cells.
  const std::vector<LeasedMatrix>& modifies() const;
  void* scratch() const { return scratch_; }
  CUstream_st* stream() const { return stream_; }

  // Ends the lease, and completes once the stream has finished and the variables have their new
  // versions. A lease that is only destroyed changes nothing.
  Future<void> Commit() &&;

 private:
  friend class LeaseCall;

  struct [[gnu::visibility("hidden")]] State;

  std::vector<LeasedMatrix> reads_, modifies_;
  void* scratch_ = nullptr;
  CUstream_st* stream_ = nullptr;
  std::shared_ptr<State> state_;
  Future<void> published_;
};

struct HostLease {
  HostMatrix cells;
  bool copied = false;  // If not, they are the cells that an input or the host cache has.
};

// Where a value is at one moment. It may be in several places, or in none.
struct Location {
  bool on_device = false;
  bool on_host = false;  // As an input's cells, or in the host cache.
  bool on_disk = false;
  bool in_use = false;  // Leased or being copied, so it cannot be evicted.
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_LEASE_H_
