#include "ops/sparse.h"

#include <algorithm>
#include <array>
#include <utility>
#include "base/shape.h"
#include "kernels/sparse/entry_kernels.h"
#include "kernels/sparse/structure.h"
#include "ops/application.h"
#include "ops/constants.h"
#include "ops/moves.h"
#include "ops/plain_op.h"
#include "ops/reductions.h"
#include "ops/states.h"
#include "ops/tuning.h"
#include "weir/cellwise.h"
#include "weir/reductions.h"
#include "weir/sparse.h"

namespace weir {
namespace {

constexpr OpTraits Sparse(std::string_view name, Op kind = Op::kOther,
                          uint64_t untyped_inputs = 0) {
  return {.name = name, .kind = kind, .untyped_inputs = untyped_inputs, .takes_sparse = true};
}

constexpr OpTraits Playing(Algebra role, OpTraits traits) {
  traits.algebra = role;
  return traits;
}

class SparseSliceOp final : public PlainOp {
 public:
  constexpr SparseSliceOp()
      : PlainOp(Sparse("SparseSlice"), From<MakeSparseRows, SparseRowsKind::kSlice>) {}

  std::string Describe(const Node& node) const override { return ToString(node.attrs<Offset>()); }
};

class ToDenseOp final : public PlainOp {
 public:
  constexpr ToDenseOp() : PlainOp(Sparse("ToDense", Op::kToDense), From<RunToDense>) {}

  RowRule Rows(const Node&, Side side) const override {
    return {.form = side == Side::kRows ? Form::kByRows : Form::kWhole, .is_aligned = false};
  }
  // A sparse matrix is never held in panels.
  Matrix Piece(const Node& node, const Cut& cut) const override {
    return ToDense(Slice(MatrixOf(node.inputs()[0]), cut.range));
  }
  Role FusionRole(const Node& node) const override {
    return node.shape().rows > 1 && node.shape().cols > 1 ? Role::kCell : Role::kNone;
  }
};

class SparseCellOp final : public SteplessOp {
 public:
  constexpr SparseCellOp() : SteplessOp(Sparse("SparseCell", Op::kSparseCell)) {}

  std::string_view Name(const Operator& op) const override {
    return weir::Name(op.attrs<SparseCellAttrs>().op);
  }
};

class SparseReduceOp final : public SteplessOp {
 public:
  constexpr SparseReduceOp() : SteplessOp(Sparse("SparseReduce", Op::kSparseReduce)) {}

  std::string_view Name(const Operator& op) const override {
    return weir::Name(op.attrs<ReduceAttrs>().reducer);
  }
  Algebra AlgebraOf(const Node& node) const override { return node.attrs<ReduceAttrs>().algebra(); }
};

class EntriesOp final : public OpDef {
 public:
  constexpr EntriesOp() : OpDef(Sparse("SparseFused", Op::kOther, ~uint64_t{0})) {}

