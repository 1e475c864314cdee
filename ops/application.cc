#include "ops/application.h"

#include <algorithm>
#include <utility>
#include "absl/strings/str_cat.h"
#include "base/shape.h"
#include "weir/sparse.h"

namespace weir {

Application::Application(std::string_view name, Nodes inputs)
    : name_(name), inputs_(std::move(inputs)) {
  CheckInputs();
}

Application::Application(const Operator& op, Nodes&& inputs, std::string_view name)
    : op_(op), name_(name), inputs_(std::move(inputs)) {
  CheckInputs();
  CheckTypes();
}

void Application::CheckTypes() {
  const OpTraits& traits = op_.def->traits();
  takes_sparse_ = traits.takes_sparse;
  RequireType(traits.takes, traits.untyped_inputs);
}

void Application::CheckInputs() {
  for (NodePtr& input : inputs_) {
    if (!input->status().ok()) status_.Update(input->status());
    if (NodePtr stand_in = input->stand_in()) input = std::move(stand_in);
  }
}

void Application::Fail(std::string_view problem) {
  if (!ok()) return;
  const std::string call = DescribeCall(name_.empty() ? Name(op_) : name_, inputs_);
  status_ = absl::InvalidArgumentError(absl::StrCat(call, ": ", problem));
}

Application& Application::RequireType(DTypeSet types, uint64_t untyped) {
  std::optional<DType> first;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if ((untyped >> std::min<size_t>(i, 63) & 1) != 0) continue;
    const DType own = inputs_[i]->shape().dtype;
    Require(own == first.value_or(own), "the cell types differ; use Cast");
    first = own;
  }
  if (first.has_value()) RequireOneOf(types, *first);
  return *this;
}

void Application::RefuseType(DTypeSet types, DType dtype) {
  Fail(absl::StrCat(Name(dtype), " is not taken; use Cast to get ", ToString(types)));
}

Application& Application::With(std::shared_ptr<const void> payload, const Key& payload_key) {
  payload_ = std::move(payload);
  payload_key_ = payload_key;
  return *this;
}

Node::Description Application::Describe(const Shape& shape) {
  return {.op = op_,
          .shape = shape,
          .inputs = std::move(inputs_),
          .payload = std::move(payload_),
          .is_unique = is_unique_,
          .payload_key = payload_key_};
}

bool Application::has_sparse() const {
  return std::ranges::any_of(inputs_,
                             [](const NodePtr& input) { return input->shape().is_sparse(); });
}

void Application::Complete(absl::Span<Shape> results) {
  for (Shape& shape : results) {
    if (!takes_sparse_) shape = AsDense(shape);
    if (const absl::Status fits = CheckShape(shape); !fits.ok()) Require(false, fits.message());
    if (inputs_.empty()) RequireOneOf(op_.def->traits().takes, shape.dtype);
  }
  for (NodePtr& input : inputs_) {
    if (takes_sparse_ || !ok() || !input->shape().is_sparse()) continue;
    const Matrix& dense = copies_.emplace_back(ToDense(MatrixOf(input)));
    if (Require(dense.status().ok(), dense.status().message()).ok()) input = NodeOf(dense);
  }
}

Matrix Application::Build(Shape shape) {
  Complete({&shape, 1});
  if (!ok()) return ErrorMatrix(status_);
  return MatrixOf(Describe(shape));
}

std::vector<Matrix> Application::BuildMany(std::vector<Shape> results) {
  Complete(absl::MakeSpan(results));
  std::vector<Matrix> outputs(results.size(), ErrorMatrix(status_));
  if (!ok()) return outputs;
  Node::Description description = Describe({});
  description.results = std::move(results);
  const auto step = std::make_shared<Node>(std::move(description));
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = OutputOf(step, i);
  return outputs;
}

}  // namespace weir
