#include "tests/support/tasks.h"

#include <atomic>
#include <bit>
#include <cstring>
#include <thread>

#include "tests/support/signals_cuda.h"

namespace weir {

void SetBytes(CUstream_st* stream, const View& output, uint8_t byte) {
  if (stream != nullptr) {
    cudaMemsetAsync(output.data, byte, output.bytes(), stream);
  } else {
    std::memset(output.data, byte, output.bytes());
  }
}

void SetBytes(const TaskContext& context, const View& output, uint8_t byte) {
  SetBytes(context.stream, output, byte);
}

HostMatrix ReadCells(CUstream_st* stream, const View& cells) {
  const auto copy = std::make_shared<double[]>(cells.cells());
  if (stream != nullptr) {
    cudaMemcpyAsync(copy.get(), cells.data, cells.bytes(), cudaMemcpyDeviceToHost, stream);
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  } else {
    std::memcpy(copy.get(), cells.data, cells.bytes());
  }
  return HostMatrix::Shared(cells, copy);
}

double OfBytes(uint8_t byte) { return std::bit_cast<double>(byte * 0x0101010101010101UL); }

Flag::Flag(TestDevice device) : word_(std::make_shared<int>(0)) {
  if (device != TestDevice::kCuda) return;
  void* mapped = nullptr;
  EXPECT_EQ(cudaHostAlloc(&mapped, sizeof(int), cudaHostAllocMapped), cudaSuccess);
  // Never freed, because that would wait for the whole device.
  word_ = {static_cast<int*>(mapped), [](int*) {}};
  *word_ = 0;
}

void Flag::Raise() const { std::atomic_ref<int>(*word_).store(1); }

bool Flag::Await() const {
  for (int naps = 0; naps < 100000 && std::atomic_ref(*word_) == 0; ++naps) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return std::atomic_ref(*word_) != 0;
}

Matrix Flag::RaiseAndAwait(const Flag& awaited) const {
  const Task task({.name = "RaiseAndAwait"}, [raised = *this, awaited](const TaskContext& context) {
    auto* met = context.outputs[0].as<double>();
    if (context.device == DeviceKind::kCuda) {
      CudaRaiseAndAwait(context.stream, raised.word_.get(), awaited.word_.get(), met);
    } else {
      raised.Raise();
      *met = awaited.Await() ? 1 : 0;
    }
    return absl::OkStatus();
  });
  return task.Apply({}, {1, 1});
}

}  // namespace weir
