#include "kernels/products/source.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "base/dtype.h"
#include "kernels/products/arguments.h"
#include "kernels/products/filter.h"

namespace weir {
namespace {

using absl::Substitute;
using absl::SubstituteAndAppend;
using Code = Instruction::Code;
using Goal = ProductTiling::Goal;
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
    ,
#include "kernels/products/listing.inc"
};

std::string_view TypeName(DType dtype) { return InfoOf(dtype).source_name; }

// What an epilogue reads for a pack, apart from the product.
std::string LoadOf(const Instruction& load) {
  const std::string_view type = TypeName(load.dtype);
  const std::string_view row = VariesByRow(load.extent) ? "RowOf(a, at)" : "0";
  const auto scalar = [&](int i) { return Substitute("ScalarOf<$0>(a, $1)", type, i); };
  if (load.code == Code::kConstant) return scalar(load.constant);
  if (load.code == Code::kIndex) {
    return Substitute(VariesByCol(load.extent) ? "NumberColumns(a, at, $0, $1)" : "$0 + $1 * $2",
                      scalar(load.constant), scalar(load.constant + 1), row);
  }
  const std::string side = Substitute("a.sides[$0]", load.vector.matrix - 1);
  if (!VariesByCol(load.extent))
    return Substitute("static_cast<const $0*>($1)[$2]", type, side, row);
  return Substitute("LoadSide<$0, $1>(a, $2, at)", type, VariesByRow(load.extent), side);
}

std::string FunctionOf(const Instruction& instruction) {
  const std::string_view type = TypeName(instruction.dtype);
  if (instruction.code == Code::kCast) return Substitute("scalar::Convert<$0>", type);
  const CellOp op = instruction.cell_op;
  const bool is_native = instruction.dtype == DType::kHalf &&
                         (op == CellOp::kAdd || op == CellOp::kSubtract || op == CellOp::kMultiply);
  return Substitute(is_native ? "$0Halves" : "scalar::$0<$1>", Name(op), type);
}

std::string EpilogueOf(DType product, const std::optional<Program>& program, const Filter& filter) {
  std::string fields;
  std::string loads;
  std::string body;
  for (int id = 0; program.has_value() && id < std::ssize(program->instructions); ++id) {
    const Instruction& instruction = program->instructions[id];
    const std::string_view type = TypeName(instruction.dtype);
    std::string value = "product";
    if (const auto* gate = std::ranges::find(filter.gates, id, &Filter::Gate::instruction);
        gate != filter.gates.end()) {
      value = Substitute("Gated(is_open($0, (v$1 != 0.0F) == $2), v$3, v$4)",
                         gate - filter.gates.begin(), gate->condition, gate->opens_if_true,
                         instruction.operands[gate->opens_if_true ? 1 : 2],
                         instruction.operands[gate->opens_if_true ? 2 : 1]);
    } else if (!instruction.operands.empty()) {
      value = Substitute("$0(v$1)", FunctionOf(instruction),
                         absl::StrJoin(instruction.operands, ", v"));
    } else if (instruction.code != Code::kLoad || instruction.vector.matrix > 0) {
      const bool is_pack = VariesByCol(instruction.extent);
      SubstituteAndAppend(&fields, is_pack ? "  Pack<$0> side$1;\n" : "  $0 side$1;\n", type, id);
      SubstituteAndAppend(&loads, "    side$0 = $1;\n", id, LoadOf(instruction));
      value = absl::StrCat("side", id, is_pack ? ".cells[e]" : "");
    }
    SubstituteAndAppend(&body, "    const auto v$0 = $1;\n", id, value);
  }
  const Store* const store = program.has_value() ? program->stores.data() : nullptr;
  return Substitute(
      R"(struct Epilogue {
  using Product = $0;
  using Result = $1;
  DEVICE void Load(const Arguments& a, Spot at) {
$2  }
  DEVICE auto Apply(auto product, int e, auto is_open) const {
$3    return $4;
  }
$5};
)",
      TypeName(product), TypeName(store != nullptr ? program->OperandType(*store) : product), loads,
      body, store != nullptr ? absl::StrCat("v", store->operands[0]) : "product", fields);
}

