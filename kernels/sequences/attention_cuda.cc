#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "kernels/sequences/attention.h"
#include "kernels/sequences/attention_arguments.h"

namespace weir {
namespace {

constexpr std::string_view kFmaText =
#include "kernels/sequences/attention_fma_text.inc"
    ;
constexpr std::string_view kTensorText =
#include "kernels/sequences/attention_tensor_text.inc"
    ;

constexpr int64_t kKeys = 64;  // Of a tile. It bears on bits.
constexpr double kShortKernelScores = 1 << 24;

// See attention_block.cuh. Only the choice of text bears on bits, and that follows from the type,
// the heads' sizes and the card.
struct AttentionTiling {
  Specialization kernel;
  int64_t rows;  // Of a tile of queries.
  int64_t part;  // The columns of a head's values that a block has.
};

int64_t SharedBytesOn(int capability) {
  if (capability < 80) return 64 << 10;
  if (capability == 80 || capability == 87) return 163 << 10;
  return (capability >= 90 && capability < 120 ? 227 : 99) << 10;
}

// Cuts `cols` into the fewest equal parts of one to four times `step`.
int64_t PartOf(int64_t cols, int64_t step) {
  const int64_t steps = std::max<int64_t>(CeilDiv(cols, step), 1);
  return CeilDiv(steps, CeilDiv<int64_t>(steps, 4)) * step;
}

class TilingChooser {
 public:
  TilingChooser(const KernelSpec& spec, int capability, int multiprocessors)
      : sizes_(spec),
        cell_bytes_(static_cast<int64_t>(SizeOf(sizes_.dtype))),
        alignment_(AlignmentOf(spec)),
        capability_(capability),
        multiprocessors_(multiprocessors) {}

  AttentionTiling Choose() const {
    if (cell_bytes_ == 2 && capability_ >= 80 && Fits(TensorBytes(4, 1))) return OnTensorCores();
    return ByMultiplyAdds();
  }

 private:
  // Of every head's first cell, in every row.
  int64_t AlignmentOf(const KernelSpec& spec) const {
    int64_t cells = spec.is_aligned ? 16 / cell_bytes_ : 1;
    for (const int64_t step :
         {sizes_.head_size, sizes_.value_size, sizes_.q_stride, sizes_.k_stride, sizes_.v_stride}) {
      cells = std::gcd(cells, step);
    }
    return cells * cell_bytes_;
  }

  bool Fits(int64_t shared_bytes) const { return shared_bytes <= SharedBytesOn(capability_); }
  int64_t MeanLength(int64_t rows) const {
    return CeilDiv(rows, std::max<int64_t>(sizes_.sentences.segments, 1));
  }
  bool FillsCard(int64_t rows) const {
    return CeilDiv(MeanLength(sizes_.queries), rows) * sizes_.sentences.segments * sizes_.heads >=
           multiprocessors_;
  }

  int64_t PaddedHead() const {
    return std::max<int64_t>(RoundUp<int64_t>(sizes_.head_size, 32), 32);
  }
  int64_t TensorPart() const { return PartOf(sizes_.value_size, 32); }
  int64_t TensorBytes(int64_t warps, int64_t stages) const {
    const int64_t rows = 16 * warps;
    const int64_t cells = rows * PaddedHead() + stages * kKeys * (PaddedHead() + TensorPart());
    return 2 * std::max(cells, rows * TensorPart()) +
           (sizes_.is_causal != 0 ? 8 * TensorPart() : 0);
  }

  // Blocks hide one another's waits, so each thread gets as few registers as its sums allow. Short
  // sentences get narrow blocks of one stage. Wide heads get tall ones, which read less.
  AttentionTiling OnTensorCores() const {
    const int64_t length = MeanLength(std::max(sizes_.queries, sizes_.keys));
    const int64_t width = std::max(PaddedHead(), TensorPart());
    const bool is_tall = capability_ == 90 && width > 64 && MeanLength(sizes_.queries) > 96 &&
                         FillsCard(128) && Fits(TensorBytes(8, 2));
    const int64_t warps = length <= 16 ? 1 : length <= 32 ? 2 : is_tall ? 8 : 4;
    const int64_t stages = length > kKeys && Fits(TensorBytes(warps, 2)) ? 2 : 1;
    const bool by_warpgroups = capability_ == 90 && warps >= 4;
    int64_t warps_at_once = width <= 64 || by_warpgroups ? 16 : 8;
    if (width <= 32 && capability_ == 90) warps_at_once = by_warpgroups && FillsCard(64) ? 24 : 20;
    AttentionTiling tiling = Tiling(16 * warps, TensorPart(), warps, warps_at_once,
                                    TensorBytes(warps, stages), "tensor attention", kTensorText);
    absl::StrAppendFormat(&tiling.kernel.constants,
                          "#define WEIR_PTX_TYPE \"%s\"\nconstexpr int kStages = %d;\n"
                          "constexpr bool kByWarpgroups = %v;\n",
                          sizes_.dtype == DType::kHalf ? "f16" : "bf16", stages, by_warpgroups);
    return tiling;
  }

