#include "planner/sparse_fusion.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "ops/constants.h"
#include "ops/products.h"
#include "ops/reductions.h"
#include "ops/sparse.h"
#include "ops/user_ops.h"

namespace weir {
namespace {

using Code = Instruction::Code;
using Sink = EntryProgram::Sink;

class Builder {
 public:
  Builder(const Node& root, const PlanOptions& options) : root_(root), options_(options) {}

  Matrix Build() && {
    const Op op = root_.kind();
    const bool is_map = PatternOperand(root_) != nullptr;
    // The operators on the way to the matrix whose entries are visited come first.
    const NodePtr* main = is_map ? PatternOperand(root_) : root_.inputs().data();
    for (; PatternOperand(**main) != nullptr && MayTakeIn(**main); main = PatternOperand(**main)) {
      is_taken_[(*main)->key()] = true;
      ++operators_;
    }
    is_taken_[(*main)->key()] = false;
    inputs_ = {*main};
    program_.result = is_map ? Compute(root_) : ValueOf(root_.inputs()[0]);
    if (!is_map) {
      program_.sink = op == Op::kSparseReduce ? Sink::kReduce : Sink::kProduct;
      const auto attrs =
          op == Op::kSparseReduce ? root_.attrs<ReduceAttrs>() : ReduceAttrs{Reducer::kDot};
      program_.reducer = attrs.reducer;
      program_.gives_states = attrs.gives_states;
      AddName(root_);
    }
    if (op == Op::kSparseMatMul) inputs_.push_back(root_.inputs()[1]);
    return OverEntries(std::move(program_), std::move(inputs_), root_);
  }

 private:
  const Shape& main_shape() const { return inputs_[0]->shape(); }

  bool MayTakeIn(const Node& node) const {
    const bool is_huge = !node.shape().is_sparse() && node.shape().bytes() > options_.budget / 4;
    if (!options_.fusion || operators_ >= (is_huge ? 8 : 1) * kMostSparseOperators ||
        node.FindAttachment(nullptr) != nullptr)
      return false;
    const bool is_private = node.needs() <= 1 && !node.has_handle();
    if (node.shape().is_sparse()) return is_private && PatternOperand(node) != nullptr;
    if (node.shape().rows != main_shape().rows || node.shape().cols != main_shape().cols)
      return false;
    const Op op = node.kind();
    if (op == Op::kMatMul) return node.op().method.kind == Method::Kind::kSampled;
    return (op == Op::kCell || op == Op::kCast || op == Op::kUserCell || op == Op::kToDense) &&
           (is_private || node.height() <= kShallow || is_huge);
  }

  int ValueOf(const NodePtr& node) {
    if (const auto known = values_.find(node->key()); known != values_.end()) return known->second;
    const auto [decided, is_new] = is_taken_.try_emplace(node->key());
    if (is_new && MayTakeIn(*node)) {
      decided->second = true;
      ++operators_;
    }
    // A held value has the key of the operator that it came from.
    const int value = decided->second && !node->inputs().empty() ? Compute(*node) : Read(node);
    return values_[node->key()] = value;
  }

  int Compute(const Node& node) {
    const Operator& op = node.op();
    if (op.op == Op::kToDense) return ValueOf(node.inputs()[0]);
    const DType dtype = node.shape().dtype;
    if (op.op == Op::kMatMul) return Dot(node);
    Operands operands;
    for (const NodePtr& input : node.inputs()) operands.push_back(ValueOf(input));
    AddName(node);
    if (op.op == Op::kCast || op.op == Op::kSparseCast)
      return Add({.code = Code::kCast, .dtype = dtype, .operands = operands});
    if (op.op == Op::kUserCell) {
      program_.cells.bodies.push_back(UserCodeOf(node));
      const int body = static_cast<int>(program_.cells.bodies.size()) - 1;
      return Add({.code = Code::kUser, .dtype = dtype, .constant = body, .operands = operands});
    }
    const auto attrs = op.op == Op::kSparseCell ? op.attrs<SparseCellAttrs>()
                                                : SparseCellAttrs{op.attrs<CellOp>()};
    int value =
        Add({.code = Code::kCell, .dtype = dtype, .cell_op = attrs.op, .operands = operands});
    for (size_t i = 0; i < operands.size(); ++i) {
      if ((attrs.absorbing >> i & 1) == 0) continue;
      const int zero = Load({.kind = Fetch::Kind::kConstant, .dtype = dtype});
      value = Add({.code = Code::kCell,
                   .dtype = dtype,
                   .cell_op = CellOp::kWhere,
                   .operands = {operands[i], value, zero}});
    }
    return value;
  }

