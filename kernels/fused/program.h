// A fused operator: straight-line code over the cells of a rows x cols space. Both devices run it.

#ifndef WEIR_KERNELS_FUSED_PROGRAM_H_
#define WEIR_KERNELS_FUSED_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "base/op.h"
#include "kernels/fused/order.h"
#include "weir/types.h"
#include "weir/user_body.h"

namespace weir {

// What a value varies with. The union of two is their bitwise or.
enum class Extent : uint8_t { kScalar = 0, kRow = 1, kCol = 2, kFull = 3 };

constexpr Extent operator|(Extent a, Extent b) {
  return static_cast<Extent>(static_cast<int>(a) | static_cast<int>(b));
}
constexpr bool VariesByRow(Extent extent) { return (extent | Extent::kRow) == extent; }
constexpr bool VariesByCol(Extent extent) { return (extent | Extent::kCol) == extent; }

// A narrow matrix, such as the k columns of a side matrix, is handled as k vectors. This says where
// one of them lies in an input or output. A kFull value is never split.
struct NarrowVector {
  int matrix = 0;
  int index = 0;
  int count = 1;
  bool is_contiguous = false;  // The vectors are the matrix's rows, and not its columns.

  int64_t Offset(int64_t position, int64_t length) const {
    return is_contiguous ? index * length + position : position * count + index;
  }
};

// Where the cells of an input lie, if it is some columns of a matrix, or a transpose.
struct InputLayout {
  // Whether the stride parts its vectors from each other, and not the cells of each.
  bool PartsVectors(const NarrowVector& vector) const {
    return vector.is_contiguous != is_transposed;
  }

  int64_t stride = 0;  // In cells, between the stored rows. 0 if it is contiguous.
  bool is_transposed = false;
};

// Positions of earlier instructions.
using Operands = absl::InlinedVector<int, 3>;

struct Instruction {
  enum class Code : uint8_t {
    kLoad,      // From `vector`.
    kLookUp,    // Each cell of the sparse input `vector.matrix`.
    kConstant,  // The scalar `constant`, as ConstantWord() gives it.
    kIndex,     // That scalar + the next * the row, column or `vector.index`.
    kCell,
    kCast,
    kUser,       // bodies[constant], of x, the sides, the scalars, the row and the column.
    kReduceRow,  // Over the row's cells. kDot takes two operands.
    kFold,       // Over the operands, none of which varies by column.
  };

  Code code = Code::kLoad;
  DType dtype = DType::kDouble;
  Extent extent = Extent::kScalar;
  CellOp cell_op = CellOp::kAdd;
  Reducer reducer = Reducer::kSum;
  int constant = 0;
  NarrowVector vector;
  Operands operands;
};

// What goes into one vector of an output.
struct Store {
  NarrowVector vector;
  // kFull: a value for each cell. kRow: one for each row or, under kAll, one for each operand.
  Extent domain = Extent::kFull;
  std::optional<Reducer> reducer;  // kDot takes two operands.
  Axis axis = Axis::kAll;
  bool gives_states = false;
  Operands operands;

  bool is_ordered() const { return reducer.has_value() && IsOrdered(*reducer); }
};

struct UserCode {
  std::shared_ptr<const CellBody> body;
  int sides = 0;
};

struct Program {
  int64_t rows = 0;
  int64_t cols = 0;

  int input_count = 0;
  int output_count = 0;
  int scalar_count = 0;
  std::vector<Instruction> instructions;
  std::vector<Store> stores;  // Those of one output are adjacent, and differ only in vector.
  std::vector<UserCode> bodies;
  std::vector<InputLayout>
      layouts;  // By input, or empty if all are contiguous. No bit depends on them.
  std::optional<RowOrder> order;  // Set if it has an ordered reduction down its rows.
  std::string name;               // For profiles and errors. Never part of the source.

  InputLayout LayoutOf(int input) const { return layouts.empty() ? InputLayout() : layouts[input]; }
  DType OperandType(const Store& store) const { return instructions[store.operands[0]].dtype; }
  DType ResultType(const Store& store) const;

  // The length of each of a store's vectors, and how many cells go into each result. That count is
  // 0 for a store of states.
  int64_t VectorLength(const Store& store) const;
  int64_t ReducedCount(const Store& store) const;

  // Whether an instruction uses a reduction over its row, so that rows cannot be split.
  bool NeedsWholeRows() const;
  // PackOf() for its ordered reductions along rows, which must agree. Nothing if it has none.
  std::optional<int> OrderedPack() const;
  // Whether nothing depends on where rows end, so that the cells can be taken as one long run.
  bool IsFlat() const;

  // Equal for programs that differ only in sizes and name.
  std::string Signature() const;
};

// The word from which a fused kernel takes a constant: a cell of that type, in its low bytes.
int64_t ConstantWord(int64_t fill, DType dtype);

// For a user's body that was given as text alone.
absl::Status NoCpuBodyError();
absl::Status CheckCpuBodies(const Program& program);

// Where the partial states of each reducing output lie in the workspace: `parts` copies of the
// output, one after another. An output with one part needs none.
struct Partials {
  // How many parts there are for each Axis.
  using Counts = std::array<int64_t, 3>;

  Partials(const Program& program, const Counts& counts);

  absl::InlinedVector<size_t, 4> offsets;  // By output.
  size_t bytes = 0;
};

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_PROGRAM_H_