  std::string Title(const Node& node) const override { return EntryProgramOf(node)->cells.name; }
  std::optional<double> Flops(const Node&) const override { return 0; }
  std::unique_ptr<Kernel> MakeKernel(const Node& node, const KernelSpec& spec,
                                     const Backend& backend) const override {
    auto program = std::static_pointer_cast<const EntryProgram>(node.payload());
    if (backend.device == DeviceKind::kCpu) return MakeCpuEntries(std::move(program), node.shape());
    return MakeCudaEntries(std::move(program), node.shape(), spec.is_aligned, *backend.modules);
  }
  std::string Source(const Node& node, const KernelSpec& spec) const override {
    return EntryKernels(*EntryProgramOf(node), node.shape(), spec.is_aligned);
  }
};

constexpr PlainOp kToSparse(Sparse("ToSparse"), From<MakeToSparse>);
constexpr PlainOp kUnion(Sparse("SparseUnion"), From<MakeSparseUnion>);
constexpr PlainOp kTranspose(Playing(Algebra::kTranspose, Sparse("SparseTranspose")),
                             From<MakeSparseTranspose>);
constexpr PlainOp kGather(Sparse("SparseGather", Op::kOther, 0b10),
                          From<MakeSparseRows, SparseRowsKind::kGather>);
constexpr PlainOp kRBind(Sparse("SparseRBind"), From<MakeSparseRows, SparseRowsKind::kRBind>);
constexpr PlainOp kCBind(Sparse("SparseCBind"), From<MakeSparseRows, SparseRowsKind::kCBind>);
constexpr SparseSliceOp kSlice;
constexpr PlainOp kProduct(Playing(Algebra::kProduct, Sparse("SparseProduct")), MakeSparseProduct);
constexpr ToDenseOp kToDense;
constexpr SparseCellOp kCell;
constexpr SparseReduceOp kReduce;
constexpr SteplessOp kCast(Sparse("SparseCast", Op::kSparseCast));
constexpr SteplessOp kMatMul(Playing(Algebra::kProduct, Sparse("SparseMatMul", Op::kSparseMatMul)));
constexpr EntriesOp kEntries;

double Real(int64_t count) { return static_cast<double>(count); }
double Density(const Matrix& x) {
  return Real(x.shape().entries) / std::max(Real(x.shape().cells()), 1.0);
}

Shape Estimated(int64_t rows, int64_t cols, DType dtype, double entries) {
  return {rows, cols, dtype,
          static_cast<int64_t>(std::min({entries, Real(rows) * Real(cols), Real(kMaxCells)}))};
}

template <typename... Inputs>
Matrix Build(const Operator& op, const Shape& shape, const Inputs&... inputs) {
  return Application(op, inputs...).Build(shape);
}

Matrix OnPattern(const Operator& op, const Nodes& operands, const Node& lead, DType dtype) {
  Shape shape = lead.shape();
  shape.dtype = dtype;
  return Application(op, operands).With(PatternOf(lead), {}).Build(shape);
}

template <typename T>
T Apply(CellOp op, const std::array<T, 3>& operands) {
  switch (op) {
#define WEIR_CELL_CASE(name, takes, expression)                   \
  case CellOp::k##name:                                           \
    if constexpr (scalar::kTakes<scalar::Takes::takes, T>)        \
      return scalar::name(operands[0], operands[1], operands[2]); \
    break;
    WEIR_CELL_OPS(WEIR_CELL_CASE)  // NOLINT(bugprone-branch-clone)
#undef WEIR_CELL_CASE
  }
  ThrowUnexpectedType(kDTypeOf<T>, kIntegerTypes);
}

bool IsFill(const NodePtr& node) { return node->kind() == Op::kFill; }
bool IsSparse(const NodePtr& node) { return node->shape().is_sparse(); }

// Whether the result is 0 wherever every sparse operand is, as far as the graph shows.
bool KeepsZero(CellOp op, const Nodes& operands) {
  if (!std::ranges::all_of(operands,
                           [](const NodePtr& node) { return IsSparse(node) || IsFill(node); }))
    return false;
  return WithFloatType(operands[0]->shape().dtype, [&]<typename T>(T) {
    std::array<T, 3> cells = {};
    for (size_t i = 0; i < operands.size(); ++i)
      cells[i] = IsFill(operands[i]) ? FillValue<T>(operands[i]->attrs<FillAttrs>().bits) : 0;
    return Apply(op, cells) == 0;
  });
}

// A bit for each sparse operand whose zeros give 0, whatever the other operands are.
uint8_t AbsorbingOperands(CellOp op, const Nodes& operands) {
  const auto bit = [&](int i) { return IsSparse(operands[i]) ? 1 << i : 0; };
  if (op == CellOp::kMultiply || op == CellOp::kAnd) return bit(0) | bit(1);
  if (op == CellOp::kDivide) return IsSparse(operands[1]) ? 0 : bit(0);
  return op == CellOp::kWhere && IsFill(operands[2]) && operands[2]->attrs<FillAttrs>().bits == 0
             ? bit(0) | bit(1)
             : 0;
}

Matrix EachRow(Reducer reducer, const Matrix& x) {
  return Build({kReduce, ReduceAttrs{reducer, Axis::kEachRow}},
               {x.rows(), 1, ResultType(reducer, x.dtype())}, x);
}

Matrix OverAll(Reducer reducer, const Matrix& x) {
  const std::optional<Reducer> extreme = InfoOf(reducer).position_of;
  if (!extreme.has_value()) {
    const States states(reducer, x.dtype());
    return states.Finish(states.Of(x, Axis::kEachRow), x.shape().cells(), /*joins_rows=*/true);
  }
  const Matrix row =
      Application({kReduceOp, ReduceAttrs{reducer, Axis::kAll}}, EachRow(*extreme, x))
          .Build({1, 1, DType::kInt64});
  return row * x.cols() + GatherRows(EachRow(reducer, x), row);
}

}  // namespace

constinit const OpDef& kSparseReduceOp = kReduce;

Matrix OverEntries(EntryProgram program, Nodes inputs, const Node& root) {
  return Application(kEntries, std::move(inputs))
      .With(std::make_shared<const EntryProgram>(std::move(program)), root.key())
      .Build(root.shape());
}

const EntryProgram* EntryProgramOf(const Node& node) {
  return &node.def() == &kEntries ? static_cast<const EntryProgram*>(node.payload().get())
                                  : nullptr;
}

const NodePtr* PatternOperand(const Node& node) {
  if (node.kind() == Op::kSparseCell) return &node.inputs()[node.attrs<SparseCellAttrs>().lead];
  return node.kind() == Op::kSparseCast ? node.inputs().data() : nullptr;
}

std::shared_ptr<const Key> PatternOf(const Node& node) {
  if (!node.shape().is_sparse()) return nullptr;
  const bool has_it =
      PatternOperand(node) != nullptr || (node.kind() == Op::kHeld && node.payload() != nullptr);
  return has_it ? std::static_pointer_cast<const Key>(node.payload())
                : std::make_shared<const Key>(node.key());
}

std::optional<Matrix> SparseCell(CellOp op, Nodes operands, const Shape& shape) {
  std::vector<Matrix> made;  // They need handles until their consumer is built.
  for (NodePtr& operand : operands) {
    if (IsSparse(operand) && AsDense(operand->shape()) != shape)
      operand = NodeOf(made.emplace_back(ToDense(MatrixOf(operand))));
  }
  if (std::ranges::none_of(operands, IsSparse)) return std::nullopt;
  const uint8_t absorbing = AbsorbingOperands(op, operands);
  if (absorbing == 0 && !KeepsZero(op, operands)) return std::nullopt;
  int64_t lead = std::ranges::find_if(operands, IsSparse) - operands.begin();
  for (int64_t i = lead + 1; i < std::ssize(operands); ++i) {
    if (!IsSparse(operands[i]) || *PatternOf(*operands[i]) == *PatternOf(*operands[lead])) continue;
    const int64_t own = operands[i]->shape().entries;
    const int64_t leads = operands[lead]->shape().entries;
    if (absorbing == 0) {
      operands[lead] = NodeOf(made.emplace_back(
          Build(kUnion, Estimated(shape.rows, shape.cols, shape.dtype, Real(own + leads)),
                Nodes{operands[lead], operands[i]})));
    } else if (own < leads) {
      lead = i;
    }
  }
  return OnPattern({kCell, SparseCellAttrs{op, static_cast<uint8_t>(lead), absorbing}}, operands,
                   *operands[lead], shape.dtype);
}

Matrix SparseCast(const Matrix& x, DType dtype) {
  return OnPattern(kCast, {NodeOf(x)}, *NodeOf(x), dtype);
}

Matrix SparseReduce(Reducer reducer, const Matrix& x, Axis axis) {
  if (axis == Axis::kEachRow) return EachRow(reducer, x);
  if (axis == Axis::kEachCol) return Transpose(EachRow(reducer, SparseTranspose(x)));
  return OverAll(reducer, x);
}

Matrix SparseMatMul(const Matrix& a, const Matrix& b) {
  if (!a.is_sparse()) return Transpose(SparseMatMul(SparseTranspose(b), Transpose(a)));
  if (!b.is_sparse()) return Build(kMatMul, {a.rows(), b.cols(), a.dtype()}, a, b);
  return Build(kProduct,
               Estimated(a.rows(), b.cols(), a.dtype(),
                         Real(a.shape().entries) * Density(b) * Real(b.cols())),
               a, b);
}

Matrix SparseTranspose(const Matrix& x) {
  if (&NodeOf(x)->def() == &kTranspose) return MatrixOf(NodeOf(x)->inputs()[0]);
  return Build(kTranspose, {x.cols(), x.rows(), x.dtype(), x.shape().entries}, x);
}

Matrix SparseSlice(const Matrix& x, Range rows, Range cols) {
  const int64_t height = rows.end - rows.begin;
  const int64_t width = cols.end - cols.begin;
  return Build({kSlice, Offset{rows.begin, cols.begin}},
               Estimated(height, width, x.dtype(), Density(x) * Real(height) * Real(width)), x);
}

// Gathering the row numbers first checks the indices, and fails as a dense gather does.
Matrix SparseGather(const Matrix& x, const Matrix& indices) {
  const Matrix rows = GatherRows(Sequence(x.rows(), 0, 1, DType::kInt64), indices);
  return Build(
      kGather,
      Estimated(rows.rows(), x.cols(), x.dtype(), Density(x) * Real(rows.rows()) * Real(x.cols())),
      x, rows);
}

Matrix SparseBind(Side side, absl::Span<const Matrix> parts) {
  if (parts.size() == 1) return parts[0].is_sparse() ? parts[0] : ToSparse(parts[0]);
  const Matrix a = SparseBind(side, parts.first(parts.size() / 2));
  const Matrix b = SparseBind(side, parts.subspan(parts.size() / 2));
  const bool by_rows = side == Side::kRows;
  return Build(by_rows ? kRBind : kCBind,
               Estimated(a.rows() + (by_rows ? b.rows() : 0), a.cols() + (by_rows ? 0 : b.cols()),
                         a.dtype(), Real(a.shape().entries + b.shape().entries)),
               a, b);
}

Matrix ToSparse(const Matrix& x, CellOrder order) {
  if (order == CellOrder::kColumnMajor) return Transpose(ToSparse(x));
  return Application(kToSparse, x)
      .Build(x.is_sparse() ? x.shape()
                           : Estimated(x.rows(), x.cols(), x.dtype(),
                                       kGuessedDensity * Real(x.shape().cells())));
}

Matrix ToDense(const Matrix& x, CellOrder order) {
  if (order == CellOrder::kColumnMajor) return ToDense(Transpose(x));
  return x.is_sparse() ? Build(kToDense, AsDense(x.shape()), x) : x;
}

Matrix NonZeros(const Matrix& x) {
  return Cast(Sum(Cast(NotEqual(x, 0), DType::kDouble)), DType::kInt64);
}

}  // namespace weir
