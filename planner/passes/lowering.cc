#include "planner/passes/lowering.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "ops/constants.h"
#include "ops/products.h"
#include "ops/reductions.h"
#include "ops/user_ops.h"

namespace weir {
namespace {

using Code = Instruction::Code;

class Lowering {
 public:
  Lowering(const Graph& graph, const Cluster& cluster, const Space& space, size_t slab_bytes)
      : graph_(graph),
        cluster_(cluster),
        space_(space),
        slab_bytes_(slab_bytes),
        members_(cluster.members) {
    absl::c_sort(members_);
    program_.rows = space.rows;
    program_.cols = space.cols;
    program_.input_count = static_cast<int>(cluster.inputs.size());
    program_.output_count = static_cast<int>(cluster.outputs.size());
    program_.instructions.reserve(3 * members_.size());
  }

  Lowered Run() && {
    Lowered lowered;
    for (int member : members_) {
      if (!IsOnlyReduced(member)) values_[member] = Compute(graph_.vertices[member]);
    }
    for (int output = 0; output < program_.output_count; ++output) {
      lowered.reads.push_back(Emit(output));
    }
    program_.name = Name();
    lowered.program = std::move(program_);
    lowered.literals = std::move(literals_);
    return lowered;
  }

 private:
  // A vertex's value: one instruction, or one for each column if it is narrow.
  struct Value {
    Operands vectors;
    uint64_t reads = 0;

    int at(int vector) const { return vectors[vectors.size() == 1 ? 0 : vector]; }
  };

  const Shape& ShapeOf(int v) const { return graph_.vertices[v].shape(); }
  int IndexOf(const Vertex& vertex) const {
    return static_cast<int>(&vertex - graph_.vertices.data());
  }
  bool IsMain(const Shape& shape) const { return shape.cols == space_.cols; }
  int VectorCount(const Shape& shape) const {
    return IsMain(shape) ? 1 : static_cast<int>(shape.cols);
  }

  // A reduction that no member uses goes straight to its output, and so needs no whole rows.
  bool IsOnlyReduced(int v) const {
    const Vertex& vertex = graph_.vertices[v];
    const Role role = RoleOf(vertex);
    if (role == Role::kCell) return false;
    if (role == Role::kRowReduction && !IsMain(ShapeOf(vertex.inputs[0]))) return false;
    return absl::c_none_of(members_, [&](int member) {
      return absl::c_linear_search(graph_.vertices[member].inputs, v);
    });
  }

  int Add(Instruction instruction) {
    if (instruction.code != Code::kReduceRow) {
      for (int operand : instruction.operands) {
        instruction.extent = instruction.extent | program_.instructions[operand].extent;
      }
    }
    program_.instructions.push_back(std::move(instruction));
    return static_cast<int>(program_.instructions.size()) - 1;
  }

  int SlotOf(int v) const {
    return static_cast<int>(absl::c_find(cluster_.inputs, v) - cluster_.inputs.begin());
  }

  // A source is made anew for each use, so that a program does not change when two scalars are
  // equal.
  Value Get(int v) {
    const Vertex& vertex = graph_.vertices[v];
    if (!vertex.claim && IsSource(*vertex.node)) return Compute(vertex);
    const auto [found, is_new] = values_.try_emplace(v);
    if (!is_new) return found->second;
    const Shape& shape = vertex.shape();
    const bool by_row = shape.rows == space_.rows && (shape.rows > 1 || IsMain(shape));
    const bool by_col = IsMain(shape) && (shape.cols > 1 || by_row);
    const Extent extent =
        (by_row ? Extent::kRow : Extent::kScalar) | (by_col ? Extent::kCol : Extent::kScalar);
    Value& value = found->second;
    value.reads = uint64_t{1} << SlotOf(v);
    for (int vector = 0; vector < VectorCount(shape); ++vector) {
      value.vectors.push_back(Add({.dtype = shape.dtype,
                                   .extent = extent,
                                   .vector = {SlotOf(v), vector, VectorCount(shape)}}));
    }
    return value;
  }

