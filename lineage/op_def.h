// What an operator is. Each has one OpDef, in ops/, and nothing else lists them: the planner and
// the runtime ask it. docs/architecture.md says how to add one.

#ifndef WEIR_LINEAGE_OP_DEF_H_
#define WEIR_LINEAGE_OP_DEF_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "base/attributes.h"
#include "base/dtype.h"
#include "base/op.h"
#include "lineage/linearity.h"
#include "weir/device_info.h"
#include "weir/matrix.h"
#include "weir/structure.h"

namespace weir {

class Kernel;
class OpDef;
struct Backend;
struct BatchSpec;
struct KernelSpec;

// The operators that the planner or the runtime has a rule of its own for. A new one is kOther.
enum class Op : uint8_t {
  kOther,
  kInput,    // Host cells.
  kHeld,     // A materialised value.
  kStandIn,  // A loop's state, in place of the graph that made it.
  kOutput,   // One result of an operator that has several.
  kCall,     // One result of a Function.
  kTask,
  kFill,
  kIndex,
  kCell,
  kCast,
  kUserCell,
  kReduce,
  kMatMul,
  kTopK,
  kSlice,
  kTranspose,
  kRBind,
  kCBind,
  kGatherRows,
  kToDense,
  kSparseCell,
  kSparseCast,
  kSparseReduce,
  kSparseMatMul,
};

extern const OpDef& kInputOp;
extern const OpDef& kHeldOp;
extern const OpDef& kStandInOp;
extern const OpDef& kOutputOp;

struct OutputAttrs {
  size_t index = 0;
};

// An operator with its attributes. With the shape and the inputs, it decides a value.
struct Operator {
  Operator(const OpDef& def = kInputOp);  // NOLINT(google-explicit-constructor)
  template <typename Attrs>
  Operator(const OpDef& def, const Attrs& attrs, const Method& method = {}) : Operator(def) {
    attributes = Attributes(attrs);
    this->method = method;
  }

  template <typename Attrs>
  Attrs attrs() const {
    return attributes.as<Attrs>();
  }

  const OpDef* def;
  Op op;
  Attributes attributes;
  Method method;
};

enum class Side : uint8_t { kRows, kCols };

inline Side Other(Side side) { return side == Side::kRows ? Side::kCols : Side::kRows; }
inline int64_t Length(Range range) { return range.end - range.begin; }
inline int64_t Length(const Shape& shape, Side side) {
  return side == Side::kRows ? shape.rows : shape.cols;
}
inline Shape WithLength(Shape shape, Side side, int64_t length) {
  (side == Side::kRows ? shape.rows : shape.cols) = length;
  return shape;
}

// How the rows of an operator's inputs bear on its result.
enum class Form : uint8_t {
  kWhole,   // It needs all of them at once.
  kByRows,  // Some rows of the result need only some rows of the inputs.
  kSummed,  // Each run of rows gives a part of all of the result.
};

// The one rule by which an operator is applied to some of the rows, for panels and for the parts of
// a bind. Along Side::kCols, read "columns" for "rows".
struct RowRule {
  // For the first `count` inputs.
  static constexpr uint64_t First(size_t count) { return (uint64_t{1} << count) - 1; }
  // Whether only some rows of this input are needed. Any past the 64th is like the 64th.
  bool Cuts(size_t input) const { return (cut >> std::min<size_t>(input, 63) & 1) != 0; }

  Form form = Form::kWhole;
  uint64_t cut = ~uint64_t{0};
  // Row i of the result comes from row i of those inputs. If not, the operator has its own Piece().
  bool is_aligned = true;
  // Its bits depend on where the rows are cut, so it always runs on slabs. See planner/rows.h.
  bool needs_slabs = false;
};

// How one step can take the rows of many requests, one below another, and give each the bits that
// it would get alone.
struct StackRule {
  RowRule rows;  // Its `cut` has the inputs whose rows are stacked. The requests share the others.
  std::optional<size_t> offsets;  // The input that cuts those rows into segments.
  bool gives_segments = false;    // The result has a row for each segment, and not for each row.
  int64_t most_rows = std::numeric_limits<int64_t>::max();  // With more, the bits would change.
  bool takes_any_rewrite = false;  // They are the same however the planner turns it or splits it.
};

// Some rows of a node that are wanted, and where the rows of its inputs come from.
struct Cut {
  Side side;
  Range range;
  Method method;
  absl::FunctionRef<Matrix(const std::shared_ptr<Node>& input, Range range)> rows_of;
};

// Whether a matrix can be seen as parts: it is a bind, or comes line by line from one. That depends
// on the graph alone, and is part of its consumers' keys. See ops/binds.h.
struct Parts {
  explicit operator bool() const { return depth > 0; }

  uint8_t depth = 0;  // The operators down to the parts. 0 if it is taken whole.
  Side side = Side::kRows;
  int count = 1;  // At most, if nested binds are taken apart.
};

// The part that an operator can play in a generated kernel.
enum class Role : uint8_t {
  kNone,
  kCell,
  kRowReduction,
  kRowProduct,   // X W, where W is narrow. W is read from memory, never computed in the kernel.
  kAggregate,    // Over all cells or each column. Known only when the kernel ends.
  kCrossProduct  // X'P or P'X, where P is narrow. Likewise.
};

// Steps of one request that agree in `make_kernel`, `traits` and their cell type can run as one.
struct Likeness {
  using MakeKernel = std::unique_ptr<Kernel> (*)(const BatchSpec&, DeviceKind);

