#include "planner/algebra/terms.h"

#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "ops/tuning.h"
#include "planner/tuning.h"

namespace weir {
namespace {

double Count(int64_t count) { return static_cast<double>(count); }
double DenseCells(const Shape& shape) { return Count(shape.rows) * Count(shape.cols); }
double CellBytes(const Shape& shape) { return static_cast<double>(SizeOf(shape.dtype)); }

double StoredCells(const Shape& shape) {
  return shape.is_sparse() ? Count(shape.entries) : DenseCells(shape);
}

double StoredBytes(const Shape& shape) {
  return StoredCells(shape) * (CellBytes(shape) + (shape.is_sparse() ? sizeof(int32_t) : 0));
}

Shape WithEntries(Shape shape, double entries) {
  shape.entries = static_cast<int64_t>(std::min({entries, DenseCells(shape), Count(kMaxCells)}));
  return shape;
}

double MultiplyingCost(double multiplications) { return 2 * multiplications / kFlopsPerByte; }

// For an operator that makes no use of its structure.
double ReadingCost(const Term& term) {
  const double inverting = kSubstitutionPenalty * DenseCells(term.shape) * Count(term.shape.rows);
  return StoredBytes(term.shape) +
         (term.structure == Structure::kInverse ? MultiplyingCost(inverting) : 0);
}

// Some operators take their operand only one way round, and have a copy made of the other.
double TurningCost(const Term& term, bool is_on_left) {
  return term.is_flipped == is_on_left ? 2 * StoredBytes(term.shape) : 0;
}

double Multiplications(const Term& a, const Term& b) {
  return StoredCells(a.shape) * StoredCells(b.shape) / Count(a.shape.cols);
}

double PlainCost(const Term& a, const Term& b) {
  const double reading = ReadingCost(a) + ReadingCost(b);
  const double terms = Multiplications(a, b);
  if (a.shape.is_sparse() && b.shape.is_sparse()) return reading + kBytesPerSparseTerm * terms;
  if (!a.shape.is_sparse() && !b.shape.is_sparse()) return reading + MultiplyingCost(terms);
  const bool is_on_left = a.shape.is_sparse();
  return reading + CellBytes(a.shape) * terms + TurningCost(is_on_left ? a : b, is_on_left);
}

// Apart from writing the result. `own` has the structure that is made use of.
double StructuredCost(const Term& own, const Term& other, bool is_on_left, const Shape& result) {
  if (HasFewCells(own.structure) && HasFewCells(other.structure)) return 0;
  if (HasFewCells(own.structure) && other.kind == Term::Kind::kOnes) return 0;
  switch (own.structure) {
    case Structure::kDiagonal:
      return ReadingCost(other);
    case Structure::kOneHot: {
      const bool only_picks = own.is_flipped != is_on_left && other.structure == Structure::kNone;
      return (only_picks ? StoredBytes(result) : ReadingCost(other)) +
             (own.kind == Term::Kind::kRange ? 0 : TurningCost(other, is_on_left));
    }
    case Structure::kInverse:
      return StoredBytes(own.shape) + ReadingCost(other) +
             MultiplyingCost(kSubstitutionPenalty * DenseCells(other.shape) *
                             Count(own.shape.rows));
    default:
      return is_on_left ? PlainCost(own, other) : PlainCost(other, own);
  }
}

Shape ShapeOfProduct(const Term& a, const Term& b) {
  const Shape dense = {a.shape.rows, b.shape.cols, a.shape.dtype};
  if (a.shape.is_sparse() && b.shape.is_sparse()) return WithEntries(dense, Multiplications(a, b));
  const Term& sparse = a.shape.is_sparse() ? a : b;
  const Term& other = a.shape.is_sparse() ? b : a;
  if (!sparse.shape.is_sparse() || !HasFewCells(other.structure)) return dense;
  const double growth = DenseCells(dense) / DenseCells(sparse.shape);
  const bool only_picks = other.is_flipped == (&other == &b);
  return WithEntries(dense, StoredCells(sparse.shape) * (only_picks ? growth : 1));
}

Shape ColumnFor(const Term& square) { return {square.shape.rows, 1, square.shape.dtype}; }

}  // namespace

Term ProductOf(const Term* a, const Term* b) {
  Term product = {
      .kind = Term::Kind::kProduct, .shape = ShapeOfProduct(*a, *b), .left = a, .right = b};
  product.cost = a->cost + b->cost + kStepBytes;
  if (a->structure == Structure::kDiagonal && b->structure == Structure::kDiagonal) {
    product.structure = Structure::kDiagonal;
    return product;
  }
  product.cost +=
      StoredBytes(product.shape) +
      (a->structure >= b->structure ? StructuredCost(*a, *b, /*is_on_left=*/true, product.shape)
                                    : StructuredCost(*b, *a, /*is_on_left=*/false, product.shape));
  return product;
}

Term SumOf(const Term* a, const Term* b) {
  const Shape dense = AsDense(a->shape);
  const bool is_sparse = a->shape.is_sparse() && b->shape.is_sparse();
  const Shape shape =
      is_sparse ? WithEntries(dense, StoredCells(a->shape) + StoredCells(b->shape)) : dense;
  return {.kind = Term::Kind::kSum,
          .shape = shape,
          .left = a,
          .right = b,
          .cost = a->cost + b->cost + ReadingCost(*a) + ReadingCost(*b) + StoredBytes(shape)};
}

Term PairsOf(const Term* a, const Term* b) {
  const bool is_plain = a->structure == Structure::kNone && b->structure == Structure::kNone;
  const double own =
      kStepBytes + ReadingCost(*a) + ReadingCost(*b) + TurningCost(*b, a->is_flipped);
  return {.kind = Term::Kind::kPairs,
          .shape = ColumnFor(*a),
          .left = a,
          .right = b,
          .cost = is_plain ? a->cost + b->cost + own : HUGE_VAL};
}

// It fuses with what makes its operand, or with what reads it.
Term ScaledAs(const Term& scaling, const Term* a) {
  const bool is_diagonal = a->structure == Structure::kDiagonal;
  return {.kind = Term::Kind::kScaled,
          .shape = a->shape,
          .structure = is_diagonal ? Structure::kDiagonal : Structure::kNone,
          .op = scaling.op,
          .node = scaling.node,
          .number = scaling.number,
          .left = a,
          .cost = a->cost + (is_diagonal ? 0 : ReadingCost(*a) - StoredBytes(a->shape))};
}

Term MainDiagonalOf(const Term* a) {
  return {.kind = Term::Kind::kMainDiagonal,
          .shape = ColumnFor(*a),
          .left = a,
          .cost = a->cost + kStepBytes};
}

Term Shared(const Term* a) {
  if (a->is_leaf()) return *a;
  return {.kind = Term::Kind::kShared, .shape = a->shape, .structure = a->structure, .left = a};
}

bool AreSameLeaf(const Term& a, const Term& b) {
  return a.is_leaf() && a.kind == b.kind && a.is_flipped == b.is_flipped && a.shape == b.shape &&
         a.node != nullptr && (*a.node)->key() == (*b.node)->key();
}

}  // namespace weir
