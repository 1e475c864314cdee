// A C interface, through which Python hands tensors to Weir and gets results back.

#include <cuda_runtime_api.h>
#include <dlpack/dlpack.h>

#include <cstring>
#include <string>
#include <vector>

#include "weir/dnn.h"
#include "weir/weir.h"

namespace {

using weir::Matrix;
using weir::Tensor;

std::unique_ptr<weir::Runtime> runtime;
std::string last_error;

// Copies its input, and writes where both lie to `addresses`.
Matrix Probe(const Matrix& x, int64_t* addresses) {
  return weir::Task({.name = "Probe"},
                    [addresses](const weir::TaskContext& task) {
                      const weir::View& from = task.inputs[0];
                      void* const to = task.outputs[0].data;
                      addresses[0] = reinterpret_cast<intptr_t>(from.data);
                      addresses[1] = reinterpret_cast<intptr_t>(to);
                      if (task.stream == nullptr) std::memcpy(to, from.data, from.bytes());
                      if (task.stream != nullptr)
                        cudaMemcpyAsync(to, from.data, from.bytes(), cudaMemcpyDefault,
                                        task.stream);
                      return absl::OkStatus();
                    })
      .Apply({x}, x.shape());
}

// `numbers` is a stride, a padding, and a dilation or a window.
Matrix Apply(std::string_view name, const std::vector<Tensor>& in, int64_t* numbers) {
  const weir::ConvOptions conv = {
      {numbers[0], numbers[1]}, {numbers[2], numbers[3]}, {numbers[4], numbers[5]}};
  const weir::PoolOptions pool = {conv.dilation, conv.stride, conv.padding};
  if (name == "probe") return Probe(in[0].matrix, numbers);
  if (name == "matmul") return MatMul(in[0].matrix, in[1].matrix);
  if (name == "conv") return Conv2d(in[0], in[1], conv).matrix;
  if (name == "conv_x") return Conv2dInputGradient(in[0], in[1], in[2], conv).matrix;
  if (name == "conv_w") return Conv2dFilterGradient(in[0], in[1], in[2], conv).matrix;
  if (name == "max") return MaxPool(in[0], pool).matrix;
  if (name == "max_x") return MaxPoolGradient(in[0], in[1], pool).matrix;
  if (name == "average") return AveragePool(in[0], pool).matrix;
  if (name == "average_x") return AveragePoolGradient(in[0], in[1], pool).matrix;
  if (name == "relu_x") return ReluGradient(in[0], in[1]).matrix;
  if (name == "bias_add") return BiasAdd(in[0], in[1].matrix).matrix;
  if (name == "bias_multiply") return BiasMultiply(in[0], in[1].matrix).matrix;
  if (name == "channel_sums") return ChannelSums(in[0]);
  const Matrix& scale = in[1].matrix;
  const weir::ChannelMoments running = {in[3].matrix, in[4].matrix};
  if (name == "norm") return BatchNorm(in[0], scale, in[2].matrix, running).matrix;
  const auto [output, batch, updated] = BatchNormTraining(in[0], scale, in[2].matrix, running);
  if (name == "train") return output.matrix;
  if (name == "train_running") return weir::RBind({updated.mean, updated.variance});
  const weir::BatchNormGradients by = BatchNormGradient(in[0], scale, batch, in[5]);
  return name == "train_x" ? by.x.matrix : weir::RBind({by.scale, by.bias});
}

}  // namespace

extern "C" {

const char* shim_error() { return last_error.c_str(); }

bool shim_open(bool on_gpu) {
  auto made =
      weir::Runtime::Create({.device = on_gpu ? weir::DeviceKind::kCuda : weir::DeviceKind::kCpu});
  last_error = made.status().message();
  runtime = std::move(made).value_or(nullptr);
  return runtime != nullptr;
}

void shim_close() { runtime.reset(); }

// Does not wait for `stream`. Pass the result to shim_finish().
void* shim_start(const char* name, int count, DLManagedTensorVersioned** tensors, bool borrows,
                 int64_t* numbers, CUstream_st* stream) {
  std::vector<Tensor> operands(count);
  for (int i = 0; i < count; ++i) {
    const DLTensor& given = tensors[i]->dl_tensor;
    if (given.ndim == 4) operands[i] = {{}, given.shape[1], given.shape[2], given.shape[3]};
    operands[i].matrix = runtime->Import(
        tensors[i], borrows ? weir::ImportMode::kBorrow : weir::ImportMode::kCopy, stream);
  }
  return new weir::Future<weir::DLPackTensor>(
      runtime->Export(Apply(name, operands, numbers), stream));
}

DLManagedTensorVersioned* shim_finish(void* started) {
  const std::unique_ptr<weir::Future<weir::DLPackTensor>> future(
      static_cast<weir::Future<weir::DLPackTensor>*>(started));
  absl::StatusOr<weir::DLPackTensor> tensor = std::move(*future).Get();
  last_error = tensor.status().message();
  return tensor.ok() ? tensor->release() : nullptr;
}

}  // extern "C"
