// Launches that can be put into a CUDA graph without capturing a stream. While any stream is being
// captured, another thread's cudaDeviceSynchronize() fails or crashes, and the program around Weir
// may call that at any time.

#ifndef WEIR_DEVICE_CUDA_LAUNCHING_H_
#define WEIR_DEVICE_CUDA_LAUNCHING_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace weir {

// While one lives, the calls below enqueue nothing on its thread. They add to `graph`, in order.
class GraphBuilding {
 public:
  explicit GraphBuilding(cudaGraph_t graph);
  ~GraphBuilding();
  GraphBuilding(const GraphBuilding&) = delete;
  GraphBuilding& operator=(const GraphBuilding&) = delete;
};

// An early kernel is started while the one ahead of it drains, which hides part of its launch.
enum class Start : uint8_t { kInTurn, kEarly };

// For a kernel that begins with AwaitEarlierKernels(), which is empty in code for older cards.
Start EarliestStart(const void* kernel);
// The same if a graph is being built. Asking costs more than one launch on a stream would gain.
Start EarliestStartInGraph(const void* kernel);

cudaError_t LaunchKernel(cudaStream_t stream, const void* kernel, dim3 grid, dim3 block,
                         void** arguments, size_t shared_bytes, Start start);
cudaError_t CopyOnDevice(cudaStream_t stream, void* to, const void* from, size_t bytes);
cudaError_t ZeroOnDevice(cudaStream_t stream, void* to, size_t bytes);

// Start::kEarly is for a kernel that begins with AwaitEarlierKernels(), and counts only in a graph.
template <Start kStart = Start::kInTurn, typename... Parameters>
cudaError_t Launch(cudaStream_t stream, void (*kernel)(Parameters...), dim3 grid, dim3 block,
                   const std::type_identity_t<Parameters>&... arguments) {
  const void* addresses[] = {&arguments...};
  const void* const function = reinterpret_cast<const void*>(kernel);
  return LaunchKernel(stream, function, grid, block, const_cast<void**>(addresses), 0,
                      kStart == Start::kEarly ? EarliestStartInGraph(function) : kStart);
}

}  // namespace weir

#endif  // WEIR_DEVICE_CUDA_LAUNCHING_H_
