// Makes this rank's MPI calls fail, through MPI's profiling interface.

#ifndef WEIR_TESTS_SCALING_FAULTY_MPI_H_
#define WEIR_TESTS_SCALING_FAULTY_MPI_H_

#include <cstdint>

namespace weir {

enum class MpiFault : uint8_t {
  kNone,
  kGatherFails,  // MPI_Iallgather returns an error, and so on.
  kReduceFails,
  kBroadcastFails,
  kBarrierFails,
  kReceiveFails,
  kReduceFailsLater,  // MPI_Iallreduce begins, and MPI_Test then returns an error for it.
  kReduceIsLost,      // It seems to begin, and never does.
  kAllCallsFail,
  kGatherBlocks,  // MPI_Iallgather does not return while this fault is set.
};

// Thread-safe.
void SetMpiFault(MpiFault fault);

// Begins the MPI_Iallreduce that was lost, and waits for it. Says whether it succeeded.
bool FinishLostReduce();
// The buffer that the last MPI_Iallreduce was to write.
const void* LastReduceResult();
// How many communicators have been freed.
int FreedCommunicators();

}  // namespace weir

#endif  // WEIR_TESTS_SCALING_FAULTY_MPI_H_
