// Sums over the ranks, from the package.

#include <iostream>

#include "weir/distributed.h"
#include "weir/weir.h"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that fails the test.
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  {
    const auto runtime = weir::Runtime::Create({.device = weir::DeviceKind::kCpu}).value();
    const auto group = weir::Group::Create(*runtime, MPI_COMM_WORLD).value();
    const double sum =
        runtime->GetScalar(group->AllReduce(weir::Fill(1, 1, group->rank() + 1))).value();
    if (group->rank() == 0) std::cout << sum << '\n';
  }
  MPI_Finalize();
}
