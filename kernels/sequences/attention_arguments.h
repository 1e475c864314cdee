// What the attention kernels are launched with. Compiled for the CPU and, as text, by NVRTC.

#ifndef WEIR_KERNELS_SEQUENCES_ATTENTION_ARGUMENTS_H_
#define WEIR_KERNELS_SEQUENCES_ATTENTION_ARGUMENTS_H_

#include "kernels/sequences/offsets.h"

namespace weir {

struct AttentionArguments {
  Offsets offsets;  // Over the queries.
  const void *q, *k, *v;
  void* result;
  int64_t* verdict;  // If not null, block 0 checks the offsets and does nothing else.
  int64_t q_stride, k_stride, v_stride;
  double scale;
  int tiles;  // Of queries. Some may be empty.
  int heads, heads_per_key;
  int more_keys;  // Than queries, in a sentence.
  int diagonal;   // Under a causal mask, the last key that a sentence's first query sees.
  int is_short;
};

}  // namespace weir

#endif  // WEIR_KERNELS_SEQUENCES_ATTENTION_ARGUMENTS_H_
