#include "ops/cellwise.h"

#include <algorithm>
#include <optional>
#include <vector>
#include "absl/strings/str_cat.h"
#include "ops/application.h"
#include "ops/constants.h"
#include "ops/sparse.h"
#include "weir/cellwise.h"
#include "weir/structure.h"

namespace weir {
namespace {

class CellDef final : public CellwiseOp {
 public:
  constexpr explicit CellDef(DTypeSet takes)
      : CellwiseOp({.name = "Cell", .kind = Op::kCell, .takes = takes}) {}

  std::string_view Name(const Operator& op) const override {
    return weir::Name(op.attrs<CellOp>());
  }

  Algebra AlgebraOf(const Node& node) const override {
    const auto is_broadcast = [&](int i) {
      return node.inputs()[i]->shape().cells() < node.shape().cells();
    };
    switch (node.attrs<CellOp>()) {
      case CellOp::kAdd:
        return is_broadcast(0) || is_broadcast(1) ? Algebra::kNone : Algebra::kSum;
      case CellOp::kSubtract:
        return is_broadcast(0) || is_broadcast(1) ? Algebra::kNone : Algebra::kDifference;
      case CellOp::kNegate:
        return Algebra::kNegation;
      case CellOp::kMultiply:
        return is_broadcast(0) != is_broadcast(1) ? Algebra::kScaling : Algebra::kNone;
      case CellOp::kDivide:
        return node.inputs()[1]->shape().cells() == 1 ? Algebra::kDivision : Algebra::kNone;
      default:
        return Algebra::kNone;
    }
  }
};

class CastDef final : public CellwiseOp {
 public:
  constexpr CastDef() : CellwiseOp({.name = "Cast", .kind = Op::kCast, .takes = kAllTypes}) {}

