// A fixture for tests in which the last of MPI's ranks meets a fault.

#ifndef WEIR_TESTS_SCALING_RANKS_TEST_H_
#define WEIR_TESTS_SCALING_RANKS_TEST_H_

#include <mpi.h>

#include <string>

#include "async/spin.h"
#include "tests/support/matchers.h"
#include "weir/distributed.h"

namespace weir {

inline constexpr absl::Duration kShortPatience = absl::Seconds(2);
// Far above that, and below the default.
inline constexpr absl::Duration kSoon = absl::Seconds(30);

class RanksTest : public testing::Test {
 protected:
  // Past the faults that are injected, and without spinning.
  static void WaitForAllRanks() {
    MPI_Request request = MPI_REQUEST_NULL;
    PMPI_Ibarrier(MPI_COMM_WORLD, &request);
    PollUntil([&] {
      int is_complete = 0;
      PMPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
      return is_complete != 0;
    });
  }

  const int rank_ = OfWorld(MPI_Comm_rank);
  const int size_ = OfWorld(MPI_Comm_size);
  const bool is_last_ = rank_ == size_ - 1;
  const std::string last_ = "rank " + std::to_string(size_ - 1);

 private:
  static int OfWorld(int (*ask)(MPI_Comm, int*)) {
    int answer = 0;
    ask(MPI_COMM_WORLD, &answer);
    return answer;
  }
};

}  // namespace weir

#endif  // WEIR_TESTS_SCALING_RANKS_TEST_H_
