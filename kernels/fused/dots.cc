#include "kernels/fused/dots.h"

#include <vector>
#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/fused/cpu_kernel.h"
#include "kernels/fused/dots_cuda.h"
#include "kernels/fused/order.h"

namespace weir {
namespace {

class CpuDots final : public Kernel {
 public:
  CpuDots(const Shape& column, const RowOrder& order) : Kernel({.name = "MatMul"}) {
    Program program = {
        .rows = column.rows, .cols = 1, .input_count = 2, .output_count = 1, .order = order};
    for (int input = 0; input < 2; ++input)
      program.instructions.push_back(
          {.dtype = column.dtype, .extent = Extent::kFull, .vector = {input}});
    program.stores.push_back({.reducer = Reducer::kDot, .operands = {0, 1}});
    dot_ = MakeCpuFused(std::move(program));
  }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    return dot_->WorkspaceBytes(context);
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    for (size_t i = 0; i < args.outputs.size(); ++i) {
      WEIR_RETURN_IF_ERROR(
          dot_->Run(context, {args.inputs.subspan(2 * i, 2), args.outputs.subspan(i, 1),
                              args.workspace, args.workspace_bytes}));
    }
    return absl::OkStatus();
  }

 private:
  std::unique_ptr<Kernel> dot_;
};

template <typename T>
class GpuDots final : public Kernel {
 public:
  GpuDots(int64_t size, const Streams& streams, size_t count)
      : Kernel({.name = "MatMul"}),
        order_{size, streams.length, streams.across,
               CeilDiv<int64_t>(streams.CountIn(size), kDotStreams)},
        count_(count) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return order_.parts == 1 ? 0 : count_ * order_.parts * sizeof(T);
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    std::vector<DotProduct<T>> dots(count_);
    for (size_t i = 0; i < count_; ++i)
      dots[i] = {args.inputs[2 * i].as<T>(), args.inputs[2 * i + 1].as<T>(),
                 args.outputs[i].as<T>()};
    return ToStatus(
        CudaDots(context.stream, dots.data(), count_, order_, static_cast<T*>(args.workspace)),
        "multiplying");
  }

 private:
  const DotOrder order_;
  const size_t count_;
};

}  // namespace

std::unique_ptr<Kernel> MakeDots(const BatchSpec& batch, DeviceKind device) {
  const KernelSpec& spec = batch.members[0];
  const Shape column = {spec.inputs[0].cells(), 1, spec.inputs[0].dtype};
  const RowOrder order = RowOrder::Of(spec.method, column, spec.slab_bytes);
  if (device == DeviceKind::kCpu) return std::make_unique<CpuDots>(column, order);
  return WithFloatType(column.dtype, [&]<typename T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<GpuDots<T>>(column.rows, Streams::Of(order, 1), batch.members.size());
  });
}

}  // namespace weir
