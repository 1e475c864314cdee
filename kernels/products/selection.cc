#include "kernels/products/selection.h"

#include <algorithm>
#include <limits>
#include <utility>
#include "base/dtype.h"
#include "base/status.h"
#include "kernels/dense/select_cuda.h"
#include "kernels/dense/sort.h"
#include "kernels/for_each.h"
#include "kernels/products/selection_loops.h"
#include "kernels/products/tensor_kernel.h"
#include "kernels/slabs.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

using Kernels = std::array<std::unique_ptr<Kernel>, 3>;

// The groups of each line, the chosen ones among them, and the cells of those.
struct Stages {
  Stages(const Selection& selection, DType operands)
      : group(GroupCells(operands)), dtype(selection.scores.dtype) {
    const bool is_down = selection.is_of_columns;
    const int64_t count = is_down ? selection.scores.cols : selection.scores.rows;
    const int64_t length = is_down ? selection.scores.rows : selection.scores.cols;
    groups = {count, CeilDiv<int64_t>(length, group), /*interleaved=*/true};
    // The last group's best may be a cell past the edge, so it must not take another's place.
    chosen = {count, selection.kept + 1};
    candidates = {count, chosen.length * group, is_down};
    results = {count, selection.kept, is_down};
  }

  Shape ShapeOf(const Lines& lines, DType type) const {
    return lines.interleaved ? Shape{lines.length, lines.count, type}
                             : Shape{lines.count, lines.length, type};
  }

  int group;
  DType dtype;
  Lines groups, chosen, candidates, results;
};

// Its kernels scan, multiply the chosen groups, and sort those.
class SelectingProduct final : public Kernel {
 public:
  SelectingProduct(std::string name, const Stages& stages, bool swaps, Kernels kernels)
      : Kernel({.name = std::move(name), .recording = kernels[2]->traits().recording}),
        stages_(stages),
        swaps_(swaps),
        kernels_(std::move(kernels)) {}

  std::optional<Future<void>> Prepare() override { return PrepareAll(kernels_); }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    WorkspaceCursor cursor;
    Lay(cursor);
    WEIR_ASSIGN_OR_RETURN(const size_t sorting, kernels_[2]->WorkspaceBytes(context));
    return cursor.used() + std::max(sorting, CudaSelectBytes(stages_.groups, stages_.chosen.length,
                                                             SizeOf(stages_.dtype)));
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    WorkspaceCursor cursor(args.workspace);
    const auto [best, chosen, candidates] = Lay(cursor);
    void* const rest = cursor.Take<char>(0);
    absl::InlinedVector<View, 6> inputs(args.inputs.begin(), args.inputs.end());
    if (swaps_) std::swap(inputs[0], inputs[1]);
    WEIR_RETURN_IF_ERROR(
        kernels_[0]->Run(context, {.inputs = inputs, .outputs = {best}, .scalars = args.scalars}));
    WEIR_RETURN_IF_ERROR(ChooseLargest(context, best, stages_.groups, stages_.chosen.length,
                                       static_cast<uint32_t*>(chosen.data), rest));
    WEIR_RETURN_IF_ERROR(kernels_[1]->Run(
        context, {.inputs = inputs, .outputs = {candidates, chosen}, .scalars = args.scalars}));
    WEIR_RETURN_IF_ERROR(kernels_[2]->Run(
        context, {{candidates}, args.outputs, rest, args.workspace_bytes - cursor.used()}));
    return ForEach(
        context, 1, stages_.results.cells(),
        PlaceWinners{stages_.results, static_cast<const uint32_t*>(chosen.data),
                     stages_.chosen.length, stages_.group, args.outputs[1].as<int64_t>()});
  }

 private:
  std::array<View, 3> Lay(WorkspaceCursor& cursor) const {
    const auto take = [&](const Lines& lines, DType dtype) {
      const Shape shape = stages_.ShapeOf(lines, dtype);
      return View{shape, cursor.Take<char>(shape.bytes())};
    };
    return {take(stages_.groups, stages_.dtype), take(stages_.chosen, DType::kInt32),
            take(stages_.candidates, stages_.dtype)};
  }

  const Stages stages_;
  const bool swaps_;
  const Kernels kernels_;
};

// B'A', for A B.
ProductSpec Mirrored(ProductSpec product) {
  std::swap(product.rows, product.cols);
  std::swap(product.factors[0], product.factors[1]);
  product.attrs.is_flipped = {!product.attrs.is_flipped[1], !product.attrs.is_flipped[0]};
  product.is_mirrored = true;
  return product;
}

Program Mirrored(Program program) {
  for (Instruction& instruction : program.instructions) {
    if (instruction.extent == Extent::kRow || instruction.extent == Extent::kCol)
      instruction.extent = instruction.extent == Extent::kRow ? Extent::kCol : Extent::kRow;
  }
  return program;
}

}  // namespace

bool IsWorthFusing(const Selection& selection, const Program* epilogue, DType operands,
                   int64_t terms) {
  const Shape& scores = selection.scores;
  const auto loads_all = [](const Instruction& instruction) {
    return instruction.code == Instruction::Code::kLoad && instruction.vector.matrix > 0 &&
           instruction.extent == Extent::kFull;
  };
  if (selection.kept == 0 ||
      (scores.dtype != DType::kFloat && !kSixteenBitTypes.Has(scores.dtype)) ||
      (selection.is_of_columns && epilogue != nullptr &&
       std::ranges::any_of(epilogue->instructions, loads_all)))
    return false;
  // In the bytes that a GPU moves meanwhile: the further launches, and the start of each tile.
  constexpr double kFixedCost = 20e6;
  constexpr double kGroupCost = 4e3;
  const Stages stages(selection, operands);
  const double again = static_cast<double>(stages.chosen.cells()) *
                       (kGroupCost + static_cast<double>(stages.group * terms * SizeOf(operands)));
  return stages.chosen.length <= stages.groups.length &&
         stages.candidates.cells() <= std::numeric_limits<int32_t>::max() &&
         kFixedCost + again < 2 * static_cast<double>(scores.bytes());
}

std::unique_ptr<Kernel> MakeSelectingProduct(std::string name, const ProductSpec& product,
                                             const Program* epilogue, const Selection& selection,
                                             const ProductCard& card, ModuleCache& modules) {
  const bool swaps = selection.is_of_columns;
  const ProductSpec by_rows = swaps ? Mirrored(product) : product;
  std::optional<Program> mirrored;
  if (swaps && epilogue != nullptr) epilogue = &mirrored.emplace(Mirrored(*epilogue));
  const Stages stages(selection, product.operand_type);
  const KernelSpec sort = {
      .attributes = Attributes(SortAttrs{swaps ? Axis::kEachCol : Axis::kEachRow, true}),
      .inputs = {stages.ShapeOf(stages.candidates, stages.dtype)},
      .outputs = {stages.ShapeOf(stages.results, stages.dtype)}};
  Kernels kernels = {
      MakeTensorProduct("", by_rows, TilingForScan(by_rows, card), epilogue, modules),
      MakeTensorProduct("", by_rows, TilingForGroups(by_rows, stages.chosen.length), epilogue,
                        modules),
      MakeSort(sort)};
  return std::make_unique<SelectingProduct>(std::move(name), stages, swaps, std::move(kernels));
}

}  // namespace weir
