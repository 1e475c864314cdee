#include "kernels/products/filter.h"

#include <algorithm>
#include <vector>

namespace weir {
namespace {

using Code = Instruction::Code;

// By instruction.
std::vector<bool> ComeFromProduct(const Program& epilogue) {
  std::vector<bool> found;
  found.reserve(epilogue.instructions.size());
  for (const Instruction& instruction : epilogue.instructions) {
    found.push_back((instruction.code == Code::kLoad && instruction.vector.matrix == 0) ||
                    std::ranges::any_of(instruction.operands, [&](int id) { return found[id]; }));
  }
  return found;
}

// Where casts a comparison to its branches' type, which from an integer is slow.
int Uncast(const std::vector<Instruction>& instructions, int condition) {
  if (instructions[condition].code != Code::kCast) return condition;
  const int operand = instructions[condition].operands[0];
  const Instruction& test = instructions[operand];
  return test.code == Code::kCell && test.cell_op == CellOp::kNotEqual ? operand : condition;
}

}  // namespace

Filter Filter::Of(const Program* epilogue) {
  Filter filter;
  if (epilogue == nullptr) return filter;
  const std::vector<Instruction>& instructions = epilogue->instructions;
  const std::vector<bool> is_score = ComeFromProduct(*epilogue);
  const auto is_side = [&](int id) { return !is_score[id]; };
  Extent sides = Extent::kScalar;
  for (int id = epilogue->stores[0].operands[0]; !instructions[id].operands.empty();) {
    const Instruction& instruction = instructions[id];
    const Operands& operands = instruction.operands;
    const int score = *std::ranges::find_if_not(operands, is_side);
    for (const int operand : operands) {
      if (is_side(operand)) {
        sides = sides | instructions[operand].extent;
      } else if (operand != score) {
        filter.is_all = false;
        return filter;
      }
    }
    const bool is_gate = instruction.code == Code::kCell && instruction.cell_op == CellOp::kWhere &&
                         is_side(operands[0]) && operands[1] != operands[2] &&
                         VariesByCol(instructions[operands[0]].extent) &&
                         !VariesByCol(instructions[operands[score == operands[1] ? 2 : 1]].extent);
    if (is_gate && filter.gates.size() < kMostGates) {
      if (!VariesByRow(instructions[operands[0]].extent))
        filter.shared_gates |= 1U << filter.gates.size();
      filter.gates.push_back({id, Uncast(instructions, operands[0]), score == operands[1]});
      filter.varies_by_row = VariesByRow(sides);
    } else {
      filter.is_all = false;
    }
    id = score;
  }
  return filter;
}

}  // namespace weir
