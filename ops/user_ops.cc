#include "ops/user_ops.h"

#include <bit>
#include <utility>
#include "base/shape.h"
#include "kernels/fused/user_row.h"
#include "ops/application.h"
#include "ops/cellwise.h"
#include "ops/constants.h"
#include "weir/cellwise.h"
#include "weir/reductions.h"
#include "weir/user_ops.h"

namespace weir {

template <typename Body>
struct UserDefinition {
  Body body;
  std::string name;
  bool is_sparse_safe = false;
  Key identity = Key::Unique();
};

namespace {

struct UserRowCall {
  std::shared_ptr<const UserDefinition<RowBody>> definition;
  std::vector<double> scalars;
};

struct [[gnu::packed]] UserRowAttrs {
  int64_t width;  // Of the rows that the body gives.
  int64_t row_offset;
  bool sums;
  Axis axis;
};

// By its code, so that an operator object which is made anew for each request is planned only once.
void SignBody(const auto& definition, AddWords add) {
  const auto [for_float, for_double] = definition.body.on_cpu;
  add(Key::Digest(definition.body.source).words);
  add(Key::Digest(definition.name).words);
  add({reinterpret_cast<uintptr_t>(for_float), reinterpret_cast<uintptr_t>(for_double)});
}

const UserDefinition<CellBody>& CellDefinitionOf(const Node& node) {
  return *static_cast<const UserDefinition<CellBody>*>(node.payload().get());
}

// Of (x, sides).
class UserRowOp final : public OpDef {
 public:
  constexpr UserRowOp()
      : OpDef({.name = "UserRow", .takes = kAllFloatingTypes, .runs_user_code = true}) {}

  std::string Title(const Node& node) const override { return CallOf(node).definition->name; }

  RowRule Rows(const Node& node, Side side) const override {
    if (side == Side::kCols) return {};
    const auto attrs = node.attrs<UserRowAttrs>();
    const bool is_summed = attrs.sums && attrs.axis == Axis::kEachCol;
    return {.form = is_summed ? Form::kSummed : Form::kByRows,
            .cut = RowRule::First(1),
            .needs_slabs = is_summed};
  }
  Attributes Shifted(const Node& node, int64_t skipped) const override {
    auto attrs = node.attrs<UserRowAttrs>();
    attrs.row_offset += skipped;
    return Attributes(attrs);
  }

  void AppendScalars(const Node& node, ScalarWords& words) const override {
    for (double scalar : CallOf(node).scalars) words.push_back(std::bit_cast<int64_t>(scalar));
  }
  void Sign(const Node& node, AddWords add) const override {
    add(node.op().attributes.words());
    add({CallOf(node).scalars.size()});
    SignBody(*CallOf(node).definition, add);
  }
  std::unique_ptr<Kernel> MakeKernel(const Node& node, const KernelSpec& spec,
                                     const Backend& backend) const override {
    return MakeUserRow(RowSpecOf(node, spec), backend.modules);
  }
  std::string Source(const Node& node, const KernelSpec& spec) const override {
    const std::string source = UserRowSource(RowSpecOf(node, spec));
    return source.substr(source.find("extern \"C\" __global__ void __launch_bounds__"));
  }

 private:
  static const UserRowCall& CallOf(const Node& node) {
    return *static_cast<const UserRowCall*>(node.payload().get());
  }
  static UserRowSpec RowSpecOf(const Node& node, const KernelSpec& spec) {
    const UserRowCall& call = CallOf(node);
    const auto attrs = spec.attrs<UserRowAttrs>();
    return {.name = call.definition->name,
            .body = {call.definition, &call.definition->body},
            .scalars = static_cast<int>(call.scalars.size()),
            .x = spec.inputs[0],
            .sides = static_cast<int>(spec.inputs.size()) - 1,
            .width = attrs.width,
            .sum = attrs.sums ? std::optional(attrs.axis) : std::nullopt,
            .row_offset = attrs.row_offset};
  }
};

class UserCellOp final : public CellwiseOp {
 public:
  using CellwiseOp::CellwiseOp;

