#include "device/cuda/launching.h"

namespace weir {
namespace {

thread_local cudaGraph_t building = nullptr;
thread_local cudaGraphNode_t last_node = nullptr;

// Calls one of CUDA's cudaGraphAdd functions, for a node that follows the last.
cudaError_t Append(auto add, auto... parameters) {
  cudaGraphNode_t before = last_node;
  return add(&last_node, building, before != nullptr ? &before : nullptr, before != nullptr ? 1 : 0,
             parameters...);
}

}  // namespace

GraphBuilding::GraphBuilding(cudaGraph_t graph) {
  building = graph;
  last_node = nullptr;
}

GraphBuilding::~GraphBuilding() { building = nullptr; }

cudaError_t LaunchKernel(cudaStream_t stream, const void* kernel, dim3 grid, dim3 block,
                         void** arguments, size_t shared_bytes) {
  if (building == nullptr)
    return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
  const cudaKernelNodeParams node = {const_cast<void*>(kernel), grid, block,
                                     static_cast<unsigned>(shared_bytes), arguments};
  return Append(cudaGraphAddKernelNode, &node);
}

cudaError_t CopyOnDevice(cudaStream_t stream, void* to, const void* from, size_t bytes) {
  if (building == nullptr)
    return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
  return Append(cudaGraphAddMemcpyNode1D, to, from, bytes, cudaMemcpyDeviceToDevice);
}

cudaError_t ZeroOnDevice(cudaStream_t stream, void* to, size_t bytes) {
  if (building == nullptr) return cudaMemsetAsync(to, 0, bytes, stream);
  const cudaMemsetParams node = {.dst = to, .elementSize = 1, .width = bytes, .height = 1};
  return Append(cudaGraphAddMemsetNode, &node);
}

}  // namespace weir
