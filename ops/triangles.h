// Triangles, and products with them.

#ifndef WEIR_OPS_TRIANGLES_H_
#define WEIR_OPS_TRIANGLES_H_

#include "lineage/node.h"
#include "weir/linalg.h"

namespace weir {

// `triangle`, which is an Algebra::kTriangle, or else its transpose, times the dense `x`. The zeros
// of the triangle are skipped. An infinity in x that meets any other cell may give NaN.
Matrix TriangleTimes(const Node& triangle, bool is_flipped, const Matrix& x,
                     const MatMulOptions& options);

}  // namespace weir

#endif  // WEIR_OPS_TRIANGLES_H_
