#include "weir/user_ops.h"

#include <bit>
#include <utility>

#include "base/shape.h"
#include "lineage/build.h"
#include "lineage/constants.h"
#include "lineage/user_call.h"
#include "weir/reductions.h"

namespace weir {

template <typename Body>
struct UserDefinition {
  Body body;
  Key identity = Key::Unique();
};

namespace {

Nodes MatrixInputs(const Matrix& x, const UserArguments& arguments) {
  Nodes inputs = NodesOf(arguments.sides);
  inputs.insert(inputs.begin(), NodeOf(x));
  return inputs;
}

Application Checked(Op op, const Matrix& x, const UserArguments& arguments, bool is_defined) {
  Application application(Name(op), MatrixInputs(x, arguments));
  application.RequireFloating()
      .Require(is_defined, "the operator was moved from")
      .Require(arguments.sides.size() <= 16, "there are more than 16 side inputs")
      .Require(arguments.scalars.size() <= 32, "there are more than 32 scalars")
      .Require(arguments.row_offset >= 0 && arguments.row_offset <= kMaxCells,
               "the row offset must be from 0 to 2^48");
  return application;
}

}  // namespace

CellOperator::CellOperator(CellBody body)
    : definition_(std::make_shared<const UserDefinition<CellBody>>(std::move(body))) {}

Matrix CellOperator::Apply(const Matrix& x, const UserArguments& arguments) const {
  constexpr Op kOp = Op::kUserCell;
  Application checks = Checked(kOp, x, arguments, definition_ != nullptr);
  for (const Matrix& side : arguments.sides) {
    checks.Require((side.rows() == x.rows() || side.rows() == 1) &&
                       (side.cols() == x.cols() || side.cols() == 1),
                   "each side of a side input must be the main input's, or 1");
  }
  if (!checks.ok()) return ErrorMatrix(checks.status());
  Nodes inputs = MatrixInputs(x, arguments);
  for (double scalar : arguments.scalars) {
    inputs.push_back(NodeOf(Constant(Name(kOp), {1, 1, x.dtype()}, scalar)));
  }
  inputs.push_back(NodeOf(Indices(Name(kOp), x.rows(), 1, arguments.row_offset)));
  inputs.push_back(NodeOf(Indices(Name(kOp), 1, x.cols())));
  const Matrix cells = Application(Name(kOp), std::move(inputs))
                           .With({definition_, &definition_->body}, definition_->identity)
                           .Build({kOp, {std::ssize(arguments.sides)}}, x.shape());
  return arguments.sum.has_value() ? Sum(cells, *arguments.sum) : cells;
}

RowOperator::RowOperator(RowBody body)
    : definition_(std::make_shared<const UserDefinition<RowBody>>(std::move(body))) {}

Matrix RowOperator::Apply(const Matrix& x, int64_t result_cols,
                          const UserArguments& arguments) const {
  Application application = Checked(Op::kUserRow, x, arguments, definition_ != nullptr);
  if (!application.ok()) return ErrorMatrix(application.status());
  std::vector<uint64_t> words = {definition_->identity.words[0]};
  for (double scalar : arguments.scalars) words.push_back(std::bit_cast<uint64_t>(scalar));
  auto call = std::make_shared<const UserRowCall>(
      std::shared_ptr<const RowBody>(definition_, &definition_->body), arguments.scalars);
  // The kernel can sum along either side. Summing everything starts with the columns.
  const Axis axis = arguments.sum == Axis::kEachRow ? Axis::kEachRow : Axis::kEachCol;
  const bool sums = arguments.sum.has_value();
  const Matrix result =
      application.Require(result_cols >= 0, "the result's width is negative")
          .With(std::move(call), Key::Digest(words))
          .Build({Op::kUserRow,
                  {sums ? result_cols : -1, static_cast<int64_t>(axis), arguments.row_offset}},
                 {sums && axis == Axis::kEachCol ? 1 : x.rows(),
                  sums && axis == Axis::kEachRow ? 1 : result_cols, x.dtype()});
  return arguments.sum == Axis::kAll ? Sum(result) : result;
}

}  // namespace weir
