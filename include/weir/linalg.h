// Products, of any floating type, and solvers, of float and double.

#ifndef WEIR_LINALG_H_
#define WEIR_LINALG_H_

#include <cstdint>
#include <optional>

#include "weir/matrix.h"

#pragma GCC visibility push(default)
namespace weir {

struct MatMulOptions {
  // Lets a GPU round float operands to 10 bits of mantissa, which is faster still.
  bool allow_tf32 = false;
  // By default the operands' type. 16-bit operands may ask for kFloat, the type of their sums.
  std::optional<DType> result;
};

// The matrix product. A Transpose() of either operand is never built. 16-bit cells are summed in
// float, and rounded once. Write chains and sums of products as a textbook does: docs/algebra.md
// says how they are regrouped.
Matrix MatMul(const Matrix& a, const Matrix& b, const MatMulOptions& options = {});
// The same for temporaries, which algebra may then look through.
Matrix MatMul(Matrix&& a, const Matrix& b, const MatMulOptions& options = {});
Matrix MatMul(const Matrix& a, Matrix&& b, const MatMulOptions& options = {});
Matrix MatMul(Matrix&& a, Matrix&& b, const MatMulOptions& options = {});

struct BatchMatMulOptions {
  bool transpose_a = false;  // Each of its matrices, by itself.
  bool transpose_b = false;
  std::optional<DType> result;  // As in MatMulOptions.
};

// `batches` products at once. Each operand, and the result, is that many matrices of one shape, one
// above another.
Matrix BatchMatMul(const Matrix& a, const Matrix& b, int64_t batches,
                   const BatchMatMulOptions& options = {});

// The x for which a x = b, by LU with row pivoting, after rows and columns are scaled by powers of
// two. The request fails with InvalidArgument if a or b holds a NaN or an infinity, or if a is
// singular to working precision: a trial solve keeps no digit, or about 8 rounding errors in each
// cell of a could make it singular. A matrix that is only badly scaled is solved.
Matrix Solve(const Matrix& a, const Matrix& b);

// It fails as Solve() does. A product with it is a Solve(), and does not build it.
Matrix Inverse(const Matrix& a);

// In the rest too, a NaN or an infinity in an input fails the request with InvalidArgument. Errors
// count rows and columns from 1. No side or cell count may pass 2^31 - 1, or a lower limit if
// given.

enum class Triangle : uint8_t { kLower, kUpper };

struct TriangularOptions {
  Triangle triangle = Triangle::kLower;  // Of a as it is given.
  bool transposed = false;               // Solves a' x = b.
  bool unit_diagonal = false;            // Takes the diagonal to be ones, without reading it.
};

// The x for which a x = b. The other triangle of a is never read, and may hold anything, even NaN.
// Fails with InvalidArgument if the diagonal has a zero. Any other diagonal is taken to be exact.
// Cells near the ends of their type's range are solved correctly, but much more slowly.
Matrix SolveTriangular(const Matrix& a, const Matrix& b, const TriangularOptions& options = {});

// The lower triangular l, with zeros above its diagonal, for which l l' = a. Only the lower
// triangle of a is used, though all of a must be finite. Fails with InvalidArgument, naming the
// leading minor, if a is not positive definite or is singular to working precision. Scaling rows
// and columns alike hardly changes that test.
Matrix Cholesky(const Matrix& a);

// The x that brings each column of a x closest to that of b, by Householder QR. a needs at least as
// many rows as columns. Fails with InvalidArgument, naming the column, if one is a combination of
// those before it to within (4 + sqrt(rows)) rounding errors of the combination's terms. Scaling
// the columns does not change that test.
Matrix LeastSquares(const Matrix& a, const Matrix& b);

// a = q r, where k is the shorter side of a.
struct QrResult {
  Matrix q;  // rows x k, with orthonormal columns.
  Matrix r;  // k x cols and upper triangular. No cell of its diagonal is negative.
};

// The thin factorisation, by Householder reflections. a may have any rank. At most 2^28 cells.
QrResult Qr(const Matrix& a);

// The determinant is sign exp(log_abs). Both are 1 x 1.
struct LogDetResult {
  Matrix sign;  // 1 or -1; or 0, with a log_abs of minus infinity, if a pivot is exactly 0.
  Matrix log_abs;
};

// By LU with row pivoting, after scaling by powers of two. A singular matrix is no error.
LogDetResult SignedLogDet(const Matrix& a);
// The logarithm of the determinant, which is NaN if that is negative.
Matrix LogDet(const Matrix& a);

// The sign of an eigenvector, or of a row of vt, is chosen so that the first of its cells that is
// within 1% of its largest magnitude is positive. So devices agree up to rounding, except for the
// vectors of a repeated value, or of a zero singular value, which are not unique.

struct EigenResult {
  Matrix values;   // n x 1, ascending.
  Matrix vectors;  // n x n and orthonormal. Column i goes with value i.
};

// Only the lower triangle of a is used, though all of a must be finite. At most 2^29 cells.
EigenResult SymmetricEigen(const Matrix& a);

// a = u Diag(s) vt, where k is the shorter side of a.
struct SvdResult {
  Matrix u;   // rows x k, with orthonormal columns.
  Matrix s;   // k x 1, descending.
  Matrix vt;  // k x cols, with orthonormal rows.
};

// The thin singular value decomposition. At most 2^28 cells, and 2^23 on a side.
SvdResult Svd(const Matrix& a);

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_LINALG_H_
