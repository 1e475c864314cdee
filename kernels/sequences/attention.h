// Attention, on either device. The inputs are q, k, v and any offsets.

#ifndef WEIR_KERNELS_SEQUENCES_ATTENTION_H_
#define WEIR_KERNELS_SEQUENCES_ATTENTION_H_

#include <bit>
#include <cstdint>
#include <memory>

#include "kernels/sequences/offsets_verdict.h"
#include "kernels/specialized/specialized_kernel.h"

namespace weir {

// The kernels count rows and columns in an int.
inline constexpr int64_t kLongestAttentionSide = int64_t{1} << 30;

struct AttentionAttrs {
  double scale() const { return std::bit_cast<double>(scale_bits); }

  int64_t scale_bits = 0;
  int32_t heads = 1, key_heads = 1;
  int32_t first_query = 0;  // Of a panel.
  int32_t extra_keys = 0;   // How many more there are than queries, in all panels.
  int64_t is_causal = 0;
};

struct AttentionSizes : AttentionAttrs {
  explicit AttentionSizes(const KernelSpec& spec)
      : AttentionAttrs(spec.attrs<AttentionAttrs>()),
        dtype(spec.inputs[0].dtype),
        queries(spec.inputs[0].rows),
        keys(spec.inputs[1].rows),
        head_size(spec.inputs[0].cols / heads),
        value_size(spec.inputs[2].cols / key_heads),
        q_stride(spec.StrideOf(0)),
        k_stride(spec.StrideOf(1)),
        v_stride(spec.StrideOf(2)),
        has_offsets(spec.inputs.size() > 3),
        sentences(has_offsets ? OffsetsOver(queries, spec.inputs[3])
                              : Offsets{.segments = 1, .rows = queries}) {}

  Offsets SentencesIn(const KernelArgs& args) const {
    return has_offsets ? OffsetsOver(queries, args.inputs[3], args.inputs[3].data) : sentences;
  }

  DType dtype;
  int64_t queries, keys;
  int64_t head_size, value_size;
  int64_t q_stride, k_stride, v_stride;
  bool has_offsets;
  Offsets sentences;  // Without their words.
};

std::unique_ptr<Kernel> MakeCpuAttention(const KernelSpec& spec);
std::unique_ptr<Kernel> MakeCudaAttention(const KernelSpec& spec, ModuleCache& modules);

Specialization SpecializeAttention(const KernelSpec& spec, int capability, int multiprocessors);

}  // namespace weir

#endif  // WEIR_KERNELS_SEQUENCES_ATTENTION_H_
