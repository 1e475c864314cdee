// The operator table: what a node can be, and the attributes that go with it.

#ifndef WEIR_BASE_OP_H_
#define WEIR_BASE_OP_H_

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "base/cell_ops.h"
#include "base/reducers.h"
#include "weir/types.h"

namespace weir {

// X(name), each with its inputs and then the meaning of Operator::ints. An operator with several
// results is read through kOutput nodes.
#define WEIR_OPS(X)                                                                            \
  X(Input)      /* host cells */                                                               \
  X(Held)       /* a materialised value */                                                     \
  X(StandIn)    /* a loop's state, in place of the graph that made it */                       \
  X(Task)       /* a custom task */                                                            \
  X(Call)       /* (a result of a function); which one, of how many, nanoseconds */            \
  X(Output)     /* (operator with several results); which one */                               \
  X(Fill)       /* the bits of a double, or of an int64 in an int64 matrix */                  \
  X(Index)      /* int64 along the one side that is not 1; the first, the step */              \
  X(Cell)       /* (operands, broadcast); CellOp */                                            \
  X(UserCell)   /* (x, sides, scalars, row index, column index); how many sides */             \
  X(UserRow)    /* (x, sides); the width that is summed or -1, Axis, row offset */             \
  X(Extension)  /* (inputs); how many are cut by rows, whether rows are summed, flops a row */ \
  X(Cast)       /* (x) */                                                                      \
  X(Reduce)     /* (x); Reducer, Axis, whether it gives the states of lineage/states.h */      \
  X(JoinStates) /* (states, later states); Reducer and DType, the later offset, count */       \
  X(FoldStates) /* (states); Reducer and DType, the rows that become one, count */             \
  X(Slice)      /* (x); first row, first column */                                             \
  X(Reshape)    /* (x) */                                                                      \
  X(Transpose)  /* (x) */                                                                      \
  X(RBind)      /* (parts); BindKind, appends. See lineage/binds.h */                          \
  X(CBind)      /* (parts) */                                                                  \
  X(Blocks)     /* (top left, top right, bottom left, bottom right) */                         \
  X(MatMul)     /* (a, b); whether a is transposed, b is, TF32 is allowed */                   \
  X(Solve)      /* (a, b) */                                                                   \
  X(SolveTriangular) /* (a, b); whether a is upper, is transposed, has a unit diagonal */      \
  X(Cholesky)        /* (a) */                                                                 \
  X(LeastSquares)    /* (a, b) */                                                              \
  X(SymmetricEigen)  /* (a), giving values and vectors */                                      \
  X(Svd)             /* (a), giving u, s and vt */                                             \
  X(CumSum)          /* (x); unused, Axis */                                                   \
  X(CumProduct)      /* the same */                                                            \
  X(CumMin)          /* the same */                                                            \
  X(CumMax)          /* the same */                                                            \
  X(Sort)            /* (x); whether descending, Axis */                                       \
  X(TopK)            /* (x), giving values and indices; k, Axis */                             \
  X(Diag)            /* (x) */                                                                 \
  X(GatherRows)      /* (x, indices, any earlier result); x's top, all rows, first position */ \
  X(ReplaceSlice)    /* (x, patch); first row, first column */                                 \
  X(OneHot)          /* (indices); unused, unused, the first index's position */               \
  X(ToDense)         /* (sparse x) */                                                          \
  X(ToSparse)        /* (x, dense or sparse), less its zeros */                                \
  X(SparseCell)      /* (operands); CellOp, which has the pattern, which are absorbing */      \
  X(SparseCast)      /* (sparse x) */                                                          \
  X(SparseReduce)    /* (sparse x); Reducer, kEachRow, whether it gives states */              \
  X(SparseMatMul)    /* (sparse a, dense b) */                                                 \
  X(SparseFused)     /* (what an EntryProgram reads), in place of a tree of the last four */   \
  X(SparseProduct)   /* (sparse a, sparse b) */                                                \
  X(SparseUnion)     /* (sparse a, sparse b): a, with stored zeros where only b has entries */ \
  X(SparseTranspose) /* (sparse x) */                                                          \
  X(SparseSlice)     /* (sparse x); first row, first column */                                 \
  X(SparseGather)    /* (sparse x, indices) */                                                 \
  X(SparseRBind)     /* (sparse top, sparse bottom) */                                         \
  X(SparseCBind)     /* (sparse left, sparse right) */                                         \
  X(RandomUniform)   /* in [0, 1); the seed, how many cells come before these */               \
  X(RandomNormal)    /* of mean 0 and variance 1; the same */

#define WEIR_ENUMERATOR(name, ...) k##name,
enum class Op : uint8_t { WEIR_OPS(WEIR_ENUMERATOR) };
enum class CellOp : uint8_t { WEIR_CELL_OPS(WEIR_ENUMERATOR) };
enum class Reducer : uint8_t { WEIR_REDUCERS(WEIR_ENUMERATOR) };
#undef WEIR_ENUMERATOR

std::string_view Name(Op op);
std::string_view Name(CellOp op);
std::string_view Name(Reducer reducer);
bool TakesInt64(CellOp op);
bool HasEmptyValue(Reducer reducer);
// Whether the order in which it takes its cells can change its bits.
bool IsOrdered(Reducer reducer);
// Whether it is a variance or a standard deviation.
bool IsSpread(Reducer reducer);
size_t StateBytes(Reducer reducer, DType operand);
DType ResultType(Reducer reducer, DType operand);

// Calls `body` with an instance of the reducer's struct from base/reducers.h.
template <typename T, typename Body>
decltype(auto) WithReducer(Reducer which, Body&& body) {
  switch (which) {
#define WEIR_REDUCER_CASE(name, ...) \
  case Reducer::k##name:             \
    return body(reducer::name<T>{});
    WEIR_REDUCERS(WEIR_REDUCER_CASE)  // NOLINT(bugprone-branch-clone)
#undef WEIR_REDUCER_CASE
  }
  __builtin_unreachable();
}

// How a node adds up its terms, where its shapes alone do not say. It is part of the node's key,
// and every plan follows it. See planner/methods.h.
struct Method {
  enum class Kind : uint8_t {
    kUsual,
    kApart,    // A narrow product that is never fused, so that many can share a launch.
    kStacked,  // A product whose narrow operand lies at `position` in a stack of `size` vectors.
    kSampled,  // A product that adds as a kernel over a sparse matrix's entries does.
    kPeeled,   // X'X of a bind, whose last `size` parts are each added to X'X of those before.
    kPanel,    // Some of the rows of a generated aggregate over `size` rows.
  };

