#include <algorithm>

#include "base/shape.h"
#include "base/status.h"
#include "kernels/dense/move.h"
#include "kernels/for_each.h"
#include "kernels/sparse/counted.h"
#include "kernels/sparse/product_loop.h"
#include "kernels/sparse/structure.h"

namespace weir {
namespace {

// Where a level of the bitmap starts, in words.
int64_t StartOf(const KernelSpec& spec, int level) {
  int64_t start = 0;
  for (int64_t size = std::max<int64_t>(spec.outputs[0].cols, 1); level-- > 0; start += size)
    size = CeilDiv<int64_t>(size, 64);
  return start;
}

size_t BitmapBytes(const KernelSpec& spec) { return StartOf(spec, kLevels) * sizeof(uint64_t); }

// It needs one bitmap, and runs as many teams as it is given bitmaps for.
class SparseProduct final : public CountedKernel {
 public:
  SparseProduct(const KernelSpec& spec, int64_t most_teams)
      : CountedKernel(spec, std::min(most_teams * BitmapBytes(spec), size_t{512} << 20)),
        most_teams_(most_teams) {}

 private:
  int64_t Units() const override { return spec().outputs[0].rows; }
  size_t OwnWorkspace() const override { return BitmapBytes(spec()); }

  absl::Status Count(const StreamContext& context, const KernelArgs& args,
                     int64_t* counts) const override {
    WEIR_RETURN_IF_ERROR(ZeroBytes(context, args.workspace, Teams(args) * BitmapBytes(spec())));
    return Multiply(context, args, {}, counts, nullptr);
  }

  absl::Status Emit(const StreamContext& context, const KernelArgs& args,
                    const int64_t* starts) const override {
    const Csr out = CsrOf(args.outputs[0]);
    WEIR_RETURN_IF_ERROR(ForEach(context, 1, out.rows + 1, CopyOffsets{out, starts}));
    return Multiply(context, args, out, nullptr, starts);
  }

  int64_t Teams(const KernelArgs& args) const {
    return std::min(most_teams_, static_cast<int64_t>(args.workspace_bytes / BitmapBytes(spec())));
  }

  absl::Status Multiply(const StreamContext& context, const KernelArgs& args, const Csr& out,
                        int64_t* counts, const int64_t* starts) const {
    constexpr int64_t kTeamCost = 1 << 20;
    const int64_t lanes = context.stream != nullptr ? 32 : 1;
    return WithFloatType(args.inputs[0].dtype, [&]<typename T>(T) {
      return ForEach(
          context, Teams(args), lanes,
          MultiplyRows<T>{CsrOf(args.inputs[0]),
                          CsrOf(args.inputs[1]),
                          out,
                          Teams(args),
                          lanes,
                          {0, StartOf(spec(), 1), StartOf(spec(), 2), StartOf(spec(), 3)},
                          static_cast<uint64_t*>(args.workspace),
                          counts,
                          starts},
          kTeamCost);
    });
  }

  const int64_t most_teams_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSparseProduct(const KernelSpec& spec, DeviceKind device) {
  return std::make_unique<SparseProduct>(
      spec, std::min<int64_t>(spec.outputs[0].rows,
                              device == DeviceKind::kCuda ? 8192 : 4 * CoreCount()));
}

}  // namespace weir
