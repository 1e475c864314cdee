#include "kernels/products/source.h"

#include <algorithm>
#include <numeric>
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "base/dtype.h"
#include "kernels/products/arguments.h"

namespace weir {
namespace {

using absl::Substitute;
using absl::SubstituteAndAppend;
using Code = Instruction::Code;
using Kind = ProductTiling::Kind;

constexpr std::string_view kPrelude =
#include "kernels/products/prelude.inc"
    ;
constexpr std::string_view kKernels[] = {
#include "kernels/products/copied_tiles.inc"
    ,
#include "kernels/products/split_tiles.inc"
    ,
#include "kernels/products/split_slabs.inc"
};

std::string_view TypeName(DType dtype) { return InfoOf(dtype).source_name; }

// A statement that loads an input of the epilogue, and the type that it gives.
std::pair<std::string, std::string> LoadOf(const Instruction& load) {
  const std::string_view type = TypeName(load.dtype);
  const std::string side = Substitute("a.sides[$0]", load.vector.matrix - 1);
  const std::string_view row = VariesByRow(load.extent) ? "RowOf(a, at)" : "0";
  if (VariesByCol(load.extent))
    return {Substitute("LoadPack<$0>(a, $1, $2, at.col)", type, side, row),
            Substitute("Pack<$0>", type)};
  return {Substitute("static_cast<const $0*>($1)[$2]", type, side, row), std::string(type)};
}

std::string EpilogueOf(const ProductSpec& product, const Program* program) {
  std::string fields;
  std::string loads;
  std::string body;
  std::string result = "product";
  bool varies_by_col = false;
  DType result_type = product.result_type;
  for (size_t id = 0; program != nullptr && id < program->instructions.size(); ++id) {
    const Instruction& instruction = program->instructions[id];
    const std::string_view type = TypeName(instruction.dtype);
    std::string value = "product";
    if (instruction.code == Code::kCell || instruction.code == Code::kCast) {
      value = Substitute("scalar::$0<$1>(v$2)",
                         instruction.code == Code::kCell ? Name(instruction.cell_op) : "Convert",
                         type, absl::StrJoin(instruction.operands, ", v"));
    } else if (instruction.code == Code::kConstant) {
      value = absl::StrCat("side", id);
      SubstituteAndAppend(&fields, "  $0 $1;\n", type, value);
      SubstituteAndAppend(&loads, "    $0 = ScalarOf<$1>(a, $2);\n", value, type,
                          instruction.constant);
    } else if (instruction.vector.matrix > 0) {
      varies_by_col |= VariesByCol(instruction.extent);
      const auto [load, loaded_type] = LoadOf(instruction);
      SubstituteAndAppend(&fields, "  $0 side$1;\n", loaded_type, id);
      SubstituteAndAppend(&loads, "    side$0 = $1;\n", id, load);
      value = absl::StrCat("side", id, VariesByCol(instruction.extent) ? ".cells[e]" : "");
    }
    SubstituteAndAppend(&body, "    const $0 v$1 = $2;\n", type, id, value);
  }
  if (program != nullptr) {
    result = absl::StrCat("v", program->stores[0].operands[0]);
    result_type = program->ResultType(program->stores[0]);
  }
  return Substitute(R"(struct Epilogue {
  using Product = $0;
  using Result = $1;
  static constexpr bool kIsEmpty = $6, kVariesByCol = $7;
  DEVICE void Load(const Arguments& a, Spot at) {
$2  }
  DEVICE Result Apply(Product product, int e) const {
$3    return $4;
  }
$5};
)",
                    TypeName(product.result_type), TypeName(result_type), loads, body, result,
                    fields, program == nullptr, varies_by_col);
}

// One wgmma over 16 terms. Its text names each of the sums, and so depends on the tile's width.
std::string MultiplyOf(const ProductSpec& product, const ProductTiling& tiling) {
  if (tiling.kind == Kind::kSplitSlabs) return "";
  std::vector<int> sums(tiling.cols / 2);
  std::iota(sums.begin(), sums.end(), 0);
  const bool is_split = tiling.kind == Kind::kSplitTiles;
  const size_t next = sums.size();
  const std::string operands = is_split
                                   ? Substitute("{%$1, %$2, %$3, %$4}, %$0, adds, 1, 1, 0",
                                                next + 1, next + 2, next + 3, next + 4, next + 5)
                                   : Substitute("%$1, %$0, adds, 1, 1, $2, $3", next + 1, next + 2,
                                                product.factors[0].is_along_terms ? 0 : 1,
                                                product.factors[1].is_along_terms ? 0 : 1);
  return Substitute(
      R"x(DEVICE void Multiply(float (&sums)[$0], $1, int64_t right, int adds) {
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %$0, 0;"
               "wgmma.mma_async.sync.aligned.m64n$2k16.f32.$3.$3 {%$4}, $5; }"
               : "+f"(sums[$6]) : "r"(adds), "l"(right), $7);
}
)x",
      next, is_split ? "const Bits (&left)[4]" : "int64_t left", tiling.cols,
      product.operand_type == DType::kHalf ? "f16" : "bf16", absl::StrJoin(sums, ", %"), operands,
      absl::StrJoin(sums, R"(]), "+f"(sums[)"),
      is_split ? R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))" : R"("l"(left))");
}

