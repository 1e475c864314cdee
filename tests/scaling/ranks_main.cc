// Runs GoogleTest on each of MPI's ranks.

#include <gmock/gmock.h>
#include <mpi.h>

#include "absl/flags/parse.h"

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  testing::InitGoogleMock(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  const int code = RUN_ALL_TESTS();
  MPI_Finalize();
  return code;
}
