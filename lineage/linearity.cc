#include "lineage/linearity.h"

#include <algorithm>

#include "lineage/node.h"
#include "lineage/tuning.h"

namespace weir {
namespace {

// What its consumers may count on.
Linearity SeenIn(const Node& input) {
  Linearity seen = input.linearity();
  if (seen.has_large_term && input.is_settled()) {
    seen.operands = 0;
    seen.has_large_term = false;
  }
  return seen;
}

// No other order makes less work of a product that gives a vector.
bool IsWide(const Node& node) { return node.shape().rows > 1 && node.shape().cols > 1; }

double CellsIn(const Node& node) { return static_cast<double>(node.shape().cells()); }

double BytesRead(const Node& operand) {
  return HasFewCells(operand.linearity().structure) ? 0
                                                    : static_cast<double>(operand.shape().bytes());
}

void SetStructure(Structure structure, Linearity& own) {
  own.structure = structure;
  own.has_structured_term = true;
}

void SetDiagonalAbove(int depth, Linearity& own) {
  if (depth >= kDeepestDiagonal) return;
  SetStructure(Structure::kDiagonal, own);
  own.diagonal_depth = depth + 1;
}

void DescribeProduct(const Node& node, Linearity& own) {
  const Node& a = *node.inputs()[0];
  const Node& b = *node.inputs()[1];
  own.invites_algebra = own.role != Algebra::kSolution && HasStructuredOperand(node);
  if (own.role == Algebra::kRoundedProduct) return;
  // However its operands are turned, this is the square of its multiplications.
  const double work = CellsIn(a) * CellsIn(b) * CellsIn(node);
  const auto invites = [&](const Node& operand) {
    const Linearity seen = SeenIn(operand);
    return seen.has_loose_term() ||
           (seen.has_structured_term && CellsIn(operand) >= kLeastAvoidedCells);
  };
  if (own.role == Algebra::kProduct) own.invites_algebra |= invites(a) || invites(b);
  const bool is_small =
      work < kLeastAvoidedProduct * kLeastAvoidedProduct && CellsIn(node) < kLeastAvoidedCells;
  if (is_small || !IsWide(node)) return;
  own.has_large_term = true;
  if (BytesRead(a) + BytesRead(b) > kKeptShrinking * static_cast<double>(node.shape().bytes()))
    return;
  for (const Node* operand : {&a, &b}) own.operands |= 1U << (Mix(0, operand->key()) >> 59);
}

void AddTerms(const Linearity& seen, Linearity& own) {
  own.operands |= seen.operands;
  own.has_large_term |= seen.has_large_term;
  own.has_structured_term |= seen.has_structured_term;
}

void DescribeSum(const Node& node, Linearity& own) {
  const Linearity a = SeenIn(*node.inputs()[0]);
  const Linearity b = SeenIn(*node.inputs()[1]);
  AddTerms(a, own);
  AddTerms(b, own);
  own.invites_algebra = (a.operands & b.operands) != 0;
  if (a.diagonal_depth > 0 && b.diagonal_depth > 0)
    SetDiagonalAbove(std::max(a.diagonal_depth, b.diagonal_depth), own);
}

void DescribeMultiple(const Node& input, Linearity& own) {
  const Linearity seen = SeenIn(input);
  AddTerms(seen, own);
  if (seen.diagonal_depth > 0) SetDiagonalAbove(seen.diagonal_depth, own);
}

}  // namespace

int ScaledInput(const Node& node) {
  return node.inputs()[0]->shape().cells() == node.shape().cells() ? 0 : 1;
}

bool HasStructuredOperand(const Node& node) {
  return std::ranges::any_of(node.inputs(), [](const NodePtr& operand) {
    return operand->linearity().structure != Structure::kNone;
  });
}

Linearity Linearity::Of(const Node& node) {
  using enum Algebra;
  const auto is_empty = [](const NodePtr& input) { return input->shape().cells() == 0; };
  Linearity own = {.role = node.def().AlgebraOf(node)};
  if (own.role == kNone || !IsFloating(node.shape().dtype) || node.shape().cells() == 0 ||
      std::ranges::any_of(node.inputs(), is_empty))
    return {};
  switch (own.role) {
    case kNone:
      break;
    case kIdentity:
    case kDiagonal:
      if (IsWide(node)) SetDiagonalAbove(0, own);
      break;
    case kOneHot:
      SetStructure(Structure::kOneHot, own);
      break;
    case kTriangle:
      SetStructure(Structure::kTriangle, own);
      break;
    case kInverse:
      SetStructure(Structure::kInverse, own);
      break;
    case kProduct:
    case kRoundedProduct:
    case kSolution:
      DescribeProduct(node, own);
      break;
    case kSum:
    case kDifference:
      DescribeSum(node, own);
      break;
    case kTranspose:
    case kNegation:
    case kScaling:
    case kDivision:
      DescribeMultiple(*node.inputs()[ScaledInput(node)], own);
      break;
    case kTotal:
    case kMean:
    case kMainDiagonal:
      own.invites_algebra = SeenIn(*node.inputs()[0]).has_large_term;
      break;
    case kSlice:
    case kGather:
      own.invites_algebra = SeenIn(*node.inputs()[0]).has_loose_term();
      break;
  }
  return own;
}

}  // namespace weir
