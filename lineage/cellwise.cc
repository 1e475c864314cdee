#include "weir/cellwise.h"

#include <optional>

#include "lineage/build.h"
#include "lineage/constants.h"
#include "lineage/sparse_ops.h"

namespace weir {
namespace {

const Matrix* MatrixIn(const Operand& operand) {
  const Matrix* const* matrix = std::get_if<const Matrix*>(&operand.value());
  return matrix != nullptr ? *matrix : nullptr;
}

std::optional<DType> TypeOfMatrices(std::initializer_list<Operand> operands) {
  for (const Operand& operand : operands) {
    if (const Matrix* matrix = MatrixIn(operand)) return matrix->dtype();
  }
  return std::nullopt;
}

NodePtr NodeFor(const Operand& operand, CellOp op, DType dtype) {
  if (const Matrix* matrix = MatrixIn(operand)) return NodeOf(*matrix);
  return NodeOf(Constant(Name(op), {1, 1, dtype}, std::get<Number>(operand.value())));
}

bool IsReal(const Operand& operand) {
  const Number* number = std::get_if<Number>(&operand.value());
  return number != nullptr && !number->whole().has_value();
}

// Stretches `side` to meet `other`, and says whether it could.
bool Broadcast(int64_t& side, int64_t other) {
  if (side == 1) side = other;
  return side == other || other == 1;
}

Matrix Cell(CellOp op, std::initializer_list<Operand> operands) {
  Shape shape = {1, 1, TypeOfMatrices(operands).value_or(DType::kDouble)};
  Nodes inputs;
  bool broadcasts = true;
  for (const Operand& operand : operands) {
    inputs.push_back(NodeFor(operand, op, shape.dtype));
    broadcasts &= Broadcast(shape.rows, inputs.back()->shape().rows);
    broadcasts &= Broadcast(shape.cols, inputs.back()->shape().cols);
  }
  Application application(Name(op), std::move(inputs));
  application.Require(broadcasts, "each side must be the same in all operands, or 1");
  if ((TakesInt64(op) ? application.RequireOneType() : application.RequireFloating()).ok() &&
      application.has_sparse()) {
    if (std::optional<Matrix> sparse = SparseCell(op, application.inputs(), shape))
      return *std::move(sparse);
  }
  return application.Build({Op::kCell, {static_cast<int64_t>(op)}}, shape);
}

}  // namespace

Matrix operator+(Operand a, Operand b) { return Cell(CellOp::kAdd, {a, b}); }
Matrix operator-(Operand a, Operand b) { return Cell(CellOp::kSubtract, {a, b}); }
Matrix operator*(Operand a, Operand b) { return Cell(CellOp::kMultiply, {a, b}); }
Matrix operator/(Operand a, Operand b) { return Cell(CellOp::kDivide, {a, b}); }
Matrix operator-(const Matrix& a) { return Cell(CellOp::kNegate, {a}); }

Matrix Pow(Operand base, Operand exponent) {
  // The square is exact to the last bit, and several times faster than pow().
  const Number* power = std::get_if<Number>(&exponent.value());
  const bool squares = power != nullptr && power->real() == 2;
  if (squares && TypeOfMatrices({base}) != DType::kInt64) return base * base;
  return Cell(CellOp::kPow, {base, exponent});
}

#define WEIR_UNARY(name) \
  Matrix name(const Matrix& a) { return Cell(CellOp::k##name, {a}); }
#define WEIR_BINARY(name) \
  Matrix name(Operand a, Operand b) { return Cell(CellOp::k##name, {a, b}); }

WEIR_BINARY(Mod)
WEIR_BINARY(FloorDivide)
WEIR_BINARY(Minimum)
WEIR_BINARY(Maximum)
WEIR_BINARY(Equal)
WEIR_BINARY(NotEqual)
WEIR_BINARY(Less)
WEIR_BINARY(LessEqual)
WEIR_BINARY(Greater)
WEIR_BINARY(GreaterEqual)
WEIR_BINARY(And)
WEIR_BINARY(Or)
WEIR_UNARY(Not)
WEIR_UNARY(IsNan)
WEIR_UNARY(Abs)
WEIR_UNARY(Sign)
WEIR_UNARY(Sqrt)
WEIR_UNARY(Exp)
WEIR_UNARY(Log)
WEIR_UNARY(Log1p)
WEIR_UNARY(Round)
WEIR_UNARY(Floor)
WEIR_UNARY(Ceil)
WEIR_UNARY(Sin)
WEIR_UNARY(Cos)
WEIR_UNARY(Tan)
WEIR_UNARY(Asin)
WEIR_UNARY(Acos)
WEIR_UNARY(Atan)
WEIR_UNARY(Sinh)
WEIR_UNARY(Cosh)
WEIR_UNARY(Tanh)
WEIR_UNARY(Sigmoid)
WEIR_UNARY(Relu)

Matrix Where(const Matrix& condition, Operand if_true, Operand if_false) {
  const bool has_real = IsReal(if_true) || IsReal(if_false);
  const DType dtype =
      TypeOfMatrices({if_true, if_false})
          .value_or(condition.dtype() == DType::kInt64 && has_real ? DType::kDouble
                                                                   : condition.dtype());
  if (dtype == condition.dtype()) return Cell(CellOp::kWhere, {condition, if_true, if_false});
  return Cell(CellOp::kWhere, {Cast(NotEqual(condition, 0), dtype), if_true, if_false});
}

Matrix Cast(const Matrix& a, DType dtype) {
  if (a.dtype() == dtype) return a;
  if (a.is_sparse() && dtype != DType::kInt64) return SparseCast(a, dtype);
  return Application("Cast", a).Build({Op::kCast}, {a.rows(), a.cols(), dtype});
}

}  // namespace weir
