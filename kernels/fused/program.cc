#include "kernels/fused/program.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/host_memory.h"
#include "base/shape.h"

namespace weir {
namespace {

template <typename... Fields>
void Append(std::string& text, Fields... fields) {
  const int16_t words[] = {static_cast<int16_t>(fields)...};
  text.append(reinterpret_cast<const char*>(words), sizeof words);
}

void AppendPlaces(std::string& text, const NarrowVector& vector, const Operands& operands) {
  Append(text, vector.matrix, vector.index, vector.count, vector.is_contiguous, operands.size());
  for (int operand : operands) Append(text, operand);
}

}  // namespace

absl::Status CheckCpuBodies(const Program& program) {
  const auto is_text = [](const UserCode& code) {
    return std::get<0>(code.body->on_cpu) == nullptr;
  };
  return std::ranges::any_of(program.bodies, is_text) ? NoCpuBodyError() : absl::OkStatus();
}

absl::Status NoCpuBodyError() {
  return absl::UnimplementedError(
      "a body given as text runs only on a GPU; use WEIR_CELL_BODY or WEIR_ROW_BODY");
}

int64_t ConstantWord(int64_t fill, DType dtype) {
  return WithCellType(dtype, [&]<typename T>(T) {
    const T cell = FillValue<T>(fill);
    int64_t word = 0;
    std::memcpy(&word, &cell, sizeof cell);
    return word;
  });
}

DType Program::ResultType(const Store& store) const {
  const DType operand = OperandType(store);
  return store.reducer.has_value() ? weir::ResultType(*store.reducer, operand) : operand;
}

int64_t Program::VectorLength(const Store& store) const {
  if (!store.reducer.has_value()) return store.domain == Extent::kFull ? rows * cols : rows;
  return store.axis == Axis::kEachRow ? rows : store.axis == Axis::kEachCol ? cols : 1;
}

int64_t Program::ReducedCount(const Store& store) const {
  if (store.gives_states) return 0;
  if (store.axis != Axis::kAll) return store.axis == Axis::kEachRow ? cols : rows;
  return rows * (store.domain == Extent::kFull ? cols : std::ssize(store.operands));
}

bool Program::NeedsWholeRows() const {
  return std::ranges::any_of(instructions, [](const Instruction& instruction) {
    return instruction.code == Instruction::Code::kReduceRow;
  });
}

std::optional<int> Program::OrderedPack() const {
  for (const Instruction& step : instructions) {
    if (step.code == Instruction::Code::kReduceRow && IsOrdered(step.reducer))
      return PackOf(cols, step.dtype);
  }
  for (const Store& store : stores) {
    if (store.is_ordered() && store.axis != Axis::kEachCol) return PackOf(cols, OperandType(store));
  }
  return std::nullopt;
}

bool Program::IsFlat() const {
  const auto flat_instruction = [](const Instruction& instruction) {
    if (instruction.code == Instruction::Code::kLookUp) return false;
    return instruction.extent == Extent::kScalar || instruction.extent == Extent::kFull;
  };
  const auto flat_store = [](const Store& store) {
    return store.domain == Extent::kFull && store.axis == Axis::kAll && !store.is_ordered();
  };
  return layouts.empty() && std::ranges::all_of(instructions, flat_instruction) &&
         std::ranges::all_of(stores, flat_store);
}

std::string Program::Signature() const {
  std::string text;
  Append(text, input_count, output_count, instructions.size(), scalar_count, layouts.size());
  for (const InputLayout& layout : layouts) Append(text, layout.stride > 0, layout.is_transposed);
  for (const Instruction& step : instructions) {
    Append(text, step.code, step.dtype, step.extent, step.cell_op, step.reducer, step.constant);
    AppendPlaces(text, step.vector, step.operands);
  }
  for (const Store& store : stores) {
    Append(text, store.domain, store.reducer.has_value(), store.reducer.value_or(Reducer::kSum),
           store.axis);
    AppendPlaces(text, store.vector, store.operands);
  }
  for (const auto& [body, sides] : bodies) {
    absl::StrAppend(&text, " ", sides, " ", body->source.size(), " ", body->source);
  }
  return text;
}

Partials::Partials(const Program& program, const Counts& counts) : offsets(program.output_count) {
  for (const Store& store : program.stores) {
    const int64_t parts = counts[static_cast<int>(store.axis)];
    if (!store.reducer.has_value() || store.vector.index > 0 || parts == 1) continue;
    offsets[store.vector.matrix] = bytes;
    const size_t states = parts * program.VectorLength(store) * store.vector.count;
    bytes +=
        RoundUp(states * StateBytes(*store.reducer, program.OperandType(store)), kBlockAlignment);
  }
}

}  // namespace weir
