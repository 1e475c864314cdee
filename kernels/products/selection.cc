#include "kernels/products/selection.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>
#include <vector>
#include "base/dtype.h"
#include "base/status.h"
#include "device/cuda/launching.h"
#include "kernels/dense/sort.h"
#include "kernels/for_each.h"
#include "kernels/products/filter.h"
#include "kernels/products/selection_loops.h"
#include "kernels/products/tensor_kernel.h"
#include "kernels/slabs.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

using Goal = ProductTiling::Goal;
using Way = Search::Way;

// Costs are in the bytes that a GPU moves meanwhile. These are of the launches that a second pass
// adds, of the start of each chosen group's tile, and of the two launches that list the columns.
constexpr double kRescanCost = 40e6;
constexpr double kGroupCost = 4e3;
constexpr double kListCost = 20e6;
constexpr double kSixteenBitFlopsPerByte = 130;
constexpr double kFloatFlopsPerByte = 22;
// Scores may be stored, if that is faster, up to this size or this share of the operands.
constexpr double kFewScoreBytes = 16 << 20;
constexpr double kFewScoresInOperands = 16;
// With fewer, finding the leaders takes more launches than it saves.
constexpr size_t kLeastLedBytes = 1 << 20;

double Real(auto count) { return static_cast<double>(count); }

double OperandBytes(const ProductSpec& product) {
  return Real(product.rows + product.cols) * Real(product.terms * SizeOf(product.operand_type));
}

double ScanCost(const ProductSpec& product) {
  const bool is_float = product.operand_type == DType::kFloat;
  return std::max(OperandBytes(product),
                  product.flops() / (is_float ? kFloatFlopsPerByte : kSixteenBitFlopsPerByte));
}

// The last group's best may be a cell past the edge, so it must not take another's place.
int64_t BestGroups(const Selection& selection) { return selection.kept + 1; }

Way WayOf(const ProductSpec& product, const Selection& selection, int64_t groups) {
  if (selection.kind != Selection::Kind::kTopK) return Way::kLeaders;
  if (2 * BestGroups(selection) > groups) return Way::kKeepGroups;
  const int64_t group_bytes =
      GroupCells(product.operand_type) * product.terms * SizeOf(product.operand_type);
  const double by_groups =
      Real(product.rows * BestGroups(selection)) * (kGroupCost + Real(group_bytes));
  const double scores = Real(selection.scores.bytes());
  if (scores <= std::max(kFewScoreBytes, OperandBytes(product) / kFewScoresInOperands) &&
      2 * scores < kRescanCost + std::min(by_groups, ScanCost(product)))
    return Way::kKeepGroups;
  return by_groups < ScanCost(product) ? Way::kRescanGroups : Way::kRescanAll;
}

// B'A', for A B.
ProductSpec Mirrored(ProductSpec product) {
  std::swap(product.rows, product.cols);
  std::swap(product.factors[0], product.factors[1]);
  product.attrs.is_flipped = {!product.attrs.is_flipped[1], !product.attrs.is_flipped[0]};
  product.is_mirrored = true;
  return product;
}

// In a product of one row, nothing varies by row.
Program Turned(Program program, const ProductSpec& product) {
  for (Instruction& instruction : program.instructions) {
    bool by_row = VariesByRow(instruction.extent);
    bool by_col = VariesByCol(instruction.extent);
    if (product.is_mirrored) std::swap(by_row, by_col);
    instruction.extent = (by_row && product.rows > 1 ? Extent::kRow : Extent::kScalar) |
                         (by_col ? Extent::kCol : Extent::kScalar);
  }
  return program;
}

// The choice of the best groups, and that of the best cells in those.
struct Choices {
  explicit Choices(const Search& search)
      : groups{{search.product.rows, search.groups, /*interleaved=*/true},
               search.way == Way::kKeepGroups ? search.groups : BestGroups(search.selection),
               search.selection.scores.dtype},
        cells{{search.product.rows, groups.kept * GroupCells(search.product.operand_type)},
              search.selection.kept,
              groups.dtype} {}

  Largest groups, cells;
};

bool Rescans(const Search& search) {
  return search.way == Way::kRescanGroups || search.way == Way::kRescanAll;
}

