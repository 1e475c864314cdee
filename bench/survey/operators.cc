#include "bench/survey/operators.h"

namespace bench {
namespace {

using weir::Matrix;
using Matrices = std::vector<Matrix>;
using Operands = absl::Span<const Matrix>;
using Numbers = absl::Span<const int64_t>;

Matrices Results(const Matrix& result) { return {result}; }
Matrices Results(const weir::TopKResult& best) { return {best.values, best.indices}; }
Matrices Results(const weir::QrResult& factors) { return {factors.r, factors.q}; }
Matrices Results(const weir::LogDetResult& both) { return {both.log_abs, both.sign}; }
Matrices Results(const weir::EigenResult& pairs) { return {pairs.values, pairs.vectors}; }
Matrices Results(const weir::SvdResult& factors) { return {factors.s, factors.u, factors.vt}; }

weir::Axis AxisIn(Numbers n) { return static_cast<weir::Axis>(n.back()); }
weir::DType TypeIn(Numbers n) { return static_cast<weir::DType>(n.back()); }

}  // namespace

// clang-format off
#define FORMULA(name, ...) \
  {#name, []([[maybe_unused]] Operands x, [[maybe_unused]] Numbers n) { return Results(__VA_ARGS__); }}
#define CALL(name, ...) FORMULA(name, weir::name(__VA_ARGS__))
#define UNARY(name) CALL(name, x[0])
#define BINARY(name) CALL(name, x[0], x[1])
#define ALONG(name) CALL(name, x[0], AxisIn(n))

const std::map<std::string, SurveyedOperator>& SurveyedOperators() {
  static const auto* const operators = new std::map<std::string, SurveyedOperator>{
      UNARY(Abs), UNARY(Sign), UNARY(Relu), UNARY(Round), UNARY(Floor), UNARY(Ceil), UNARY(Sqrt),
      UNARY(Exp), UNARY(Expm1), UNARY(Log), UNARY(Log1p), UNARY(Sin), UNARY(Cos), UNARY(Tan),
      UNARY(Asin), UNARY(Acos), UNARY(Atan), UNARY(Sinh), UNARY(Cosh), UNARY(Tanh), UNARY(Sigmoid),
      UNARY(Erf), UNARY(Gelu), UNARY(Softplus), UNARY(Lgamma), UNARY(NormalCdf),
      UNARY(NormalQuantile), UNARY(BitNot), UNARY(IsNan), UNARY(IsInf), UNARY(Not), UNARY(Inverse),
      UNARY(Cholesky), UNARY(Qr), UNARY(SignedLogDet), UNARY(LogDet), UNARY(SymmetricEigen),
      UNARY(Svd), UNARY(ToSparse), UNARY(ToDense), UNARY(NonZeros), UNARY(Transpose), UNARY(Diag),
      UNARY(LowerTriangle), UNARY(UpperTriangle),

      BINARY(Pow), BINARY(Mod), BINARY(FloorDivide), BINARY(BitAnd), BINARY(BitOr), BINARY(BitXor),
      BINARY(ShiftLeft), BINARY(ShiftRight), BINARY(Minimum), BINARY(Maximum), BINARY(Equal),
      BINARY(NotEqual), BINARY(Less), BINARY(LessEqual), BINARY(Greater), BINARY(GreaterEqual),
      BINARY(And), BINARY(Or), BINARY(MatMul), BINARY(Solve), BINARY(SolveTriangular),
      BINARY(LeastSquares), BINARY(RmsNorm), BINARY(SegmentSum), BINARY(SegmentMean),
      BINARY(SegmentMax), BINARY(SegmentMin), BINARY(GatherRows),

      ALONG(Sum), ALONG(SumOfSquares), ALONG(Product), ALONG(Mean), ALONG(Variance),
      ALONG(StandardDeviation), ALONG(Min), ALONG(Max), ALONG(ArgMin), ALONG(ArgMax),
      ALONG(LogSumExp), ALONG(Softmax), ALONG(CumSum), ALONG(CumProduct), ALONG(CumMin),
      ALONG(CumMax), ALONG(Sort), ALONG(ArgSort), ALONG(Median), ALONG(Reverse),

      FORMULA(Add, x[0] + x[1]),
      FORMULA(Subtract, x[0] - x[1]),
      FORMULA(Multiply, x[0] * x[1]),
      FORMULA(Divide, x[0] / x[1]),
      FORMULA(Negate, -x[0]),
      FORMULA(CrossProduct, MatMul(Transpose(x[0]), x[1])),
      FORMULA(Gram, MatMul(Transpose(x[0]), x[0])),
      CALL(Where, x[0], x[1], x[2]),
      CALL(Cast, x[0], TypeIn(n)),
      CALL(GroupSum, x[0], x[1], n[0]),
      CALL(GroupMean, x[0], x[1], n[0]),
      CALL(GroupMax, x[0], x[1], n[0]),
      CALL(GroupMin, x[0], x[1], n[0]),
      CALL(GroupCount, x[0], n[0]),
      CALL(ContingencyTable, x[0], x[1], n[0], n[1]),
      CALL(BatchMatMul, x[0], x[1], n[0]),
      CALL(LayerNorm, x[0], x[1], x[2]),
      CALL(RandomUniform, n[0], n[1], {.dtype = TypeIn(n)}),
      CALL(RandomNormal, n[0], n[1], {.dtype = TypeIn(n)}),
      CALL(LinearRecurrence, x[0], x[1], AxisIn(n)),
      CALL(Attention, x[0], x[1], x[2], {.heads = n[0]}),
      CALL(TopK, x[0], n[0], AxisIn(n)),
      CALL(Quantile, x[0], n[0] / 100.0, AxisIn(n)),
      CALL(Fill, n[0], n[1], 3, TypeIn(n)),
      CALL(Eye, n[0], TypeIn(n)),
      CALL(Sequence, n[0], 0, 1, TypeIn(n)),
      CALL(Reshape, x[0], x[0].cols(), x[0].rows()),
      CALL(Slice, x[0], {n[0], n[1]}, {n[2], n[3]}),
      CALL(RBind, x),
      CALL(CBind, x),
      CALL(ReplaceSlice, x[0], x[1], n[0], n[1]),
      CALL(OneHot, x[0], n[0], TypeIn(n)),
      CALL(GatherAlong, x[0], x[1], AxisIn(n)),
      CALL(ScatterRows, x[0], x[1], x[2]),
  };
  return *operators;
}
// clang-format on

}  // namespace bench
