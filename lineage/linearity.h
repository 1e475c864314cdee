// What a node knows, from when it is built, of the products and the structure that it is linear in.
// A request whose nodes invite no algebra is spared planner/algebra/ altogether.

#ifndef WEIR_LINEAGE_LINEARITY_H_
#define WEIR_LINEAGE_LINEARITY_H_

#include <cstdint>

namespace weir {

class Node;

// The part that an operator plays in algebra. Its operands are its inputs.
enum class Algebra : uint8_t {
  kNone,
  // Matrices with a structure.
  kIdentity,
  kDiagonal,  // Of a vector.
  kOneHot,
  kTriangle,
  kInverse,  // Of its first input.
  // Products.
  kProduct,
  kRoundedProduct,  // In less than float precision, and so never regrouped.
  kSolution,        // An inverse times a matrix.
  // What is linear in an operand of its own shape, or of the transposed one.
  kTranspose,
  kNegation,
  kSum,  // Of two such operands, as is the next.
  kDifference,
  kScaling,   // By a number, a row or a column.
  kDivision,  // By a number.
  // What makes less of its first input.
  kTotal,  // Along an axis.
  kMean,
  kMainDiagonal,  // Of a square.
  kSlice,
  kGather,
};

// What a product can make use of, whatever the values. Of its operands' two, it takes the later.
enum class Structure : uint8_t { kNone, kTriangle, kOneHot, kInverse, kDiagonal };

// Whether each row has just one cell that is not 0 by construction.
inline bool HasFewCells(Structure structure) {
  return structure == Structure::kDiagonal || structure == Structure::kOneHot;
}

// A product is *loose* if it is large enough to be worth avoiding, and not so much smaller than its
// operands that later requests should find it in the cache. A node's *terms* are the matrices that
// it is a sum or a multiple of, or else itself. Products that were settled when it was built do not
// count among them.
struct Linearity {
  // For a node that is being built.
  static Linearity Of(const Node& node);

  bool is_product() const {
    return role == Algebra::kProduct || role == Algebra::kRoundedProduct ||
           role == Algebra::kSolution;
  }
  bool has_loose_term() const { return operands != 0; }
  // Whether algebra could gain by looking through it.
  bool has_terms() const { return has_large_term || has_structured_term; }

  uint32_t operands = 0;  // A bit for each operand, by its key, of the terms that are loose.
  Algebra role = Algebra::kNone;
  Structure structure = Structure::kNone;
  uint8_t diagonal_depth = 0;       // If it is diagonal: the operators that it takes to see that.
  bool has_large_term : 1 = false;  // A product, loose or not.
  bool has_structured_term : 1 = false;
  bool invites_algebra : 1 = false;
};

// Of a kScaling or a kDivision: the input that has its shape.
int ScaledInput(const Node& node);

// Whether it is a product that must skip the zeros of an operand, or solve for an inverse.
bool HasStructuredOperand(const Node& node);

}  // namespace weir

#endif  // WEIR_LINEAGE_LINEARITY_H_