  Algebra AlgebraOf(const Node& node) const override {
    return IsEyeOfIntegers(*node.inputs()[0]) ? Algebra::kIdentity : Algebra::kNone;
  }
};

constexpr CellDef kCell(kAllTypes);
constexpr CellDef kFloatingCell(kAllFloatingTypes);
constexpr CellDef kIntegerCell(kIntegerTypes);
constexpr CastDef kCast;

const CellDef& DefOf(CellOp op) {
  const scalar::Takes takes = TypesOf(op);
  return takes == scalar::Takes::kAny        ? kCell
         : takes == scalar::Takes::kFloating ? kFloatingCell
                                             : kIntegerCell;
}

const Number* NumberIn(const Operand& operand) { return std::get_if<Number>(&operand.value()); }

const Matrix* MatrixIn(const Operand& operand) {
  const Matrix* const* matrix = std::get_if<const Matrix*>(&operand.value());
  return matrix != nullptr ? *matrix : nullptr;
}

std::optional<DType> TypeOfMatrices(absl::Span<const Operand> operands) {
  for (const Operand& operand : operands) {
    if (const Matrix* matrix = MatrixIn(operand)) return matrix->dtype();
  }
  return std::nullopt;
}

// A number becomes a constant of type `dtype`.
NodePtr NodeFor(const Operand& operand, CellOp op, DType dtype) {
  if (const Matrix* matrix = MatrixIn(operand)) return NodeOf(*matrix);
  return NodeOf(Constant(Name(op), {1, 1, dtype}, *NumberIn(operand)));
}

bool NumbersFit(absl::Span<const Operand> operands, DType dtype) {
  return std::ranges::all_of(operands, [&](const Operand& operand) {
    return NumberIn(operand) == nullptr || Fits(*NumberIn(operand), dtype);
  });
}

bool IsReal(const Operand& operand) {
  const Number* number = NumberIn(operand);
  return number != nullptr && !number->whole().has_value();
}

// Stretches `side` to meet `other`, and says whether it could.
bool Broadcast(int64_t& side, int64_t other) {
  if (side == 1) side = other;
  return side == other || other == 1;
}

// With the numbers rounded to the matrices' type.
Matrix PlainCell(CellOp op, absl::Span<const Operand> operands) {
  Shape shape = {1, 1, TypeOfMatrices(operands).value_or(DType::kDouble)};
  Nodes inputs;
  bool broadcasts = true;
  for (const Operand& operand : operands) {
    inputs.push_back(NodeFor(operand, op, shape.dtype));
    broadcasts &= Broadcast(shape.rows, inputs.back()->shape().rows);
    broadcasts &= Broadcast(shape.cols, inputs.back()->shape().cols);
  }
  Application application({DefOf(op), op}, std::move(inputs));
  application.Require(broadcasts, "each side must be the same in all operands, or 1");
  if (application.ok() && application.has_sparse()) {
    if (std::optional<Matrix> sparse = SparseCell(op, application.inputs(), shape))
      return *std::move(sparse);
  }
  return application.Build(shape);
}

// If a number does not fit the matrices, and their type is among `widened`, the operator is applied
// in `wide` and its result is cast back.
Matrix CellIn(CellOp op, absl::Span<const Operand> operands, DTypeSet widened, DType wide) {
  const DType dtype = TypeOfMatrices(operands).value_or(DType::kDouble);
  if (!widened.Has(dtype) || NumbersFit(operands, dtype)) return PlainCell(op, operands);
  std::vector<Matrix> casts;
  casts.reserve(operands.size());
  std::vector<Operand> wide_operands(operands.begin(), operands.end());
  for (Operand& operand : wide_operands) {
    if (const Matrix* matrix = MatrixIn(operand)) operand = casts.emplace_back(Cast(*matrix, wide));
  }
  return Cast(PlainCell(op, wide_operands), dtype);
}

Matrix Cell(CellOp op, absl::Span<const Operand> operands) {
  return CellIn(op, operands, kSixteenBitTypes, DType::kFloat);
}

// No type holds both every int64 and every number.
Matrix Comparison(CellOp op, Operand a, Operand b) {
  return CellIn(op, {a, b}, {DType::kHalf, DType::kBFloat16, DType::kInt32, DType::kUint8},
                DType::kDouble);
}

// A matrix of type `dtype` that is 0 where `operand` is. A plain cast would lose small numbers.
Matrix Truth(const Operand& operand, DType dtype) {
  const Matrix* matrix = MatrixIn(operand);
  if (matrix == nullptr) return Fill(1, 1, NumberIn(operand)->real() != 0 ? 1 : 0, dtype);
  return matrix->dtype() == dtype ? *matrix : Cast(NotEqual(*matrix, 0), dtype);
}

Matrix Logic(CellOp op, Operand a, Operand b) {
  const auto is_sparse = [](const Operand& operand) {
    return MatrixIn(operand) != nullptr && MatrixIn(operand)->is_sparse();
  };
  const DType dtype = is_sparse(b) && !is_sparse(a)
                          ? MatrixIn(b)->dtype()
                          : TypeOfMatrices({a, b}).value_or(DType::kDouble);
  return Cell(op, {Truth(a, dtype), Truth(b, dtype)});
}

Matrix Arithmetic(CellOp op, Operand a, Operand b) {
  Matrix result = Cell(op, {a, b});
  for (const Operand& operand : {a, b}) {
    if (operand.is_temporary()) Relinquish(*MatrixIn(operand));
  }
  return result;
}

Matrix Rounding(CellOp op, const Matrix& a) { return IsFloating(a.dtype()) ? Cell(op, {a}) : a; }

}  // namespace

RowRule CellwiseOp::Rows(const Node& node, Side side) const {
  RowRule rule = {.form = Form::kByRows, .cut = 0};
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (Length(node.inputs()[i]->shape(), side) == Length(node.shape(), side))
      rule.cut |= uint64_t{1} << i;
  }
  return rule;
}

Matrix operator+(Operand a, Operand b) { return Arithmetic(CellOp::kAdd, a, b); }
Matrix operator-(Operand a, Operand b) { return Arithmetic(CellOp::kSubtract, a, b); }
Matrix operator*(Operand a, Operand b) { return Arithmetic(CellOp::kMultiply, a, b); }
Matrix operator-(const Matrix& a) { return Cell(CellOp::kNegate, {a}); }
Matrix operator-(Matrix&& a) { return Relinquishing(-a, a); }

