#include "ops/cellwise.h"

#include <optional>
#include "ops/application.h"
#include "ops/constants.h"
#include "ops/sparse.h"
#include "weir/cellwise.h"

namespace weir {
namespace {

class CellDef final : public CellwiseOp {
 public:
  constexpr explicit CellDef(DTypeSet takes)
      : CellwiseOp({.name = "Cell", .kind = Op::kCell, .takes = takes}) {}

  std::string_view Name(const Operator& op) const override {
    return weir::Name(op.attrs<CellOp>());
  }
};

constexpr CellDef kCell(kAllTypes);
constexpr CellDef kFloatCell(kFloatTypes);
constexpr CellwiseOp kCast({.name = "Cast", .kind = Op::kCast, .takes = kAllTypes});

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
  Application application({TakesInt64(op) ? kCell : kFloatCell, op}, std::move(inputs));
  application.Require(broadcasts, "each side must be the same in all operands, or 1");
  if (application.ok() && application.has_sparse()) {
    if (std::optional<Matrix> sparse = SparseCell(op, application.inputs(), shape))
      return *std::move(sparse);
  }
  return application.Build(shape);
}

}  // namespace

RowRule CellwiseOp::Rows(const Node& node, Side side) const {
  RowRule rule = {.form = Form::kByRows, .cut = 0};
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (Length(node.inputs()[i]->shape(), side) == Length(node.shape(), side))
      rule.cut |= uint64_t{1} << i;
  }
  return rule;
}

Matrix operator+(Operand a, Operand b) { return Cell(CellOp::kAdd, {a, b}); }
Matrix operator-(Operand a, Operand b) { return Cell(CellOp::kSubtract, {a, b}); }
Matrix operator*(Operand a, Operand b) { return Cell(CellOp::kMultiply, {a, b}); }
Matrix operator/(Operand a, Operand b) { return Cell(CellOp::kDivide, {a, b}); }
Matrix operator-(const Matrix& a) { return Cell(CellOp::kNegate, {a}); }

Matrix Pow(Operand base, Operand exponent) {
  // The square is exact to the last bit, and several times faster than pow().
  const Number* power = std::get_if<Number>(&exponent.value());
  const bool squares = power != nullptr && power->real() == 2;
  if (squares && IsFloating(TypeOfMatrices({base}).value_or(DType::kDouble))) return base * base;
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
  const DType dtype = TypeOfMatrices({if_true, if_false})
                          .value_or(!IsFloating(condition.dtype()) && has_real ? DType::kDouble
                                                                               : condition.dtype());
  if (dtype == condition.dtype()) return Cell(CellOp::kWhere, {condition, if_true, if_false});
  return Cell(CellOp::kWhere, {Cast(NotEqual(condition, 0), dtype), if_true, if_false});
}

Matrix Cast(const Matrix& a, DType dtype) {
  if (a.dtype() == dtype) return a;
  if (a.is_sparse() && IsFloating(dtype)) return SparseCast(a, dtype);
  return Application(kCast, a).Build({a.rows(), a.cols(), dtype});
}

}  // namespace weir