  // The columns of W in X W, each as a vector along X's rows.
  Value SideOf(const Vertex& product) {
    const int slot = SlotOf(product.inputs[1]);
    const int count = static_cast<int>(product.shape().cols);
    Value side = {.reads = uint64_t{1} << slot};
    for (int vector = 0; vector < count; ++vector) {
      side.vectors.push_back(
          Add({.dtype = product.shape().dtype,
               .extent = Extent::kCol,
               .vector = {slot, vector, count, ProductNode(*product.node).is_flipped(1)}}));
    }
    return side;
  }

  Value Source(const Vertex& vertex) {
    const Operator& op = vertex.node->op();
    const Shape& shape = vertex.shape();
    Instruction instruction = {
        .code = Code::kConstant, .dtype = shape.dtype, .constant = program_.scalar_count};
    literals_.push_back(IndexOf(vertex));
    program_.scalar_count += op.op == Op::kFill ? 1 : 2;
    if (op.op == Op::kFill) return {{Add(std::move(instruction))}};

    instruction.code = Code::kIndex;
    if (shape.rows > 1) instruction.extent = Extent::kRow;
    if (shape.cols > 1 && IsMain(shape)) instruction.extent = Extent::kCol;
    Value value;
    for (; instruction.vector.index < VectorCount(shape); ++instruction.vector.index) {
      value.vectors.push_back(Add(instruction));
    }
    return value;
  }

  Value Compute(const Vertex& vertex) {
    if (IsSource(*vertex.node)) return Source(vertex);
    const Operator& op = vertex.node->op();
    if (op.op == Op::kToDense) {
      const int slot = SlotOf(vertex.inputs[0]);
      return {{Add({.code = Code::kLookUp,
                    .dtype = vertex.shape().dtype,
                    .extent = Extent::kFull,
                    .vector = {slot}})},
              uint64_t{1} << slot};
    }
    absl::InlinedVector<Value, 3> inputs;
    Value value;
    for (int input : vertex.inputs) {
      inputs.push_back(op.op == Op::kMatMul && inputs.size() == 1 ? SideOf(vertex) : Get(input));
      value.reads |= inputs.back().reads;
    }
    Instruction instruction = {.code = Code::kCast, .dtype = vertex.shape().dtype};
    if (op.op == Op::kCell) {
      instruction.code = Code::kCell;
      instruction.cell_op = op.attrs<CellOp>();
    } else if (op.op == Op::kUserCell) {
      instruction.code = Code::kUser;
      instruction.constant = static_cast<int>(program_.bodies.size());
      program_.bodies.push_back(UserCodeOf(*vertex.node));
    } else if (op.op != Op::kCast) {
      instruction.reducer = op.op == Op::kMatMul ? Reducer::kDot : op.attrs<ReduceAttrs>().reducer;
      const Shape& x = ShapeOf(vertex.inputs[0]);
      if (!IsMain(x)) {
        instruction.code = Code::kFold;
        instruction.operands = AllVectors(inputs[0], x);
        value.vectors = {Add(std::move(instruction))};
        return value;
      }
      instruction.code = Code::kReduceRow;
      instruction.extent = Extent::kRow;
    }
    for (int vector = 0; vector < VectorCount(vertex.shape()); ++vector) {
      instruction.operands.clear();
      for (const Value& input : inputs) instruction.operands.push_back(input.at(vector));
      value.vectors.push_back(Add(instruction));
    }
    return value;
  }

  Operands AllVectors(const Value& value, const Shape& shape) const {
    Operands vectors;
    for (int vector = 0; vector < VectorCount(shape); ++vector) vectors.push_back(value.at(vector));
    return vectors;
  }

