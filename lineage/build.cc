#include "lineage/build.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/shape.h"
#include "lineage/binds.h"
#include "weir/sparse.h"

namespace weir {
namespace {

std::string DescribeCall(std::string_view name, const Nodes& inputs) {
  constexpr size_t kMostShown = 8;
  std::string text = absl::StrCat(name, "(");
  for (size_t i = 0; i < std::min(inputs.size(), kMostShown); ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : "", ToString(inputs[i]->shape()));
  }
  return absl::StrCat(text, inputs.size() > kMostShown ? ", ...)" : ")");
}

}  // namespace

Application::Application(std::string_view name, Nodes inputs)
    : name_(name), inputs_(std::move(inputs)) {
  for (NodePtr& input : inputs_) {
    status_.Update(input->status());
    if (NodePtr stand_in = input->stand_in()) input = std::move(stand_in);
  }
}

Application& Application::Require(bool holds, std::string_view problem) {
  if (ok() && !holds) {
    status_ = absl::InvalidArgumentError(absl::StrCat(DescribeCall(name_, inputs_), ": ", problem));
  }
  return *this;
}

Application& Application::RequireOneType() {
  const auto matches = [&](const NodePtr& x) {
    return x->shape().dtype == inputs_[0]->shape().dtype;
  };
  return Require(std::ranges::all_of(inputs_, matches), "the cell types differ; use Cast");
}

Application& Application::RequireFloating() {
  return RequireOneType().Require(inputs_[0]->shape().dtype != DType::kInt64,
                                  "int64 is only for indices; use Cast");
}

Application& Application::With(std::shared_ptr<const void> payload, const Key& payload_key) {
  payload_ = std::move(payload);
  payload_key_ = payload_key;
  return *this;
}

Node::Description Application::Describe(const Operator& op) {
  return {.op = op,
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
  }
  for (NodePtr& input : inputs_) {
    if (takes_sparse_ || !ok() || !input->shape().is_sparse()) continue;
    const Matrix& dense = copies_.emplace_back(ToDense(MatrixOf(input)));
    if (Require(dense.status().ok(), dense.status().message()).ok()) input = NodeOf(dense);
  }
}

Matrix Application::Build(const Operator& op, Shape shape) {
  Complete({&shape, 1});
  if (!ok()) return ErrorMatrix(status_);
  Node::Description description = Describe(op);
  description.shape = shape;
  description.parts = PartsOf(op, shape, description.inputs);
  description.DeriveKey();
  return MatrixOf(std::make_shared<Node>(std::move(description)));
}

std::vector<Matrix> Application::BuildMany(const Operator& op, std::vector<Shape> results) {
  Complete(absl::MakeSpan(results));
  std::vector<Matrix> outputs(results.size(), ErrorMatrix(status_));
  if (!ok()) return outputs;
  Node::Description description = Describe(op);
  description.results = std::move(results);
  description.DeriveKey();
  const auto node = std::make_shared<Node>(std::move(description));
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = MatrixOf(
        std::make_shared<Node>(Node::Description{.op = {Op::kOutput, {static_cast<int64_t>(i)}},
                                                 .shape = node->results()[i],
                                                 .inputs = {node},
                                                 .key = OutputKey(node->key(), i)}));
  }
  return outputs;
}

Matrix ErrorMatrix(absl::Status status) {
  return MatrixOf(std::make_shared<Node>(Node::Description{.status = std::move(status)}));
}

Nodes NodesOf(absl::Span<const Matrix> matrices) {
  Nodes nodes;
  nodes.reserve(matrices.size());
  for (const Matrix& matrix : matrices) nodes.push_back(NodeOf(matrix));
  return nodes;
}

Matrix Reapply(const Node& node, const Operator& op, Nodes inputs, const Shape& shape) {
  Application application(Name(op), std::move(inputs));
  if (node.payload() != nullptr) application.With(node.payload(), node.key());
  return application.Build(op, shape);
}

std::string Matrix::ToString() const {
  const Node* node = NodeOf(*this).get();
  if (!node->status().ok()) return node->status().ToString();
  if (node->op().op == Op::kOutput) node = node->inputs()[0].get();
  return absl::StrCat(DescribeCall(node->name(), node->inputs()), " -> ", weir::ToString(shape()));
}

}  // namespace weir
