// A private MPI communicator, which carries the ranks' votes and cells in host memory.

#ifndef WEIR_DISTRIBUTED_COMMUNICATOR_H_
#define WEIR_DISTRIBUTED_COMMUNICATOR_H_

#include <mpi.h>

#include <memory>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "distributed/channel.h"

namespace weir {

// Used by one thread at a time. MPI's errors are returned.
class Communicator final : public Channel {
 public:
  static absl::StatusOr<std::unique_ptr<Communicator>> Duplicate(MPI_Comm users);
  ~Communicator() override;

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Every rank's item. Other ranks may be long in coming, so it naps where MPI would spin.
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  absl::StatusOr<std::vector<T>> Poll(const T& own) {
    std::vector<T> all(size_);
    WEIR_RETURN_IF_ERROR(PollBytes(&own, all.data(), sizeof(T)));
    return all;
  }

  // The error of the first rank that has one.
  absl::Status Agree(const absl::Status& own);

  absl::Status Sum(const void* from, const View& to) override;
  absl::Status Broadcast(const void* from, void* to, size_t bytes, int root) override;

 private:
  explicit Communicator(MPI_Comm own) : own_(own) {}
  absl::Status PollBytes(const void* own, void* all, int bytes);

  MPI_Comm own_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_COMMUNICATOR_H_
