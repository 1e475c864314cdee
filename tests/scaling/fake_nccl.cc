#include "tests/scaling/fake_nccl.h"

#include <unistd.h>

#include <cstring>

namespace weir {

FakeNccl& FakeNccl::Get() {
  static FakeNccl fake;
  return fake;
}

void FakeNccl::Reset() {
  returned = ncclInProgress;
  state = ncclSuccess;
  is_kernel_running = does_abort_block = is_non_blocking = false;
  aborts = 0;
}

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId*) { return ncclSuccess; }

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int, ncclUniqueId, int,
                                    ncclConfig_t* config) {
  FakeNccl& fake = FakeNccl::Get();
  fake.is_non_blocking = config->blocking == 0;
  if (fake.returned == ncclInProgress) *comm = reinterpret_cast<ncclComm_t>(&fake);
  return fake.returned;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* state) {
  *state = FakeNccl::Get().state;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t) {
  while (FakeNccl::Get().does_abort_block) usleep(1000);
  ++FakeNccl::Get().aborts;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() { return ncclSuccess; }
ncclResult_t ncclGroupEnd() { return FakeNccl::Get().returned; }

ncclResult_t ncclAllReduce(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t,
                           cudaStream_t) {
  return ncclSuccess;
}

// Each process has a card of its own.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  const pid_t own = getpid();
  std::memcpy(&properties->uuid, &own, sizeof own);
  properties->pciBusID = own;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t) {
  return FakeNccl::Get().is_kernel_running ? cudaErrorNotReady : cudaSuccess;
}

// Only cuDeviceGet is reached, since it fails.
cudaError_t cudaGetDriverEntryPointByVersion(const char*, void** function, unsigned,
                                             unsigned long long,  // NOLINT(google-runtime-int)
                                             cudaDriverEntryPointQueryResult*) {
  *function = reinterpret_cast<void*>(+[](int*, int) { return 1; });
  return cudaSuccess;
}

}  // extern "C"
}  // namespace weir