// The arrays in a workspace. The `rest` is for the choice of cells.
struct Layout {
  Layout(const Search& search, void* workspace) {
    WorkspaceCursor cursor(workspace);
    const auto take = [&](bool is_needed, int64_t count) {
      return is_needed ? cursor.Take<uint32_t>(count) : nullptr;
    };
    const ProductSpec& product = search.product;
    const bool is_listed = search.gates > 0;
    const auto words = CeilDiv<int64_t>(product.cols, 32);
    shared.list = {
        .kept = static_cast<uint32_t>(search.selection.kept),
        .count = take(is_listed, 1),
        .columns = take(is_listed, product.cols),
        .wanted = take(is_listed, words),
        .tallies = take(is_listed, TilingForList().Tiles(product) * (1 + ColumnList::kBlock / 32)),
        .shut_columns = take(is_listed, words * search.gates),
        .shut_places = take(is_listed, words * search.gates)};
    spares = cursor.Take<char>(SpareBytes(product, TilingForGroups(product, 1)));
    const size_t before = cursor.used();
    zeros = cursor.Take<char>(0);
    if (search.way == Way::kLeaders) {
      shared.leaders = cursor.Take<uint64_t>(product.rows);
      shared.has_plus_zero = cursor.Take<uint8_t>(product.rows);
    }
    shared.marks = take(search.way == Way::kRescanAll, product.rows * search.groups);
    zero_bytes = cursor.used() - before;
    if (search.way != Way::kLeaders) {
      const Choices choices(search);
      shared.chosen = static_cast<uint32_t>(choices.groups.kept);
      // The groups' scores are done with before their cells' are written.
      scores =
          cursor.Take<char>(std::max(choices.groups.lines.cells(), choices.cells.lines.cells()) *
                            SizeOf(choices.cells.dtype));
    }
    if (Rescans(search)) {
      choosing_bytes = Choices(search).groups.ChoosingBytes();
      shared.groups = cursor.Take<uint32_t>(CeilDiv(choosing_bytes, sizeof(uint32_t)));
    }
    rest = cursor.Take<char>(0);
    bytes = cursor.used();
  }

  SelectionArguments shared = {};
  void *spares, *zeros, *scores = nullptr;
  char* rest;
  size_t zero_bytes, choosing_bytes = 0, bytes;
};

// In the order of their launches.
std::vector<ProductTiling> TilingsOf(const Search& search, const ProductCard& card) {
  const ProductSpec& product = search.product;
  std::vector<ProductTiling> tilings;
  const auto scan = [&](Goal goal) { tilings.push_back(TilingForScan(product, card, goal)); };
  if (Rescans(search)) scan(Goal::kBestOfGroups);
  if (search.way == Way::kLeaders) {
    scan(search.selection.kind == Selection::Kind::kLeast ? Goal::kLeast : Goal::kLargest);
  } else if (search.way == Way::kRescanGroups) {
    tilings.push_back(TilingForGroups(product, BestGroups(search.selection)));
  } else {
    scan(Goal::kMarkedGroups);
  }
  for (ProductTiling& tiling : tilings) tiling.is_listed = search.gates > 0;
  if (search.gates > 0) tilings.insert(tilings.begin(), TilingForList());
  return tilings;
}

class SelectingProduct final : public Kernel {
 public:
  SelectingProduct(std::string name, Search search, const ProductCard& card, ModuleCache& modules)
      : Kernel({.name = std::move(name), .recording = Choices(search).cells.recording()}),
        search_(std::move(search)),
        choices_(search_) {
    const Program* const epilogue = search_.epilogue.has_value() ? &*search_.epilogue : nullptr;
    for (const ProductTiling& tiling : TilingsOf(search_, card))
      passes_.push_back(
          std::make_unique<TensorProduct>("", search_.product, tiling, epilogue, modules));
  }

