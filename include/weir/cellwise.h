// Operators that work cell by cell, with NumPy's results.
//
// Operands broadcast: a side of 1 stretches to match the other operands. Matrices must have one
// cell type, which the result has too, and a number takes that type. Comparisons and logic give 1
// or 0, and take anything but 0 as true.

#ifndef WEIR_CELLWISE_H_
#define WEIR_CELLWISE_H_

#include <type_traits>
#include <variant>

#include "weir/matrix.h"
#include "weir/types.h"

#pragma GCC visibility push(default)
namespace weir {

// A parameter that takes a Matrix or a number. It does not own the Matrix: do not store one.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(const Matrix& matrix) : value_(&matrix) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : value_(Number(number)) {}
  // NOLINTEND(google-explicit-constructor)

  const std::variant<const Matrix*, Number>& value() const { return value_; }

 private:
  std::variant<const Matrix*, Number> value_;
};

// Float and double only. The product is cell by cell; see MatMul.
Matrix operator+(Operand a, Operand b);
Matrix operator-(Operand a, Operand b);
Matrix operator*(Operand a, Operand b);
Matrix operator/(Operand a, Operand b);
Matrix operator-(const Matrix& a);
Matrix Pow(Operand base, Operand exponent);
Matrix Mod(Operand a, Operand b);  // Has the sign of b.
Matrix FloorDivide(Operand a, Operand b);

Matrix Abs(const Matrix& a);
Matrix Sign(const Matrix& a);
Matrix Sqrt(const Matrix& a);
Matrix Exp(const Matrix& a);
Matrix Log(const Matrix& a);
Matrix Log1p(const Matrix& a);
Matrix Round(const Matrix& a);  // Halves go to the even neighbour.
Matrix Floor(const Matrix& a);
Matrix Ceil(const Matrix& a);
Matrix Sin(const Matrix& a);
Matrix Cos(const Matrix& a);
Matrix Tan(const Matrix& a);
Matrix Asin(const Matrix& a);
Matrix Acos(const Matrix& a);
Matrix Atan(const Matrix& a);
Matrix Sinh(const Matrix& a);
Matrix Cosh(const Matrix& a);
Matrix Tanh(const Matrix& a);
Matrix Sigmoid(const Matrix& a);
Matrix Relu(const Matrix& a);

// The rest take int64 too.
Matrix Minimum(Operand a, Operand b);  // NaN if either is.
Matrix Maximum(Operand a, Operand b);
Matrix Equal(Operand a, Operand b);
Matrix NotEqual(Operand a, Operand b);
Matrix Less(Operand a, Operand b);
Matrix LessEqual(Operand a, Operand b);
Matrix Greater(Operand a, Operand b);
Matrix GreaterEqual(Operand a, Operand b);
Matrix And(Operand a, Operand b);
Matrix Or(Operand a, Operand b);
Matrix Not(const Matrix& a);
Matrix IsNan(const Matrix& a);

inline Matrix operator<(Operand a, Operand b) { return Less(a, b); }
inline Matrix operator<=(Operand a, Operand b) { return LessEqual(a, b); }
inline Matrix operator>(Operand a, Operand b) { return Greater(a, b); }
inline Matrix operator>=(Operand a, Operand b) { return GreaterEqual(a, b); }

// `condition` may have another type than the rest. If both choices are numbers the result has the
// condition's type, or is double where that is int64 and a choice is not an integer type.
Matrix Where(const Matrix& condition, Operand if_true, Operand if_false);

// To int64, this rounds towards zero and saturates, and NaN gives 0.
Matrix Cast(const Matrix& a, DType dtype);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_CELLWISE_H_