// One wgmma over 16 terms. Its text names each of the sums, and so depends on the tile's width.
std::string MultiplyOf(const ProductSpec& product, const ProductTiling& tiling) {
  if (tiling.kind == Kind::kSplitSlabs || tiling.kind == Kind::kListing) return "";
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

// Its packs are as the tensor cores leave them, since no cell is stored.
bool IsDealt(const ProductTiling& tiling) {
  return tiling.kind == Kind::kCopiedTiles &&
         (tiling.goal == Goal::kBestOfGroups || tiling.finds_extremes());
}

std::string ConstantsOf(const ProductSpec& product, const ProductTiling& tiling,
                        const Filter& filter) {
  const int pack = PackOf(product, tiling);
  std::string text = Substitute(
      "// $0 $1 $2\nconstexpr int kTileRows = $3, kTileCols = $4, kStages = $5, kCluster = $6, "
      "kBlock = $7, kPack = $8, kTakesTurns = $9;\n",
      Name(product.operand_type), Name(product.result_type), static_cast<int>(tiling.kind),
      tiling.rows, tiling.cols, tiling.depth, tiling.cluster, tiling.Threads(), pack,
      tiling.takes_turns);
  SubstituteAndAppend(
      &text,
      "constexpr bool kIsSplit = $0, kIsDealt = $1, kIsPacked = $2, kIsAlongTerms[] = {$3, $4};\n",
      tiling.is_split(), IsDealt(tiling),
      product.is_aligned && product.cols % (IsDealt(tiling) ? 2 : pack) == 0,
      product.factors[0].is_along_terms, product.factors[1].is_along_terms);
  SubstituteAndAppend(&text,
                      "constexpr bool kScans = $0, kHasGroups = $1, kHasMarks = $2, kLeads = $3, "
                      "kIsLeast = $4, kIsMirrored = $5;\nconstexpr int kGroupCells = $6;\n",
                      tiling.goal == Goal::kBestOfGroups, tiling.goal == Goal::kChosenGroups,
                      tiling.goal == Goal::kMarkedGroups, tiling.finds_extremes(),
                      tiling.goal == Goal::kLeast, product.is_mirrored,
                      GroupCells(product.operand_type));
  SubstituteAndAppend(&text,
                      "constexpr bool kIsListed = $0, kOnlyGates = $1, kFilterVariesByRow = $2;\n"
                      "constexpr int kGates = $3, kSharedGates = $4;\n",
                      tiling.is_listed, filter.is_all, filter.varies_by_row, filter.gates.size(),
                      filter.shared_gates);
  if (tiling.kind == Kind::kCopiedTiles) {
    SubstituteAndAppend(&text, "constexpr int kBoxes[] = {$0, $1}, kUnits[] = {$2, $3};\n",
                        BoxLines(product, tiling, 0), BoxLines(product, tiling, 1),
                        UnitOf(product, tiling, 0), UnitOf(product, tiling, 1));
  } else {
    SubstituteAndAppend(&text, "constexpr bool kIsAligned[] = {$0, $1};\n",
                        HasWideLoads(product, 0), HasWideLoads(product, 1));
  }
  return text;
}

// That share a multiprocessor, whatever registers a selection's epilogue would like.
int LeastBlocks(const ProductTiling& tiling) {
  if (tiling.goal == Goal::kAllCells) return 1;
  if (tiling.kind == Kind::kSplitSlabs) return std::max(1, 768 / tiling.Threads());
  return tiling.kind == Kind::kCopiedTiles && tiling.rows <= 64 ? 2 : 1;
}

std::string EntriesOf(const ProductTiling& tiling) {
  return absl::StrCat(
      Substitute(R"(extern "C" __global__ void __launch_bounds__(weir::kBlock, $1) $0
weir_main(const __grid_constant__ weir::Arguments a) { weir::Main(a); }
)",
                 tiling.cluster > 1 ? "__cluster_dims__(weir::kCluster)" : "", LeastBlocks(tiling)),
      tiling.has_join() ? R"(extern "C" __global__ void
weir_join(const __grid_constant__ weir::Arguments a) { weir::Join<weir::Epilogue>(a); }
)"
                        : "");
}

}  // namespace

bool FollowsProduct(const Program& program) {
  const auto is_by_cell = [](const Instruction& instruction) {
    return instruction.code == Code::kCell || instruction.code == Code::kCast ||
           instruction.code == Code::kConstant ||
           (instruction.code == Code::kIndex && instruction.vector.index == 0) ||
           (instruction.code == Code::kLoad && instruction.vector.count == 1);
  };
  return program.layouts.empty() && program.stores[0].domain == Extent::kFull &&
         program.input_count <= 1 + kMostEpilogueInputs &&
         program.scalar_count <= kMostEpilogueScalars &&
         std::ranges::all_of(program.instructions, is_by_cell);
}

bool CanBeEpilogue(const Program& program) {
  constexpr int kMostSides = 4;  // More would take the registers that the sums need.
  return program.stores.size() == 1 && !program.stores[0].reducer.has_value() &&
         program.input_count <= 1 + kMostSides && FollowsProduct(program);
}

int BoxLines(const ProductSpec& product, const ProductTiling& tiling, int operand) {
  const int lines = operand == 0 ? tiling.rows : tiling.cols;
  if (!product.factors[operand].is_along_terms) return std::gcd(lines, 64);
  return operand == 0 ? lines : lines / tiling.cluster;
}

int PackOf(const ProductSpec& product, const ProductTiling& tiling) {
  if (tiling.kind != Kind::kCopiedTiles) return tiling.kind == Kind::kSplitTiles ? 4 : 1;
  if (tiling.goal != Goal::kAllCells) return 8;
  const bool has_eights =
      SizeOf(product.result_type) == 2 && product.cols % 8 == 0 && !tiling.is_split();
  return has_eights ? 8 : 2;
}

Specialization SpecializeProduct(const ProductSpec& product, const ProductTiling& tiling,
                                 const Program* epilogue) {
  const Filter filter = Filter::Of(tiling.goal != Goal::kAllCells ? epilogue : nullptr);
  const auto write_ending = [=, program =
                                    epilogue != nullptr ? std::optional(*epilogue) : std::nullopt] {
    return absl::StrCat("namespace weir {\n", EpilogueOf(product.result_type, program, filter),
                        MultiplyOf(product, tiling), "}\n", kKernels[static_cast<int>(tiling.kind)],
                        EntriesOf(tiling));
  };
  return {.name = "product",
          .text = kPrelude,
          .constants = ConstantsOf(product, tiling, filter),
          .block = tiling.Threads(),
          .shared_bytes = tiling.SharedBytes(),
          .has_join = tiling.has_join(),
          .write_ending = write_ending,
          .ending_signature = epilogue != nullptr ? epilogue->Signature() : ""};
}

}  // namespace weir