  std::optional<Future<void>> Prepare() override { return PrepareAll(passes_); }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    const size_t arrays = Layout(search_, nullptr).bytes;
    if (search_.way == Way::kLeaders) return arrays;
    WEIR_ASSIGN_OR_RETURN(const size_t of_cells, choices_.cells.WorkspaceBytes());
    return arrays + of_cells;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    Layout layout(search_, args.workspace);
    SelectionArguments& shared = layout.shared;
    absl::InlinedVector<View, 6> inputs(args.inputs.begin(), args.inputs.end());
    if (search_.product.is_mirrored) std::swap(inputs[0], inputs[1]);
    auto pass = passes_.begin();
    const auto run_next = [&](void* result) {
      return static_cast<const TensorProduct&>(**pass++).RunWith(
          context, {.inputs = inputs, .workspace = layout.spares, .scalars = args.scalars}, result,
          shared);
    };
    if (layout.zero_bytes > 0) {
      WEIR_RETURN_IF_ERROR(
          ToStatus(ZeroOnDevice(context.stream, layout.zeros, layout.zero_bytes), "clearing"));
    }
    if (search_.gates > 0) WEIR_RETURN_IF_ERROR(run_next(nullptr));
    if (search_.way == Way::kLeaders) {
      void* values = nullptr;
      for (const View& output : args.outputs) {
        if (output.dtype == DType::kInt64) shared.positions = output.as<int64_t>();
        if (output.dtype == DType::kFloat) values = output.data;
      }
      return run_next(values);
    }

    const View scores[] = {{{}, layout.scores}};
    const int shift = std::countr_zero<unsigned>(GroupCells(search_.product.operand_type));
    if (Rescans(search_)) {
      WEIR_RETURN_IF_ERROR(run_next(layout.scores));
      WEIR_RETURN_IF_ERROR(choices_.groups.Find(
          context, {scores, {}, shared.groups, layout.choosing_bytes}, {shared.list.count, shift}));
    }
    if (const int64_t rows = search_.product.rows; search_.way == Way::kRescanAll) {
      WEIR_RETURN_IF_ERROR(ForEach(context, rows, shared.chosen,
                                   MarkGroups{rows, shared.chosen, shared.groups, shared.marks}));
    }
    WEIR_RETURN_IF_ERROR(run_next(layout.scores));
    // Groups past the end of a list are chosen only after all the others, so they come last.
    return choices_.cells.Find(
        context, {scores, args.outputs, layout.rest, args.workspace_bytes - layout.bytes},
        {shared.list.count},
        {shared.groups, shared.chosen, shift, shared.list.columns, shared.list.count,
         search_.product.cols, search_.selection.is_of_columns});
  }

 private:
  const Search search_;
  const Choices choices_;
  std::vector<std::unique_ptr<Kernel>> passes_;  // Each is a TensorProduct.
};

}  // namespace

Search::Search(const ProductSpec& as_written, const Program* program, const Selection& selection)
    : product((selection.is_of_columns ? Mirrored(as_written) : as_written).Simplified()),
      selection(selection),
      groups(CeilDiv<int64_t>(product.cols, GroupCells(product.operand_type))),
      way(WayOf(product, selection, groups)) {
  if (program == nullptr) return;
  epilogue = Turned(*program, product);
  // A line of the second operand must be read whole or not at all, and cost more than its number.
  if (product.factors[1].is_along_terms && ScanCost(product) > kListCost)
    gates = static_cast<int>(Filter::Of(&*epilogue).gates.size());
}

bool Search::IsWorthFusing() const {
  const Shape& scores = selection.scores;
  if (way == Way::kLeaders)
    return scores.dtype == DType::kFloat &&
           (scores.bytes() >= kLeastLedBytes || ScanCost(product) > kListCost);
  if (selection.kept == 0 || (scores.dtype != DType::kFloat && !kSixteenBitTypes.Has(scores.dtype)))
    return false;
  if (way != Way::kKeepGroups)
    return product.rows * BestGroups(selection) <= std::numeric_limits<int32_t>::max();
  const ProductTiling gathering = TilingForGroups(product, 1);
  return gates > 0 || (gathering.kind == ProductTiling::Kind::kCopiedTiles &&
                       UnitOf(product, gathering, 1) < kStrideUnit);
}

size_t Search::MostWorkspaceBytes() const {
  const size_t arrays = Layout(*this, nullptr).bytes;
  return arrays + (way == Way::kLeaders ? 0 : Choices(*this).cells.MostWorkspaceBytes());
}

std::unique_ptr<Kernel> MakeSelectingProduct(std::string name, Search search,
                                             const ProductCard& card, ModuleCache& modules) {
  return std::make_unique<SelectingProduct>(std::move(name), std::move(search), card, modules);
}

}  // namespace weir
