#include <algorithm>
#include <bit>
#include <numeric>

#include "absl/strings/str_format.h"
#include "base/shape.h"
#include "kernels/norms/norms.h"
#include "kernels/norms/standardizer.h"

namespace weir {
namespace {

constexpr std::string_view kNormsText =
#include "kernels/norms/norms_text.inc"
    ;

// See norms.cuh. It decides the order of a row's sums, and depends on the type and width alone.
struct NormTiling {
  explicit NormTiling(const Shape& x) {
    const auto cell_bytes = static_cast<int64_t>(SizeOf(x.dtype));
    pack = std::gcd(x.cols, 16 / cell_bytes);
    const int64_t row_packs = std::max<int64_t>(x.cols / pack, 1);
    const int64_t most_packs = std::min<int64_t>(16, 64 / (pack * cell_bytes));  // 16 registers.
    const auto side_by_side = std::bit_floor<uint64_t>(std::min<int64_t>(row_packs, 8));
    group = static_cast<int>(std::clamp<uint64_t>(
        std::bit_ceil<uint64_t>(CeilDiv(row_packs, most_packs)), side_by_side, 1024));
    packs = std::min(CeilDiv<int64_t>(row_packs, group), most_packs);
    block = group > 32 ? group : 128;
  }

  int64_t pack, packs;
  int group, block;
};

class CudaNorm final : public SpecializedKernel {
 public:
  CudaNorm(const KernelSpec& spec, ModuleCache& modules)
      : SpecializedKernel({.name = std::string(spec.name)}, SpecializeNorm(spec), modules),
        tiling_(spec.inputs[0]),
        stride_(spec.StrideOf(0)),
        epsilon_(spec.attrs<NormAttrs>().epsilon()) {}

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const View& result = args.outputs[0];
    if (result.cells() == 0) return absl::OkStatus();
    NormArguments arguments = {.x = args.inputs[0].data,
                               .scale = args.inputs[1].data,
                               .shift = args.inputs.back().data,
                               .result = result.data,
                               .rows = result.rows,
                               .cols = result.cols,
                               .stride = stride_,
                               .epsilon = epsilon_};
    return Launch(context, CudaModule::kMain,
                  CeilDiv<int64_t>(result.rows, tiling_.block / tiling_.group), &arguments);
  }

 private:
  const NormTiling tiling_;
  const int64_t stride_;
  const double epsilon_;
};

}  // namespace

Specialization SpecializeNorm(const KernelSpec& spec) {
  const Shape& x = spec.inputs[0];
  const NormTiling tiling(x);
  return {.name = "norms",
          .text = kNormsText,
          .constants = absl::StrFormat(
              "%sconstexpr int kPack = %d, kPacks = %d, kGroup = %d, kBlock = %d;\n"
              "constexpr bool kCentres = %v, kFits = %v, kIsAligned = %v, kIsShort = %v;\n",
              TypeDeclarations(x.dtype), tiling.pack, tiling.packs, tiling.group, tiling.block,
              spec.inputs.size() > 2, x.cols <= tiling.pack * tiling.packs * tiling.group,
              spec.is_aligned && spec.StrideOf(0) % tiling.pack == 0,
              2 * x.bytes() <= kShortKernelBytes),
          .block = tiling.block};
}

std::unique_ptr<Kernel> MakeCudaNorm(const KernelSpec& spec, ModuleCache& modules) {
  return std::make_unique<CudaNorm>(spec, modules);
}

}  // namespace weir
