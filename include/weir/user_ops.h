// Fused operators that you write in C++, by cell or by row.
//
// A body is trusted code: it is compiled and run as it stands, and nothing checks its indices. It
// must depend only on what it is given. If it does not compile, the request fails with
// InvalidArgument and the compiler's log.

#ifndef WEIR_USER_OPS_H_
#define WEIR_USER_OPS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weir/matrix.h"
#include "weir/user_body.h"

namespace weir {
template <typename Body>
struct UserDefinition;
}  // namespace weir

#pragma GCC visibility push(default)
namespace weir {

// Side inputs have the main input's type, which is a floating one. A body sees 16-bit cells as
// floats, and its result is rounded to their type. Scalars are converted to the type that it sees.
struct UserArguments {
  std::vector<Matrix> sides;    // At most 16.
  std::vector<double> scalars;  // At most 32. Changing one compiles nothing.
  int64_t row_offset = 0;       // Added to `row`, for a panel of a larger matrix.
  // Sums the result along this axis without storing it.
  std::optional<Axis> sum;
};

struct CellOperatorOptions {
  std::string name = "UserCell";  // In Explain, errors and profiles.
  // The result is 0 wherever x is, whatever the body would give. Of a sparse x it is then sparse,
  // and the body runs only at the entries.
  bool sparse_safe = false;
};

struct RowOperatorOptions {
  std::string name = "UserRow";  // In Explain, errors and profiles.
};

// Results are shared between uses of one operator object and its copies.
class CellOperator {
 public:
  explicit CellOperator(CellBody body, CellOperatorOptions options = {});

  // Has the shape of x, to which each side input must broadcast. It fuses like any cell-wise
  // operator, so any reduction can follow it in the same kernel.
  Matrix Apply(const Matrix& x, const UserArguments& arguments = {}) const;

 private:
  std::shared_ptr<const UserDefinition<CellBody>> definition_;
};

class RowOperator {
 public:
  explicit RowOperator(RowBody body, RowOperatorOptions options = {});

  // Has x's rows, and `result_cols` columns.
  Matrix Apply(const Matrix& x, int64_t result_cols, const UserArguments& arguments = {}) const;

 private:
  std::shared_ptr<const UserDefinition<RowBody>> definition_;
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_USER_OPS_H_