Matrix operator/(Operand a, Operand b) {
  const DType dtype = TypeOfMatrices({a, b}).value_or(DType::kDouble);
  if (IsFloating(dtype)) return Arithmetic(CellOp::kDivide, a, b);
  return ErrorMatrix(absl::InvalidArgumentError(absl::StrCat(
      "Divide: ", Name(dtype), " is not taken; use FloorDivide, or Cast to a floating type")));
}

Matrix Pow(Operand base, Operand exponent) {
  // The square is exact to the last bit, and several times faster than pow().
  const Number* power = NumberIn(exponent);
  if (power != nullptr && power->real() == 2) return base * base;
  return Cell(CellOp::kPow, {base, exponent});
}

#define WEIR_UNARY(name) \
  Matrix name(const Matrix& a) { return Cell(CellOp::k##name, {a}); }
#define WEIR_BINARY(name) \
  Matrix name(Operand a, Operand b) { return Cell(CellOp::k##name, {a, b}); }
#define WEIR_COMPARISON(name) \
  Matrix name(Operand a, Operand b) { return Comparison(CellOp::k##name, a, b); }

WEIR_BINARY(Mod)
WEIR_BINARY(FloorDivide)
WEIR_BINARY(Minimum)
WEIR_BINARY(Maximum)
WEIR_COMPARISON(Equal)
WEIR_COMPARISON(NotEqual)
WEIR_COMPARISON(Less)
WEIR_COMPARISON(LessEqual)
WEIR_COMPARISON(Greater)
WEIR_COMPARISON(GreaterEqual)
WEIR_BINARY(BitAnd)
WEIR_BINARY(BitOr)
WEIR_BINARY(BitXor)
WEIR_BINARY(ShiftLeft)
WEIR_BINARY(ShiftRight)
WEIR_UNARY(BitNot)
WEIR_UNARY(Not)
WEIR_UNARY(IsNan)
WEIR_UNARY(Abs)
WEIR_UNARY(Sign)
WEIR_UNARY(Sqrt)
WEIR_UNARY(Exp)
WEIR_UNARY(Log)
WEIR_UNARY(Log1p)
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
WEIR_UNARY(Erf)
WEIR_UNARY(Gelu)
WEIR_UNARY(IsInf)
WEIR_UNARY(Expm1)
WEIR_UNARY(Softplus)
WEIR_UNARY(Lgamma)
WEIR_UNARY(NormalCdf)
WEIR_UNARY(NormalQuantile)

Matrix Round(const Matrix& a) { return Rounding(CellOp::kRound, a); }
Matrix Floor(const Matrix& a) { return Rounding(CellOp::kFloor, a); }
Matrix Ceil(const Matrix& a) { return Rounding(CellOp::kCeil, a); }

Matrix And(Operand a, Operand b) { return Logic(CellOp::kAnd, a, b); }
Matrix Or(Operand a, Operand b) { return Logic(CellOp::kOr, a, b); }

Matrix Where(const Matrix& condition, Operand if_true, Operand if_false) {
  DType dtype = condition.dtype();
  if (const std::optional<DType> chosen = TypeOfMatrices({if_true, if_false})) {
    dtype = *chosen;
  } else if (!IsFloating(dtype) && (IsReal(if_true) || IsReal(if_false))) {
    dtype = DType::kDouble;
  } else if (!IsFloating(dtype) && !NumbersFit({if_true, if_false}, dtype)) {
    dtype = DType::kInt64;
  }
  return PlainCell(CellOp::kWhere, {Truth(condition, dtype), if_true, if_false});
}

Matrix Widened(const Matrix& x) {
  return kSixteenBitTypes.Has(x.dtype()) ? Cast(x, DType::kFloat) : x;
}

Matrix Cast(const Matrix& a, DType dtype) {
  if (a.dtype() == dtype) return a;
  if (a.is_sparse() && kFloatTypes.Has(dtype)) return SparseCast(a, dtype);
  return Application(kCast, a).Build({a.rows(), a.cols(), dtype});
}

}  // namespace weir