  // Both factors are read along their rows.
  int Dot(const Node& product) {
    const NodePtr& a = product.inputs()[0];
    const NodePtr& b = product.inputs()[1];
    const int first =
        AddInput(ProductNode(product).is_flipped(0) ? NodeOf(Transpose(MatrixOf(a))) : a);
    AddInput(ProductNode(product).is_flipped(1) ? b : NodeOf(Transpose(MatrixOf(b))));
    AddName(product);
    return Load({.kind = Fetch::Kind::kDot,
                 .dtype = product.shape().dtype,
                 .input = first,
                 .by_row = inputs_[first]->shape().cols});
  }

  int Read(const NodePtr& node) {
    const Shape& shape = node->shape();

    Fetch fetch = {.dtype = shape.dtype};
    if (node->kind() == Op::kFill) {
      fetch.first = node->attrs<FillAttrs>().bits;
    } else if (node->kind() == Op::kIndex) {
      const auto [first, step] = node->attrs<IndexAttrs>();
      fetch = {Fetch::Kind::kIndex,      shape.dtype, 0, first, shape.rows > 1 ? step : 0,
               shape.cols > 1 ? step : 0};
    } else if (!shape.is_sparse()) {
      fetch = {
          Fetch::Kind::kDense,   shape.dtype, AddInput(node), 0, shape.rows > 1 ? shape.cols : 0,
          shape.cols > 1 ? 1 : 0};
    } else if (node->key() == inputs_[0]->key()) {
      fetch.kind = Fetch::Kind::kOwn;
    } else {
      fetch = {Fetch::Kind::kLookUp, shape.dtype, AddInput(node)};
    }
    return Load(fetch);
  }

  int AddInput(NodePtr node) {
    inputs_.push_back(std::move(node));
    return static_cast<int>(inputs_.size()) - 1;
  }

  int Load(const Fetch& fetch) {
    program_.fetches.push_back(fetch);
    return Add({.dtype = fetch.dtype, .vector = {program_.cells.input_count++}});
  }

  int Add(Instruction instruction) {
    instruction.extent = Extent::kFull;
    program_.cells.instructions.push_back(std::move(instruction));
    return static_cast<int>(program_.cells.instructions.size()) - 1;
  }

  void AddName(const Node& node) {
    std::string& name = program_.cells.name;
    absl::StrAppend(&name, name.empty() ? "Sparse " : "+",
                    node.kind() == Op::kSparseMatMul ? "MatMul"
                    : node.kind() == Op::kSparseCast ? "Cast"
                                                     : node.name());
  }

  const Node& root_;
  const PlanOptions& options_;
  int operators_ = 0;
  Nodes inputs_;
  EntryProgram program_;
  absl::flat_hash_map<Key, bool> is_taken_;
  absl::flat_hash_map<Key, int> values_;
};

}  // namespace

std::optional<Matrix> FuseEntries(const Node& node, const PlanOptions& options) {
  const Op op = node.kind();
  if (PatternOperand(node) == nullptr && op != Op::kSparseReduce && op != Op::kSparseMatMul)
    return std::nullopt;
  return Builder(node, options).Build();
}

}  // namespace weir