bool HasWideLoads(const ProductSpec& product, int operand) {
  const ProductSpec::Factor& factor = product.factors[operand];
  return product.is_aligned && factor.stride % 4 == 0 &&
         (factor.is_along_terms || factor.stored_cols % 4 == 0);
}

}  // namespace

bool CanBeEpilogue(const Program& program) {
  const auto is_by_cell = [](const Instruction& instruction) {
    return instruction.code == Code::kCell || instruction.code == Code::kCast ||
           instruction.code == Code::kConstant ||
           (instruction.code == Code::kLoad && instruction.vector.count == 1);
  };
  return program.layouts.empty() && program.stores.size() == 1 &&
         !program.stores[0].reducer.has_value() && program.stores[0].domain == Extent::kFull &&
         program.input_count <= 1 + kMostEpilogueInputs &&
         program.scalar_count <= kMostEpilogueScalars &&
         std::ranges::all_of(program.instructions, is_by_cell);
}

int BoxLines(const ProductSpec& product, const ProductTiling& tiling, int operand) {
  const int lines = operand == 0 ? tiling.rows : tiling.cols;
  if (!product.factors[operand].is_along_terms) return std::gcd(lines, 64);
  return operand == 0 ? lines : lines / tiling.cluster;
}

int PackOf(const ProductSpec& product, const ProductTiling& tiling) {
  if (tiling.kind != Kind::kCopiedTiles) return tiling.kind == Kind::kSplitTiles ? 4 : 1;
  if (tiling.goal == ProductTiling::Goal::kBestOfGroups) return 8;
  const bool has_eights =
      SizeOf(product.result_type) == 2 && product.cols % 8 == 0 && !tiling.is_split();
  return has_eights ? 8 : 2;
}

ProductSource::ProductSource(const ProductSpec& product, const ProductTiling& tiling,
                             const Program* epilogue)
    : product(product), tiling(tiling), epilogue(EpilogueOf(product, epilogue)) {
  const int pack = PackOf(product, tiling);
  SubstituteAndAppend(&constants,
                      "// $0 $1\nconstexpr int kTileRows = $2, kTileCols = $3, kStages = $4, "
                      "kCluster = $5, kBlock = $6, kPack = $7, kTakesTurns = $8;\n",
                      Name(product.operand_type), static_cast<int>(tiling.kind), tiling.rows,
                      tiling.cols, tiling.depth, tiling.cluster, tiling.Threads(), pack,
                      tiling.takes_turns);
  SubstituteAndAppend(&constants,
                      "constexpr bool kIsSplit = $0, kIsPacked = $1, kIsAlongTerms[] = {$2, $3};\n",
                      tiling.is_split(), product.is_aligned && product.cols % pack == 0,
                      product.factors[0].is_along_terms, product.factors[1].is_along_terms);
  SubstituteAndAppend(&constants,
                      "constexpr bool kScans = $0, kHasGroups = $1, kIsMirrored = $2;\n"
                      "constexpr int kGroupCells = $3;\n",
                      tiling.goal == ProductTiling::Goal::kBestOfGroups,
                      tiling.goal == ProductTiling::Goal::kChosenGroups, product.is_mirrored,
                      GroupCells(product.operand_type));
  if (tiling.kind == Kind::kCopiedTiles) {
    SubstituteAndAppend(&constants, "constexpr int kBoxes[] = {$0, $1};\n",
                        BoxLines(product, tiling, 0), BoxLines(product, tiling, 1));
  } else {
    SubstituteAndAppend(&constants, "constexpr bool kIsAligned[] = {$0, $1};\n",
                        HasWideLoads(product, 0), HasWideLoads(product, 1));
  }
}

std::string ProductSource::Whole() const {
  return absl::StrCat(constants, kPrelude, "namespace weir {\n", epilogue,
                      MultiplyOf(product, tiling), "}\n", kKernels[static_cast<int>(tiling.kind)],
                      Substitute(R"(extern "C" __global__ void __launch_bounds__(kBlock, 1) $0
weir_main(const __grid_constant__ weir::Arguments a) { weir::Main(a); }
)",
                                 tiling.cluster > 1 ? "__cluster_dims__(kCluster)" : ""),
                      tiling.is_split() ? R"(extern "C" __global__ void
weir_join(const __grid_constant__ weir::Arguments a) { weir::JoinParts<weir::Epilogue>(a); }
)"
                                        : "");
}

}  // namespace weir
