// A formula of linear algebra as a tree, with what it would cost. Trying one builds no node.

#ifndef WEIR_PLANNER_ALGEBRA_TERMS_H_
#define WEIR_PLANNER_ALGEBRA_TERMS_H_

#include <deque>

#include "lineage/node.h"

namespace weir {

// Only a leaf is ever transposed. A term is valid while its children and its node are.
struct Term {
  enum class Kind : uint8_t {
    // Leaves.
    kMatrix,
    kScales,   // Diag(node).
    kPicks,    // OneHot(node).
    kInverse,  // Inverse(node).
    kOnes,     // A row or a column of them.
    kRange,    // The rows of the identity from `number` on.
    // Of `left` and `right`.
    kProduct,
    kSum,
    kPairs,  // The main diagonal of their product, as a column.
    // Of `left`.
    kScaled,        // `op` of it and of `node`, which has one cell, or else of `number`.
    kMainDiagonal,  // As a column.
    kShared,        // Several terms read it. It is paid for above them, and not taken apart.
  };

  bool is_leaf() const { return left == nullptr; }

  Kind kind;
  Shape shape;  // After any transpose.
  Structure structure = Structure::kNone;
  bool is_flipped = false;
  CellOp op = CellOp::kNegate;
  const NodePtr* node = nullptr;
  int64_t number = 0;
  const Term* left = nullptr;
  const Term* right = nullptr;
  // Of all the tree, in bytes that a device could move in that time. It follows from the shapes
  // alone, and is the same for every device.
  double cost = 0;
};

Term ProductOf(const Term* a, const Term* b);
Term SumOf(const Term* a, const Term* b);
// Its cost is infinite if either has a structure, whose zeros it would not skip.
Term PairsOf(const Term* a, const Term* b);
// With the `op`, `node` and `number` of `scaling`.
Term ScaledAs(const Term& scaling, const Term* a);
Term MainDiagonalOf(const Term* a);
Term Shared(const Term* a);

bool AreSameLeaf(const Term& a, const Term& b);

// Where terms live.
class Terms {
 public:
  const Term* Keep(const Term& term) { return &terms_.emplace_back(term); }

 private:
  std::deque<Term> terms_;
};

}  // namespace weir

#endif  // WEIR_PLANNER_ALGEBRA_TERMS_H_
