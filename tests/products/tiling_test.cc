#include "kernels/products/tiling.h"

#include <set>
#include "kernels/compiler/nvrtc.h"
#include "kernels/products/source.h"
#include "tests/products/operands.h"

namespace weir {
namespace {

constexpr ProductCard kH100 = {90, 132, size_t{1} << 30};

ProductSpec ProductOf(DType dtype, int64_t m, int64_t n, int64_t k, bool flip_a, bool flip_b) {
  return ProductSpec::Of({.attributes = Attributes(MatMulAttrs{{flip_a, flip_b}}),
                          .inputs = {flip_a ? Shape{k, m, dtype} : Shape{m, k, dtype},
                                     flip_b ? Shape{n, k, dtype} : Shape{k, n, dtype}},
                          .outputs = {{m, n, dtype}}});
}

TEST(ProductTilingTest, TheOrderOfARowsSumDoesNotDependOnTheNumberOfRows) {
  for (const DType dtype : kTensorTypes) {
    for (const int64_t n : {64, 500, 100000}) {
      for (const int64_t k : {600, 4097, 1000000}) {
        std::set<int64_t> orders;
        for (int64_t m = 1; m < 1000000; m = 3 * m + 1) {
          const auto tiling = ChooseTiling(ProductOf(dtype, m, n, k, false, true), kH100);
          ASSERT_TRUE(tiling.has_value());
          EXPECT_LE(tiling->SharedBytes(), 227 << 10);
          orders.insert(tiling->layer_terms);
        }
        EXPECT_EQ(orders.size(), 1) << n << " columns, " << k << " terms";
      }
    }
  }
}

TEST(ProductTilingTest, TheOrderOfASumIsTheSameForASliceOfColumnsAndForItsCopy) {
  for (const DType dtype : kTensorTypes) {
    for (int64_t side = 56; side < 1024; side += 8) {
      for (const bool is_over_rows : {false, true}) {
        const ProductSpec copy = ProductOf(dtype, side, side, 4096, is_over_rows, false);
        ProductSpec slice = copy;
        for (ProductSpec::Factor& factor : slice.factors)
          factor.stride = side % 64 == 0 ? 4104 : 8192;
        ASSERT_EQ(ChooseTiling(slice, kH100)->layer_terms, ChooseTiling(copy, kH100)->layer_terms)
            << side;
      }
    }
  }
}

TEST(ProductTilingTest, ASumOverRowsFillsTheCardWithinItsWorkspace) {
  const ProductSpec gram = ProductOf(DType::kFloat, 256, 256, 1 << 20, true, false);
  EXPECT_GT(ChooseTiling(gram, kH100)->Tiles(gram), 100);
  EXPECT_LE(ChooseTiling(gram, {90, 132, 1 << 20})->Layers(gram), 4);
}

TEST(ProductTilingTest, OtherCardsAndDoublesGoToTheLibrary) {
  for (const int capability : {75, 80, 89, 100, 120})
    EXPECT_FALSE(
        ChooseTiling(ProductOf(DType::kHalf, 999, 999, 999, false, false), {capability, 80}));
  EXPECT_FALSE(ChooseTiling(ProductOf(DType::kDouble, 999, 999, 999, false, false), kH100));
}

TEST(ProductTilingTest, EveryKindOfKernelCompiles) {
  using Code = Instruction::Code;
  std::set<std::pair<ProductTiling::Kind, bool>> kinds;
  for (const DType dtype : {DType::kFloat, DType::kBFloat16}) {
    const Program epilogue = {
        .instructions = {{.dtype = dtype, .extent = Extent::kFull},
                         {.dtype = dtype, .extent = Extent::kCol, .vector = {1}},
                         {.dtype = dtype, .extent = Extent::kRow, .vector = {2}},
                         {.code = Code::kConstant, .dtype = dtype},
                         {.code = Code::kCell, .dtype = dtype, .operands = {0, 3}},
                         {Code::kCell, dtype, Extent::kFull, CellOp::kWhere, {}, 0, {}, {1, 2, 4}},
                         {.code = Code::kCast, .dtype = DType::kUint8, .operands = {5}}},
        .stores = {{.operands = {6}}}};
    ASSERT_TRUE(CanBeEpilogue(epilogue));
    for (const ProductSpec& product : {ProductOf(dtype, 8192, 8192, 8192, false, false),
                                       ProductOf(dtype, 3, 999, 999, false, true),
                                       ProductOf(dtype, 256, 256, 99999, true, true)}) {
      const ProductTiling tiling = *ChooseTiling(product, kH100);
      kinds.emplace(tiling.kind, tiling.is_split());
      EXPECT_OK(CompileCubin(ProductSource(product, tiling, &epilogue).Whole(), 90));
    }
    for (const int64_t queries : {3, 300}) {
      ProductSpec search = ProductOf(dtype, queries, 99999, 96, false, true);
      search.result_type = DType::kFloat;
      const Program boost = {
          .instructions = {{.dtype = DType::kFloat, .extent = Extent::kFull},
                           {.dtype = DType::kFloat, .extent = Extent::kCol, .vector = {1}},
                           {.code = Code::kCell, .dtype = DType::kFloat, .operands = {0, 1}}},
          .stores = {{.operands = {2}}}};
      for (const ProductTiling& tiling :
           {TilingForScan(search, kH100), TilingForGroups(search, 11)})
        EXPECT_OK(CompileCubin(
            ProductSource(search, tiling, queries > 3 ? &boost : nullptr).Whole(), 90));
    }
  }
  EXPECT_EQ(kinds.size(), 5);
}

}  // namespace
}  // namespace weir
