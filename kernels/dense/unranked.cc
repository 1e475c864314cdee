#include "kernels/dense/unranked.h"

#include <algorithm>

#include "base/dtype.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/dense/axis.h"
#include "kernels/dense/sort.h"
#include "kernels/dense/sort_cpu.h"
#include "kernels/dense/unranked_loops.h"
#include "kernels/for_each.h"

namespace weir {
namespace {

class Unranked final : public Kernel {
 public:
  explicit Unranked(const KernelSpec& spec)
      : Kernel({.name = std::string(spec.name)}),
        kept_(LinesAlong(spec.attrs<Axis>(), spec.outputs[0])),
        largest_(
            {LinesAlong(spec.attrs<Axis>(), spec.inputs[0]), kept_.length, spec.inputs[0].dtype}) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (context.stream != nullptr) return largest_.ChoosingBytes();
    return largest_.lines.cells() * SizeOf(largest_.dtype);
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    return WithFloatType(largest_.dtype, [&]<typename T>(T) {
      const T* const from = args.inputs[0].as<T>();
      T* const to = args.outputs[0].as<T>();
      if (context.stream == nullptr) {
        SelectOnCpu(largest_.lines, kept_, from, to, args.workspace);
        return absl::OkStatus();
      }
      WEIR_RETURN_IF_ERROR(
          largest_.Find(context, {args.inputs, {}, args.workspace, args.workspace_bytes}));
      return ForEach(context, 1, kept_.cells(),
                     FetchChosen<T>{largest_.lines, kept_, from, to,
                                    static_cast<const uint32_t*>(args.workspace)});
    });
  }

 private:
  const Lines kept_;
  const Largest largest_;
};

}  // namespace

size_t UnrankedWorkspaceBytes(Axis axis, const Shape& input, const Shape& output) {
  const Largest largest = {LinesAlong(axis, input), LinesAlong(axis, output).length, input.dtype};
  return std::max<size_t>(input.bytes(), largest.ChoosingBytes());
}

std::unique_ptr<Kernel> MakeUnranked(const KernelSpec& spec) {
  return std::make_unique<Unranked>(spec);
}

}  // namespace weir