  // Adds the stores of an output, and returns the inputs that it uses.
  uint64_t Emit(int output) {
    const int v = cluster_.outputs[output];
    const Vertex& vertex = graph_.vertices[v];
    if (IsOnlyReduced(v)) {
      return vertex.op() == Op::kMatMul ? EmitProduct(output, vertex)
                                        : EmitReduction(output, vertex);
    }
    const Value& value = values_[v];
    const int vectors = VectorCount(vertex.shape());
    for (int vector = 0; vector < vectors; ++vector) {
      program_.stores.push_back({.vector = {output, vector, vectors},
                                 .domain = IsMain(vertex.shape()) ? Extent::kFull : Extent::kRow,
                                 .operands = {value.at(vector)}});
    }
    return value.reads;
  }

  // Reducing the only column is reducing everything. The same is not done for the only row, whose
  // order must be that of any other.
  Axis Simplified(Axis axis) const {
    return axis == Axis::kEachCol && space_.cols == 1 ? Axis::kAll : axis;
  }

  void NoteOrder(const Operator& op, const Store& store) {
    if (store.is_ordered() && store.axis != Axis::kEachRow)
      program_.order = RowOrder::Of(op.method, {space_.rows, space_.cols}, slab_bytes_);
  }

  uint64_t EmitReduction(int output, const Vertex& vertex) {
    const Operator& op = vertex.node->op();
    const auto attrs = op.attrs<ReduceAttrs>();
    const Shape& shape = ShapeOf(vertex.inputs[0]);
    const Value x = Get(vertex.inputs[0]);
    Store store = {.vector = {output},
                   .reducer = attrs.reducer,
                   .gives_states = attrs.gives_states,
                   .operands = AllVectors(x, shape)};
    if (IsMain(shape)) {
      store.axis = Simplified(attrs.axis);
    } else {
      store.domain = Extent::kRow;
      if (attrs.axis == Axis::kEachCol) store.vector.count = VectorCount(shape);
    }
    NoteOrder(op, store);
    for (; store.vector.index < store.vector.count; ++store.vector.index) {
      if (store.vector.count > 1) store.operands = {x.at(store.vector.index)};
      program_.stores.push_back(store);
    }
    return x.reads;
  }

  uint64_t EmitProduct(int output, const Vertex& vertex) {
    const bool is_cross = RoleOf(vertex) == Role::kCrossProduct;
    const bool wide_is_second = is_cross && vertex.shape().cols > vertex.shape().rows;
    const Value a = Get(vertex.inputs[0]);
    const Value b = is_cross ? Get(vertex.inputs[1]) : SideOf(vertex);
    const int vectors =
        static_cast<int>(wide_is_second ? vertex.shape().rows : vertex.shape().cols);
    Store store = {.vector = {output, 0, vectors, wide_is_second}, .reducer = Reducer::kDot};
    store.axis = Simplified(is_cross ? Axis::kEachCol : Axis::kEachRow);
    NoteOrder(vertex.node->op(), store);
    for (; store.vector.index < vectors; ++store.vector.index) {
      store.operands = {a.at(store.vector.index), b.at(store.vector.index)};
      program_.stores.push_back(store);
    }
    return a.reads | b.reads;
  }

  // The last few operators, in order.
  std::string Name() const {
    constexpr size_t kMostNamed = 6;
    const size_t first = members_.size() - std::min(members_.size(), kMostNamed);
    std::string name = first > 0 ? "...+" : "";
    for (size_t i = first; i < members_.size(); ++i) {
      absl::StrAppend(&name, i > first ? "+" : "", graph_.vertices[members_[i]].node->name());
    }
    return name;
  }

  const Graph& graph_;
  const Cluster& cluster_;
  const Space& space_;
  const size_t slab_bytes_;
  Cluster::Indices members_;  // Each after its inputs.
  Program program_;
  std::vector<int> literals_;
  absl::flat_hash_map<int, Value> values_;
};

}  // namespace

Lowered Lower(const Graph& graph, const Cluster& cluster, const Space& space, size_t slab_bytes) {
  return Lowering(graph, cluster, space, slab_bytes).Run();
}

}  // namespace weir