  std::string Title(const Node& node) const override { return CellDefinitionOf(node).name; }
  void Sign(const Node& node, AddWords add) const override {
    add(node.op().attributes.words());
    SignBody(CellDefinitionOf(node), add);
  }
};

// Its types are checked before its indices are added.
constexpr UserCellOp kUserCell({.name = "UserCell",
                                .kind = Op::kUserCell,
                                .takes = kAllFloatingTypes,
                                .untyped_inputs = ~uint64_t{1},
                                .runs_user_code = true});
constexpr UserRowOp kUserRow;

Nodes MatrixInputs(const Matrix& x, const UserArguments& arguments) {
  Nodes inputs = NodesOf(arguments.sides);
  inputs.insert(inputs.begin(), NodeOf(x));
  return inputs;
}

Application Checked(const Operator& op, const Matrix& x, const UserArguments& arguments,
                    bool is_defined) {
  Application application(op, MatrixInputs(x, arguments));
  application.RequireType(op.def->traits().takes)
      .Require(is_defined, "the operator was moved from")
      .Require(arguments.sides.size() <= 16, "there are more than 16 side inputs")
      .Require(arguments.scalars.size() <= 32, "there are more than 32 scalars")
      .Require(arguments.row_offset >= 0 && arguments.row_offset <= kMaxCells,
               "the row offset must be from 0 to 2^48");
  return application;
}

// The arguments with floats for sides, if they and x are all of one 16-bit type.
std::optional<UserArguments> AsFloats(const Matrix& x, const UserArguments& arguments) {
  if (!kSixteenBitTypes.Has(x.dtype())) return std::nullopt;
  UserArguments wide = arguments;
  for (Matrix& side : wide.sides) {
    if (side.dtype() != x.dtype()) return std::nullopt;
    side = Widened(side);
  }
  return wide;
}

}  // namespace

UserCode UserCodeOf(const Node& node) {
  return {{node.payload(), &CellDefinitionOf(node).body}, node.attrs<UserCellAttrs>().sides};
}

CellOperator::CellOperator(CellBody body, CellOperatorOptions options)
    : definition_(std::make_shared<const UserDefinition<CellBody>>(
          std::move(body), std::move(options.name), options.sparse_safe)) {}

Matrix CellOperator::Apply(const Matrix& x, const UserArguments& arguments) const {
  if (const std::optional<UserArguments> wide = AsFloats(x, arguments))
    return Cast(Apply(Widened(x), *wide), x.dtype());
  const Operator op(kUserCell, UserCellAttrs{static_cast<int>(arguments.sides.size())});
  Application checks = Checked(op, x, arguments, definition_ != nullptr);
  for (const Matrix& side : arguments.sides) {
    checks.Require((side.rows() == x.rows() || side.rows() == 1) &&
                       (side.cols() == x.cols() || side.cols() == 1),
                   "each side of a side input must be the main input's, or 1");
  }
  if (!checks.ok()) return ErrorMatrix(checks.status());
  Nodes inputs = MatrixInputs(x, arguments);
  for (double scalar : arguments.scalars) {
    inputs.push_back(NodeOf(Constant(Name(op), {1, 1, x.dtype()}, scalar)));
  }
  inputs.push_back(NodeOf(Indices(Name(op), x.rows(), 1, {arguments.row_offset})));
  inputs.push_back(NodeOf(Indices(Name(op), 1, x.cols())));
  Matrix cells = Application(op, std::move(inputs))
                     .With(definition_, definition_->identity)
                     .Build(AsDense(x.shape()));
  if (definition_->is_sparse_safe) cells = Where(x, cells, 0);
  return arguments.sum.has_value() ? Sum(cells, *arguments.sum) : cells;
}

RowOperator::RowOperator(RowBody body, RowOperatorOptions options)
    : definition_(std::make_shared<const UserDefinition<RowBody>>(std::move(body),
                                                                  std::move(options.name))) {}

Matrix RowOperator::Apply(const Matrix& x, int64_t result_cols,
                          const UserArguments& arguments) const {
  if (const std::optional<UserArguments> wide = AsFloats(x, arguments))
    return Cast(Apply(Widened(x), result_cols, *wide), x.dtype());
  // The kernel can sum along either side. Summing everything starts with the columns.
  const Axis axis = arguments.sum == Axis::kEachRow ? Axis::kEachRow : Axis::kEachCol;
  const bool sums = arguments.sum.has_value();
  Application application =
      Checked({kUserRow, UserRowAttrs{result_cols, arguments.row_offset, sums, axis}}, x, arguments,
              definition_ != nullptr);
  if (!application.ok()) return ErrorMatrix(application.status());
  std::vector<uint64_t> words = {definition_->identity.words[0]};
  for (double scalar : arguments.scalars) words.push_back(std::bit_cast<uint64_t>(scalar));
  auto call = std::make_shared<const UserRowCall>(definition_, arguments.scalars);
  const Matrix result = application.Require(result_cols >= 0, "the result's width is negative")
                            .With(std::move(call), Key::Digest(words))
                            .Build({sums && axis == Axis::kEachCol ? 1 : x.rows(),
                                    sums && axis == Axis::kEachRow ? 1 : result_cols, x.dtype()});
  return arguments.sum == Axis::kAll ? Sum(result) : result;
}

}  // namespace weir
