// The specialised kernels, for cards that may not be at hand. NVRTC needs no GPU.

#include "kernels/compiler/nvrtc.h"
#include "kernels/norms/norms.h"
#include "kernels/sequences/attention.h"
#include "kernels/sequences/segments.h"
#include "tests/support/matchers.h"

namespace weir {
namespace {

// The shared memory that a block may have, from the CUDA programming guide.
struct Card {
  int capability;
  size_t shared_kib;
};

Specialization AttentionOn(const Card& card, DType dtype, int32_t rows, int64_t head_size,
                           bool is_causal) {
  const Shape x = {rows, 16 * head_size, dtype};
  const AttentionAttrs attrs = {.heads = 16, .key_heads = 16, .is_causal = is_causal ? 1 : 0};
  return SpecializeAttention({.attributes = Attributes(attrs), .inputs = {x, x, x}, .outputs = {x}},
                             card.capability, /*multiprocessors=*/100);
}

class CardsTest : public testing::TestWithParam<Card> {};
INSTANTIATE_TEST_SUITE_P(, CardsTest,
                         testing::Values(Card{75, 64}, Card{80, 163}, Card{89, 99}, Card{90, 227},
                                         Card{100, 227}, Card{120, 99}),
                         [](const auto& info) { return std::to_string(info.param.capability); });

TEST_P(CardsTest, EachKernelCompiles) {
  const Shape x = {1000, 2050, DType::kBFloat16};
  const Shape ids = {1000, 1, DType::kInt32};
  for (const Specialization& kernel :
       {AttentionOn(GetParam(), DType::kBFloat16, 4096, 40, /*is_causal=*/true),
        AttentionOn(GetParam(), DType::kFloat, 8, 6, /*is_causal=*/false),
        SpecializeNorm({.inputs = {x, x, x}}),
        SpecializeSegments(
            {.attributes = Attributes(SegmentAttrs{Reducer::kMean, x.dtype, x.dtype, x.cols}),
             .inputs = {x, ids},
             .outputs = {x}}),
        SpecializeSegments(
            {.attributes = Attributes(SegmentAttrs{Reducer::kSum, DType::kHalf, x.dtype, 37, true}),
             .inputs = {ids, ids, {9, 37, DType::kUint8}, {1000, 1, DType::kHalf}},
             .outputs = {x}})}) {
    EXPECT_OK(CompileKernels(kernel.Source().text, {GetParam().capability})) << kernel.constants;
  }
}

TEST(BagKernelTest, CompilesForEveryType) {
  constexpr std::array kTypes = {DType::kFloat,  DType::kHalf,  DType::kBFloat16, DType::kUint8,
                                 DType::kDouble, DType::kInt32, DType::kInt64};
  constexpr std::array<int64_t, 7> kWidths = {1, 3, 16, 17, 100, 129, 264};
  const Shape ids = {1000, 1, DType::kInt64};
  for (size_t i = 0; i < kTypes.size(); ++i) {
    const DType weighted = kTypes[(i + 1) % 7];
    const DType reduced = kTypes[(i + 3) % 7];
    const Reducer sum = IsFloating(reduced) ? Reducer::kSum : Reducer::kIntegerSum;
    const Reducer reducer = std::array{sum, Reducer::kMean, Reducer::kMax}[i % 3];
    const Specialization kernel = SpecializeSegments(
        {.attributes = Attributes(SegmentAttrs{reducer, weighted, reduced, kWidths[i], true}),
         .inputs = {ids, ids, {9, kWidths[i], kTypes[i]}, {1000, 1, weighted}},
         .outputs = {{999, kWidths[i], SegmentResultType(reducer, reduced)}}});
    EXPECT_OK(CompileKernels(kernel.Source().text, {90})) << kernel.constants;
  }
}

TEST_P(CardsTest, AttentionFitsSharedMemory) {
  for (const DType dtype : kAllFloatingTypes) {
    for (const int32_t rows : {1, 30, 100, 4096}) {
      for (int64_t head_size = 1; head_size < 2000; head_size += 13) {
        const Specialization kernel = AttentionOn(GetParam(), dtype, rows, head_size, true);
        ASSERT_LE(kernel.shared_bytes, GetParam().shared_kib << 10) << kernel.constants;
      }
    }
  }
}

}  // namespace
}  // namespace weir