  AttentionTiling ByMultiplyAdds() const {
    const int64_t real_bytes = std::max<int64_t>(cell_bytes_, 4);
    const int64_t part = PartOf(sizes_.value_size, 128 / real_bytes);
    const int64_t length = MeanLength(std::max(sizes_.queries, sizes_.keys));
    const int64_t warps = length <= 8 ? 1 : length <= 16 ? 2 : 4;
    int64_t rows = 4 * warps * (16 / real_bytes);
    while (rows > 4 * warps && (rows / 2 >= MeanLength(sizes_.queries) || !FillsCard(rows)))
      rows /= 2;
    return Tiling(rows, part, warps, part * real_bytes <= 256 ? 12 : 8,
                  2 * (kKeys + rows) * 144 + rows * (kKeys + 8) * real_bytes, "attention",
                  kFmaText);
  }

  AttentionTiling Tiling(int64_t rows, int64_t part, int64_t warps, int64_t warps_at_once,
                         int64_t shared_bytes, std::string_view name, std::string_view text) const {
    const int64_t blocks_at_once =
        std::min(warps_at_once / warps, SharedBytesOn(capability_) / shared_bytes);
    return {
        .kernel = {.name = name,
                   .text = text,
                   .constants = absl::StrFormat(
                       "%sconstexpr int kHeadSize = %d, kValueSize = %d, kPart = %d, kRows = %d, "
                       "kKeys = %d;\nconstexpr int kWarps = %d, kBlocksAtOnce = %d, "
                       "kSharedBytes = %d, kAlignment = %d;\nconstexpr bool kIsCausal = %v;\n",
                       TypeDeclarations(sizes_.dtype), sizes_.head_size,
                       std::max<int64_t>(sizes_.value_size, 1), part, rows, kKeys, warps,
                       blocks_at_once, shared_bytes, alignment_, sizes_.is_causal != 0),
                   .block = static_cast<int>(32 * warps),
                   .shared_bytes = static_cast<size_t>(shared_bytes)},
        .rows = rows,
        .part = part};
  }

  const AttentionSizes sizes_;
  const int64_t cell_bytes_;
  const int64_t alignment_;
  const int capability_;
  const int multiprocessors_;
};

class CudaAttention final : public SpecializedKernel {
 public:
  CudaAttention(const KernelSpec& spec, AttentionTiling tiling, ModuleCache& modules)
      : SpecializedKernel(
            {.name = std::string(spec.name), .verdicts = spec.inputs.size() > 3 ? 1U : 0U},
            std::move(tiling.kernel), modules),
        sizes_(spec),
        tiles_(sizes_.sentences.segments == 0
                   ? 0
                   : (sizes_.queries + sizes_.sentences.segments * (tiling.rows - 1)) /
                         tiling.rows),
        parts_(CeilDiv(sizes_.value_size, tiling.part)) {}

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const double scores = static_cast<double>(sizes_.heads * sizes_.queries) *
                          static_cast<double>(sizes_.keys) /
                          static_cast<double>(sizes_.sentences.segments);
    AttentionArguments arguments = {.offsets = sizes_.SentencesIn(args),
                                    .q = args.inputs[0].data,
                                    .k = args.inputs[1].data,
                                    .v = args.inputs[2].data,
                                    .result = args.outputs[0].data,
                                    .verdict = sizes_.has_offsets ? args.verdict->data() : nullptr,
                                    .q_stride = sizes_.q_stride,
                                    .k_stride = sizes_.k_stride,
                                    .v_stride = sizes_.v_stride,
                                    .scale = sizes_.scale(),
                                    .tiles = static_cast<int>(tiles_),
                                    .heads = sizes_.heads,
                                    .heads_per_key = sizes_.heads / sizes_.key_heads,
                                    .more_keys = static_cast<int>(sizes_.keys - sizes_.queries),
                                    .diagonal = sizes_.extra_keys + sizes_.first_query,
                                    .is_short = scores <= kShortKernelScores ? 1 : 0};
    return Launch(context, CudaModule::kMain,
                  (sizes_.has_offsets ? 1 : 0) + tiles_ * sizes_.heads * parts_, &arguments);
  }

  absl::Status Judge(const Verdict& verdict) const override {
    return JudgeOffsets(sizes_.sentences, verdict);
  }

 private:
  const AttentionSizes sizes_;
  const int64_t tiles_;
  const int64_t parts_;
};

}  // namespace

Specialization SpecializeAttention(const KernelSpec& spec, int capability, int multiprocessors) {
  return TilingChooser(spec, capability, multiprocessors).Choose().kernel;
}

std::unique_ptr<Kernel> MakeCudaAttention(const KernelSpec& spec, ModuleCache& modules) {
  return std::make_unique<CudaAttention>(
      spec, TilingChooser(spec, modules.capability(), modules.multiprocessors()).Choose(), modules);
}

}  // namespace weir