  friend bool operator==(const Method&, const Method&) = default;
  // Everything but `size`, for a digest.
  uint64_t Word() const {
    return static_cast<uint64_t>(kind) | (is_whole ? 8U : 0U) | (shares_left ? 16U : 0U) |
           uint64_t{position} << 8;
  }

  Kind kind = Kind::kUsual;
  bool is_whole = false;     // It is never taken apart over a bind.
  bool shares_left = false;  // Of a stacked product: the first operand is the one that is shared.
  uint32_t position = 0;
  int64_t size = 0;
};

// An operator with its attributes. With the shape and the inputs, it decides a value.
struct Operator {
  Op op = Op::kInput;
  std::array<int64_t, 3> ints = {};
  Method method;

  CellOp cell_op() const { return static_cast<CellOp>(ints[0]); }
  Reducer reducer() const { return static_cast<Reducer>(ints[0]); }
  Axis axis() const { return static_cast<Axis>(ints[1]); }
  bool gives_states() const { return ints[2] != 0; }
  // Of a kJoinStates or kFoldStates, whose Reducer is the low byte: the type that was reduced.
  DType reduced_type() const { return static_cast<DType>(ints[0] >> 8); }
};

// The name that users know: "Add" and "Sum" rather than "Cell" and "Reduce".
std::string_view Name(const Operator& op);

// The cell that a kFill attribute stands for.
template <CellType T>
T FillValue(int64_t bits) {
  if constexpr (std::same_as<T, int64_t>) {
    return bits;
  } else {
    return static_cast<T>(std::bit_cast<double>(bits));
  }
}

}  // namespace weir

#endif  // WEIR_BASE_OP_H_
