#include "device/cuda/launching.h"

namespace weir {
namespace {

thread_local cudaGraph_t building = nullptr;
thread_local cudaGraphNode_t last_node = nullptr;

// Calls one of CUDA's cudaGraphAdd functions, for a node that follows the last.
cudaError_t Append(Start start, auto add, auto... parameters) {
  cudaGraphNode_t before = last_node;
  cudaError_t error = add(&last_node, building, nullptr, 0, parameters...);
  if (error != cudaSuccess || before == nullptr) return error;
  cudaGraphNodeType type = {};
  error = cudaGraphNodeGetType(before, &type);
  if (error != cudaSuccess) return error;
  cudaGraphEdgeData edge = {};
  if (start == Start::kEarly && type == cudaGraphNodeTypeKernel) {
    edge.from_port = cudaGraphKernelNodePortProgrammatic;
    edge.type = cudaGraphDependencyTypeProgrammatic;
  }
  return cudaGraphAddDependencies(building, &before, &last_node, &edge, 1);
}

}  // namespace

GraphBuilding::GraphBuilding(cudaGraph_t graph) {
  building = graph;
  last_node = nullptr;
}

GraphBuilding::~GraphBuilding() { building = nullptr; }

Start EarliestStart(const void* kernel) {
  cudaFuncAttributes attributes;
  const bool awaits =
      cudaFuncGetAttributes(&attributes, kernel) == cudaSuccess && attributes.ptxVersion >= 90;
  return awaits ? Start::kEarly : Start::kInTurn;
}

Start EarliestStartInGraph(const void* kernel) {
  return building != nullptr ? EarliestStart(kernel) : Start::kInTurn;
}

cudaError_t LaunchKernel(cudaStream_t stream, const void* kernel, dim3 grid, dim3 block,
                         void** arguments, size_t shared_bytes, Start start) {
  if (building == nullptr) {
    cudaLaunchAttribute early = {.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config = {grid,   block,  shared_bytes,
                                       stream, &early, start == Start::kEarly ? 1U : 0U};
    return cudaLaunchKernelExC(&config, kernel, arguments);
  }
  const cudaKernelNodeParams node = {const_cast<void*>(kernel), grid, block,
                                     static_cast<unsigned>(shared_bytes), arguments};
  return Append(start, cudaGraphAddKernelNode, &node);
}

cudaError_t CopyOnDevice(cudaStream_t stream, void* to, const void* from, size_t bytes) {
  if (building == nullptr)
    return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
  return Append(Start::kInTurn, cudaGraphAddMemcpyNode1D, to, from, bytes,
                cudaMemcpyDeviceToDevice);
}

cudaError_t ZeroOnDevice(cudaStream_t stream, void* to, size_t bytes) {
  if (building == nullptr) return cudaMemsetAsync(to, 0, bytes, stream);
  const cudaMemsetParams node = {.dst = to, .elementSize = 1, .width = bytes, .height = 1};
  return Append(Start::kInTurn, cudaGraphAddMemsetNode, &node);
}

}  // namespace weir
