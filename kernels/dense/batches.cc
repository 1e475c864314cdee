#include "kernels/dense/batches.h"

#include <utility>
#include <vector>

#include "base/dtype.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/matmul.h"
#include "kernels/dense/move.h"
#include "kernels/dense/small_products_cuda.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

class BatchedBinds final : public Kernel {
 public:
  explicit BatchedBinds(BatchSpec spec) : Kernel({.name = "Binds"}), spec_(std::move(spec)) {}

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    std::vector<Move> moves;
    absl::Span<const View> inputs = args.inputs;
    for (size_t i = 0; i < spec_.members.size(); ++i) {
      const KernelSpec& bind = spec_.members[i];
      AddBindMoves(bind.attrs<BindLayout>(), inputs.first(bind.inputs.size()), args.outputs[i],
                   moves);
      inputs.remove_prefix(bind.inputs.size());
    }
    return MoveAll(context, moves, SizeOf(args.outputs[0].dtype));
  }

 private:
  const BatchSpec spec_;
};

class SmallProducts final : public Kernel {
 public:
  explicit SmallProducts(BatchSpec spec) : Kernel({.name = "MatMul"}), spec_(std::move(spec)) {}

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    std::vector<SmallProduct> products;
    for (size_t i = 0; i < spec_.members.size(); ++i) {
      const auto attrs = spec_.members[i].attrs<MatMulAttrs>();
      const absl::Span<const View> operands = args.inputs.subspan(2 * i, 2);
      if (context.stream == nullptr) {
        WEIR_RETURN_IF_ERROR(RunMatMul(attrs, context, {operands, args.outputs.subspan(i, 1)}));
        continue;
      }
      const View& a = operands[0];
      const View& c = args.outputs[i];
      products.push_back({a.data, operands[1].data, c.data, static_cast<int>(c.rows),
                          static_cast<int>(c.cols), static_cast<int>(attrs.Terms(a)),
                          attrs.is_flipped[0], attrs.is_flipped[1]});
    }
    return WithFloatType(args.outputs[0].dtype, [&]<typename T>(T) {
      return ToStatus(CudaSmallProducts<T>(context.stream, products.data(), products.size()),
                      "multiplying");
    });
  }

 private:
  const BatchSpec spec_;
};

// The operands that differ are stacked as rows, and multiplied by the shared one in one call. If
// that is on the left, all is transposed: the stack of B' times A' is the stack of (AB)'. The
// places of members that are not there are zeros, so the call is always the same.
class StackedProducts final : public Kernel {
 public:
  StackedProducts(BatchSpec spec, DeviceKind device)
      : Kernel({.name = "MatMul",
                .optional_workspace = device == DeviceKind::kCuda ? kBlasWorkspace : 0,
                .recording = Recording::kCaptured}),
        spec_(std::move(spec)),
        is_left_(spec_.members[0].method.shares_left) {
    const KernelSpec& first = spec_.members[0];
    stack_ = stacked_results_ = {0, 0, first.outputs[0].dtype};
    stack_.cols = first.attrs<MatMulAttrs>().Terms(first.inputs[0]);
    stacked_results_.cols = is_left_ ? first.outputs[0].rows : first.outputs[0].cols;
    stack_.rows = first.method.size;
    stacked_results_.rows = stack_.rows;
  }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    WorkspaceCursor cursor;
    cursor.Take<char>(stack_.bytes());
    cursor.Take<char>(stacked_results_.bytes());
    return cursor.used();
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    WorkspaceCursor cursor(args.workspace);
    const View stack = {stack_, cursor.Take<char>(stack_.bytes())};
    const View results = {stacked_results_, cursor.Take<char>(stacked_results_.bytes())};
    const size_t own = is_left_ ? 1 : 0;
    std::vector<Move> in;
    std::vector<Move> out;
    int64_t filled = 0;
    for (size_t i = 0; i < spec_.members.size(); ++i) {
      const KernelSpec& member = spec_.members[i];
      const View& output = args.outputs[i];
      const size_t row_cells = member.method.position * SizeOf(stack.dtype);
      in.push_back({static_cast<char*>(stack.data) + row_cells * stack.cols, stack.cols,
                    args.inputs[2 * i + own].data, RowsOf(member), stack.cols,
                    member.attrs<MatMulAttrs>().is_flipped[own] != is_left_});
      out.push_back({output.data, output.cols,
                     static_cast<char*>(results.data) + row_cells * results.cols, output.rows,
                     output.cols, is_left_});
      filled += RowsOf(member);
    }
    const auto first = spec_.members[0].attrs<MatMulAttrs>();
    if (filled < stack.rows) WEIR_RETURN_IF_ERROR(ZeroBytes(context, stack.data, stack.bytes()));
    WEIR_RETURN_IF_ERROR(MoveAll(context, in, SizeOf(stack.dtype)));
    WEIR_RETURN_IF_ERROR(
        RunMatMul({{false, first.is_flipped[1 - own] != is_left_}, first.allows_tf32}, context,
                  {{stack, args.inputs[1 - own]},
                   {results},
                   static_cast<char*>(args.workspace) + cursor.used(),
                   args.workspace_bytes - cursor.used()}));
    return MoveAll(context, out, SizeOf(stack.dtype));
  }

 private:
  int64_t RowsOf(const KernelSpec& member) const {
    return is_left_ ? member.outputs[0].cols : member.outputs[0].rows;
  }

  const BatchSpec spec_;
  const bool is_left_;
  Shape stack_, stacked_results_;
};

}  // namespace

std::unique_ptr<Kernel> MakeBatchedBinds(const BatchSpec& spec, DeviceKind) {
  return std::make_unique<BatchedBinds>(spec);
}

std::unique_ptr<Kernel> MakeSmallProducts(const BatchSpec& spec, DeviceKind) {
  return std::make_unique<SmallProducts>(spec);
}

std::unique_ptr<Kernel> MakeStackedProducts(const BatchSpec& spec, DeviceKind device) {
  return std::make_unique<StackedProducts>(spec, device);
}

}  // namespace weir
