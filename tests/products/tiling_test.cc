#include "kernels/products/tiling.h"

#include <set>
#include "kernels/compiler/nvrtc.h"
#include "kernels/products/filter.h"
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
      EXPECT_OK(CompileKernels(SpecializeProduct(product, tiling, &epilogue).Source().text, {90}));
    }
  }
  EXPECT_EQ(kinds.size(), 5);
}

// Where(columns, Where(a matrix, product + column numbers, constant), constant).
Program FilteredScores(DType dtype) {
  using Code = Instruction::Code;
  const auto cell = [&](CellOp op, Operands operands) {
    return Instruction{Code::kCell, dtype, Extent::kFull, op, {}, 0, {}, std::move(operands)};
  };
  return {.instructions = {{.dtype = dtype, .extent = Extent::kFull},
                           {.dtype = dtype, .extent = Extent::kCol, .vector = {1}},
                           {.dtype = dtype, .extent = Extent::kFull, .vector = {2}},
                           {.code = Code::kConstant, .dtype = dtype},
                           {Code::kIndex, DType::kInt64, Extent::kCol, {}, {}, 1},
                           {Code::kCast, dtype, Extent::kCol, {}, {}, 0, {}, {4}},
                           cell(CellOp::kAdd, {0, 5}),
                           cell(CellOp::kWhere, {2, 3, 6}),
                           cell(CellOp::kWhere, {1, 7, 3})},
          .stores = {{.operands = {8}}}};
}

TEST(ProductTilingTest, AFilterIsTheChoicesThatEveryWayFromTheProductPasses) {
  Program scores = FilteredScores(DType::kHalf);
  const Filter nested = Filter::Of(&scores);
  ASSERT_EQ(nested.gates.size(), 2);
  EXPECT_TRUE(nested.gates[0].opens_if_true);
  EXPECT_FALSE(nested.gates[1].opens_if_true);
  EXPECT_EQ(nested.shared_gates, 1);
  EXPECT_TRUE(nested.varies_by_row);
  EXPECT_FALSE(nested.is_all);

  scores.instructions[7].operands = {0, 3, 6};  // The inner condition is the product.
  EXPECT_EQ(Filter::Of(&scores).gates.size(), 1);
  EXPECT_FALSE(Filter::Of(&scores).varies_by_row);
  scores.instructions[8].operands = {1, 7, 0};  // The product goes round the outer one.
  EXPECT_TRUE(Filter::Of(&scores).gates.empty());
}

TEST(ProductTilingTest, EveryPassOfASelectionCompiles) {
  using Goal = ProductTiling::Goal;
  for (const auto& [dtype, queries, width] : {std::tuple{DType::kHalf, 3, 77},
                                              {DType::kBFloat16, 300, 100},
                                              {DType::kFloat, 3, 96},
                                              {DType::kFloat, 300, 96}}) {
    const ProductSpec product = ProductOf(dtype, queries, 99999, width, false, true);
    const Program scores = FilteredScores(dtype);
    for (ProductTiling tiling : {TilingForList(), TilingForGroups(product, 11),
                                 TilingForScan(product, kH100, Goal::kBestOfGroups),
                                 TilingForScan(product, kH100, Goal::kMarkedGroups),
                                 TilingForScan(product, kH100, Goal::kLeast)}) {
      tiling.is_listed = tiling.goal != Goal::kList;
      EXPECT_OK(CompileKernels(SpecializeProduct(product, tiling, &scores).Source().text, {90}));
    }
  }
}

}  // namespace
}  // namespace weir
