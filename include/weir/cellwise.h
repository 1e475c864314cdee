// Operators that work cell by cell, with NumPy's results.
//
// Operands broadcast: a side of 1 stretches to match the other operands. Matrices must have one
// cell type, which the result has too. Comparisons and logic give 1 or 0, and take anything but 0
// as true.
//
// A number is rounded to that type. One that does not fit a 16-bit type, being outside its normal
// range or a whole number that it lacks, is not: the operator then takes it as a float. A number
// that an integer type cannot hold is an error, except in comparisons with int32 and uint8. Those,
// and comparisons with a number that does not fit a 16-bit type, are exact.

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
  Operand(Matrix&& matrix) : value_(&matrix), is_temporary_(true) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : value_(Number(number)) {}
  // NOLINTEND(google-explicit-constructor)

  const std::variant<const Matrix*, Number>& value() const { return value_; }
  bool is_temporary() const { return is_temporary_; }

 private:
  std::variant<const Matrix*, Number> value_;
  bool is_temporary_ = false;
};

// The product is cell by cell; see MatMul. Integers wrap round.
Matrix operator+(Operand a, Operand b);
Matrix operator-(Operand a, Operand b);
Matrix operator*(Operand a, Operand b);
Matrix operator-(const Matrix& a);
Matrix operator-(Matrix&& a);
// A negative power of an integer is 0, unless that is 1 or -1.
Matrix Pow(Operand base, Operand exponent);
// The remainder has the sign of b. For integers, both give 0 where b is 0.
Matrix Mod(Operand a, Operand b);
Matrix FloorDivide(Operand a, Operand b);

Matrix Abs(const Matrix& a);
Matrix Sign(const Matrix& a);
Matrix Relu(const Matrix& a);
Matrix Round(const Matrix& a);  // Halves go to the even neighbour.
Matrix Floor(const Matrix& a);
Matrix Ceil(const Matrix& a);

// Floating types only.
Matrix operator/(Operand a, Operand b);
Matrix Sqrt(const Matrix& a);
Matrix Exp(const Matrix& a);
Matrix Expm1(const Matrix& a);
Matrix Log(const Matrix& a);
Matrix Log1p(const Matrix& a);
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
Matrix Erf(const Matrix& a);
Matrix Gelu(const Matrix& a);      // a (1 + erf(a / sqrt(2))) / 2, and not the tanh form.
Matrix Softplus(const Matrix& a);  // log(1 + exp(a)), without overflow.
Matrix Lgamma(const Matrix& a);    // The logarithm of the gamma function's magnitude.
// The chance that a standard normal is below a, and its inverse, which is infinite at 0 and 1 and
// NaN beyond them. Both keep their relative accuracy in the lower tail.
Matrix NormalCdf(const Matrix& a);
Matrix NormalQuantile(const Matrix& a);

// Integers only. A count that is negative, or at least the width, shifts every bit out. ShiftRight
// keeps the sign.
Matrix BitAnd(Operand a, Operand b);
Matrix BitOr(Operand a, Operand b);
Matrix BitXor(Operand a, Operand b);
Matrix BitNot(const Matrix& a);
Matrix ShiftLeft(Operand a, Operand count);
Matrix ShiftRight(Operand a, Operand count);

// The rest take every type.
Matrix Minimum(Operand a, Operand b);  // NaN if either is.
Matrix Maximum(Operand a, Operand b);
Matrix Equal(Operand a, Operand b);
Matrix NotEqual(Operand a, Operand b);
Matrix Less(Operand a, Operand b);
Matrix LessEqual(Operand a, Operand b);
Matrix Greater(Operand a, Operand b);
Matrix GreaterEqual(Operand a, Operand b);
Matrix IsNan(const Matrix& a);
Matrix IsInf(const Matrix& a);  // Of either sign.

inline Matrix operator<(Operand a, Operand b) { return Less(a, b); }
inline Matrix operator<=(Operand a, Operand b) { return LessEqual(a, b); }
inline Matrix operator>(Operand a, Operand b) { return Greater(a, b); }
inline Matrix operator>=(Operand a, Operand b) { return GreaterEqual(a, b); }

// a and b may differ in type. The result has that of the first sparse matrix or, if neither is
// sparse, of the first matrix.
Matrix And(Operand a, Operand b);
Matrix Or(Operand a, Operand b);
Matrix Not(const Matrix& a);

// `condition` may have another type than the rest. If both choices are numbers the result has the
// condition's type. Where that is an integer type, it is double if a choice is not of an integer
// type, and int64 if a choice does not fit.
Matrix Where(const Matrix& condition, Operand if_true, Operand if_false);

// To a floating type, this rounds once. To an integer type, it rounds towards zero and saturates,
// and NaN gives 0. Only floats and doubles can be sparse, so any other result is dense.
Matrix Cast(const Matrix& a, DType dtype);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_CELLWISE_H_