  MakeKernel make_kernel;
  std::array<int64_t, 3> traits = {};
  bool copies_inputs = true;           // To its workspace. The shared one is never copied.
  std::optional<size_t> shared_input;  // All members must have the same cells here.
  Range place;                         // Which no two members may share.
};

struct OpTraits {
  std::string_view name;
  Op kind = Op::kOther;
  // Its inputs have one of these types, all the same. Without inputs, its result has.
  DTypeSet takes = kFloatTypes;
  uint64_t untyped_inputs = 0;  // A bit for each input that this does not go for, such as indices.
  bool takes_sparse = false;    // If not, it is given a dense copy of each sparse input.
  bool runs_user_code = false;
  bool reads_only_its_result = false;  // Of its inputs' cells, however many there are.
  Algebra algebra = Algebra::kNone;
};

// See Scalars, in kernels/kernel.h.
using ScalarWords = absl::InlinedVector<int64_t, 4>;
using AddWords = absl::FunctionRef<void(absl::Span<const uint64_t>)>;

// Constant, and stateless. The defaults suit an operator that moves cells and needs all its rows.
class OpDef {
 public:
  constexpr explicit OpDef(const OpTraits& traits) : traits_(traits) {}

  const OpTraits& traits() const { return traits_; }

  // As users know it: "Add" and "Sum" rather than "Cell" and "Reduce".
  virtual std::string_view Name(const Operator& /*op*/) const { return traits_.name; }
  // The same, unless the node has a name of its own, as a task does.
  virtual std::string Title(const Node& node) const;
  // For Lineage(): its attributes, with a space before them, and what follows an input's number.
  virtual std::string Describe(const Node& /*node*/) const { return ""; }
  virtual std::string_view InputSuffix(const Node& /*node*/, size_t /*input*/) const { return ""; }

  // Nothing if it only moves, maps or reduces cells. With any number, its result is worth caching.
  virtual std::optional<double> Flops(const Node& node) const;
  // An estimate. `slab_rows` is 0 unless it runs on slabs.
  virtual size_t WorkspaceBytes(const Node& /*node*/, int64_t /*slab_rows*/,
                                size_t /*slab_bytes*/) const {
    return 0;
  }
  // Whether its bits may depend on its operands' alignment and on its workspace.
  virtual bool UsesLibrary(const Node& /*node*/) const { return false; }

  virtual RowRule Rows(const Node& /*node*/, Side /*side*/) const { return {}; }
  // Unless it is kWhole: those rows of its result, or the part of its sum that they give. For an
  // operator with several results, all of them.
  virtual Matrix Piece(const Node& node, const Cut& cut) const;
  // Its attributes for a piece or a slab that starts after `skipped` rows.
  virtual Attributes Shifted(const Node& node, int64_t skipped) const;
  // On a card of this compute capability, or with 0 on the CPU. By default this follows from
  // Rows(). There is no rule if it runs on slabs, or if it is Shifted().
  virtual std::optional<StackRule> Stacking(const Node& node, int capability) const;
  // For a node that is being built.
  virtual Parts PartsOf(const Node& node) const;
  // Likewise.
  virtual Algebra AlgebraOf(const Node& /*node*/) const { return traits_.algebra; }

  // If its cells lie, in order, inside its input: after how many of that one's.
  virtual std::optional<int64_t> ViewOffset(const Node& /*node*/) const { return std::nullopt; }
  // Whether its kernel follows KernelSpec::StrideOf() for this input, so that some of a matrix's
  // columns need not be copied out for it.
  virtual bool ReadsColumnSlices(const Node& /*node*/, size_t /*input*/) const { return false; }
  virtual Role FusionRole(const Node& /*node*/) const { return Role::kNone; }
  virtual std::optional<Likeness> LikenessOf(const Node& /*node*/) const { return std::nullopt; }

  // The numbers, such as a seed, that its kernel takes with each run. Requests that differ only in
  // those share the kernel.
  virtual void AppendScalars(const Node& /*node*/, ScalarWords& /*words*/) const {}
  // Adds to a request's signature whatever else, besides shapes, its plan and kernel depend on. The
  // default is its attributes and its payload's key, so an operator with scalars has its own.
  virtual void Sign(const Node& node, AddWords add) const;

  // `spec` has the node's shapes, or those of a slab.
  virtual std::unique_ptr<Kernel> MakeKernel(const Node& node, const KernelSpec& spec,
                                             const Backend& backend) const = 0;
  // For Explain(): the CUDA that the kernel generates, less what all kernels share.
  virtual std::string Source(const Node& /*node*/, const KernelSpec& /*spec*/) const { return ""; }

 protected:
  ~OpDef() = default;

 private:
  OpTraits traits_;
};

// An operator that is never a step of its own: a leaf, or one that is always fused or rewritten.
class SteplessOp : public OpDef {
 public:
  using OpDef::OpDef;
  std::unique_ptr<Kernel> MakeKernel(const Node&, const KernelSpec&, const Backend&) const final;
};

inline Operator::Operator(const OpDef& def) : def(&def), op(def.traits().kind) {}

inline std::string_view Name(const Operator& op) { return op.def->Name(op); }

// The parts of an operator that follows those of its input.
Parts Above(Parts parts);

// For Describe().
std::string_view AxisText(Axis axis);

}  // namespace weir

#endif  // WEIR_LINEAGE_OP_DEF_H_
