// Several processes that work on one problem, over MPI and NCCL. Link //:distributed.

#ifndef WEIR_DISTRIBUTED_H_
#define WEIR_DISTRIBUTED_H_

#include <mpi.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "weir/reductions.h"
#include "weir/runtime.h"
#include "weir/sorting.h"
#include "weir/structure.h"

#pragma GCC visibility push(default)
namespace weir {

enum class Transport : uint8_t {
  // Only as an option: NCCL if every rank has a GPU of its own, on which no other group of its
  // process uses NCCL, and otherwise MPI.
  kAuto,
  kMpi,  // Through host memory.
  kNccl,
};

struct GroupOptions {
  int device = 0;  // A position in Runtime::devices(). Results are held there.
  Transport transport = Transport::kAuto;

  // When one of these passes on any rank, the group fails on all. Each is at least a second, and
  // may be infinite.
  //
  // How long a rank may be silent, and how long an exchange that all ranks have begun may take:
  // through MPI, each 16 MiB of it. A thread of the group sends heartbeats, so a rank that is busy,
  // or late for a call, is not silent.
  absl::Duration patience = absl::Minutes(1);
  // How long Create() waits for the other ranks to call it, and then for NCCL's set-up.
  absl::Duration create_timeout = absl::Minutes(30);
  // How long a rank whose input is ready waits for the others to make the call and compute theirs.
  absl::Duration call_timeout = absl::InfiniteDuration();
};

// The ranks of a communicator, each with a runtime of its own.
//
// Every rank must make the same collective calls in the same order, so give each thread its own
// group. A call starts at once and returns a held Matrix to build on. It takes place whether or not
// the result is used, and whatever is cached. It waits only if 64 earlier ones are unfinished.
//
// If an input fails or is cancelled on one rank, or the ranks' calls do not match, the result fails
// on all of them, and the group can still be used. Sparse inputs are made dense.
//
// If MPI or NCCL fails on one rank, or a rank exits, dies or stalls, the group fails on all. Its
// unfinished and later calls then give the first cause.
class Group {
 public:
  // Waits for all ranks. MPI must have been initialised with MPI_THREAD_MULTIPLE. The communicator
  // is duplicated. Destroy the group before the runtime, and before MPI_Finalize().
  static absl::StatusOr<std::unique_ptr<Group>> Create(Runtime& runtime, MPI_Comm communicator,
                                                       const GroupOptions& options = {});

  // Waits for this rank's calls, and for each other rank's next. If that is not its destructor too,
  // it fails, as do all after it. A group that has failed waits for no other rank.
  ~Group();

  int rank() const;
  int size() const;
  Transport transport() const;

  // The sum of all ranks' matrices, which are dense and have one shape. 16-bit cells are added as
  // floats and rounded once. Integers keep their type, and wrap round.
  Matrix AllReduce(const Matrix& x, const SubmitOptions& options = {});
  // The root's matrix. On the other ranks `x` gives only the shape, and is not computed.
  Matrix Broadcast(const Matrix& x, int root, const SubmitOptions& options = {});
  // All ranks' matrices, stacked in order. Without `total_rows`, each has as many rows as this one.
  Matrix AllGather(const Matrix& x, std::optional<int64_t> total_rows = {},
                   const SubmitOptions& options = {});

  // Gives every rank the error of the first that has one, such as a file that it could not read.
  Future<void> Agree(absl::Status status);

 private:
  friend class RowPartitioned;
  struct [[gnu::visibility("hidden")]] Impl;

  explicit Group(std::unique_ptr<Impl> impl);

  const std::unique_ptr<Impl> impl_;
};

// A matrix whose rows lie on the ranks of a group, in their order. A rank may have none. Cheap to
// copy. The group must outlive it.
class RowPartitioned {
 public:
  // A collective that waits. `local` is this rank's rows.
  static absl::StatusOr<RowPartitioned> Create(Group& group, Matrix local);

  int64_t rows() const { return rows_; }  // On all ranks together.
  int64_t cols() const { return local_.cols(); }
  const Matrix& local() const { return local_; }
  Range local_rows() const { return own_; }
  Group& group() const { return *group_; }

  // These two need no other rank. Errors are carried by local(), to the next collective.
  //
  // A matrix with the same partition, such as x.With(MatMul(x.local(), w)).
  RowPartitioned With(const Matrix& local) const;
  // Some rows, stacked. The ranges must ascend, and must not overlap.
  RowPartitioned Rows(absl::Span<const Range> ranges) const;

 private:
  RowPartitioned(Group& group, Matrix local, Range own, int64_t rows)
      : group_(&group), local_(std::move(local)), own_(own), rows_(rows) {}

  Group* group_;
  Matrix local_;
  Range own_;
  int64_t rows_;
};

// These are collectives, and give every rank the whole result.

Matrix Gather(const RowPartitioned& x, const SubmitOptions& options = {});
// X'X, and X'Y for a Y with the same partition.
Matrix Gram(const RowPartitioned& x, const SubmitOptions& options = {});
Matrix CrossProduct(const RowPartitioned& x, const RowPartitioned& y,
                    const SubmitOptions& options = {});
// X' slope(Xw), the gradient of a loss that is a sum over rows. `slope` gets this rank's rows of
// Xw.
Matrix Gradient(const RowPartitioned& x, const Matrix& w,
                const std::function<Matrix(const Matrix&)>& slope,
                const SubmitOptions& options = {});

// Over Axis::kAll or kEachCol, and otherwise as in reductions.h.
Matrix Sum(const RowPartitioned& x, Axis axis = Axis::kAll, const SubmitOptions& options = {});
Matrix Mean(const RowPartitioned& x, Axis axis = Axis::kAll, const SubmitOptions& options = {});
Matrix Variance(const RowPartitioned& x, Axis axis = Axis::kAll,
                Estimator estimator = Estimator::kPopulation, const SubmitOptions& options = {});
Matrix Min(const RowPartitioned& x, Axis axis = Axis::kAll, const SubmitOptions& options = {});
Matrix Max(const RowPartitioned& x, Axis axis = Axis::kAll, const SubmitOptions& options = {});

// The k largest cells of each column, as TopK() of the whole matrix gives them. Only k rows leave
// each rank.
TopKResult TopK(const RowPartitioned& x, int64_t k, const SubmitOptions& options = {});

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_DISTRIBUTED_H_
