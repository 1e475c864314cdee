// Stands in for NCCL, and for the CUDA calls around it, in a program that has no GPU. It moves no
// cells. A test says how each stage ends on this rank.

#ifndef WEIR_TESTS_SCALING_FAKE_NCCL_H_
#define WEIR_TESTS_SCALING_FAKE_NCCL_H_

#include <nccl.h>

#include <atomic>

namespace weir {

struct FakeNccl {
  // The process's only one.
  static FakeNccl& Get();
  void Reset();

  std::atomic<ncclResult_t> returned;  // By the calls that begin a set-up or a collective.
  std::atomic<ncclResult_t> state;     // From ncclCommGetAsyncError.
  std::atomic<bool> is_kernel_running;
  std::atomic<bool> does_abort_block;

  std::atomic<bool> is_non_blocking;  // As the last communicator was asked to be.
  std::atomic<int> aborts;            // That have returned.
};

}  // namespace weir

#endif  // WEIR_TESTS_SCALING_FAKE_NCCL_H_
