// The collectives that carry the ranks' votes, and cells in host memory, over MPI.

#ifndef WEIR_DISTRIBUTED_COMMUNICATOR_H_
#define WEIR_DISTRIBUTED_COMMUNICATOR_H_

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "distributed/channel.h"
#include "distributed/connection.h"

namespace weir {

// Used by one thread at a time. If MPI fails or a time limit passes, the connection fails.
class Communicator final : private Channel {
 public:
  explicit Communicator(std::unique_ptr<Connection> connection)
      : connection_(std::move(connection)) {}

  Connection& connection() const { return *connection_; }
  int rank() const { return connection_->rank(); }
  int size() const { return connection_->size(); }

  // Every rank's item. Other ranks may be long in coming, so it naps where MPI would spin.
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  absl::StatusOr<std::vector<T>> Poll(const T& own, absl::Duration limit) {
    const auto all = std::make_shared<std::vector<T>>(size(), own);
    WEIR_RETURN_IF_ERROR(GatherInPlace({all, all->data()}, sizeof(T), limit));
    return std::move(*all);
  }

  // The error of the first rank that has one.
  absl::Status Agree(const absl::Status& own, absl::Duration limit);

  // Runs a collective that has passed Judge(). After an error, both blocks may be kept for ever.
  absl::Status Run(absl::Span<const Collective> calls, const std::shared_ptr<const void>& input,
                   const Shape& shape, const std::shared_ptr<void>& result);

 private:
  absl::Status GatherInPlace(const std::shared_ptr<void>& all, int bytes, absl::Duration limit);
  absl::Status Sum(const void* from, const View& to) override;
  absl::Status Broadcast(const void* from, void* to, size_t bytes, int root) override;
  Connection::Operation Piece(std::string_view name) const;

  const std::unique_ptr<Connection> connection_;
  std::shared_ptr<const void> operands_;  // During Run().
};

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_COMMUNICATOR_H_
