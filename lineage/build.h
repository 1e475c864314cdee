// What every operator's public function does: check, key and make a node.

#ifndef WEIR_LINEAGE_BUILD_H_
#define WEIR_LINEAGE_BUILD_H_

#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "base/op.h"
#include "lineage/node.h"
#include "weir/matrix.h"

namespace weir {

// One application of an operator that is being built. Checks after the first failure do nothing, so
// an operator states them all and then calls Build().
class Application {
 public:
  // Starts out with the first error that an input carries.
  Application(std::string_view name, Nodes inputs);
  template <std::same_as<Matrix>... Inputs>
  explicit Application(std::string_view name, const Inputs&... inputs)
      : Application(name, Nodes{NodeOf(inputs)...}) {}

  // Unless `holds`, fails with the operator, the inputs' shapes and `problem`.
  Application& Require(bool holds, std::string_view problem);
  Application& RequireOneType();
  // One type, which is float or double.
  Application& RequireFloating();

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

  // Adds what else decides the value, for an operator whose attributes do not fit its ints.
  Application& With(std::shared_ptr<const void> payload, const Key& payload_key);

  // Otherwise Build() gives the operator a dense copy of each sparse input, and its results are
  // dense.
  Application& TakingSparse(bool takes = true) {
    takes_sparse_ = takes;
    return *this;
  }
  bool has_sparse() const;
  const Nodes& inputs() const { return inputs_; }

  // With `is_unique`, the key has something in it that will never be drawn again.
  Application& Unique(bool is_unique) {
    is_unique_ = is_unique;
    return *this;
  }

  // The node, or a Matrix that carries the error. Call one of these once.
  Matrix Build(const Operator& op, Shape shape);
  std::vector<Matrix> BuildMany(const Operator& op, std::vector<Shape> results);

 private:
  void Complete(absl::Span<Shape> results);
  Node::Description Describe(const Operator& op);

  std::string_view name_;
  Nodes inputs_;
  absl::Status status_;
  std::shared_ptr<const void> payload_;
  std::optional<Key> payload_key_;
  bool is_unique_ = false;
  bool takes_sparse_ = false;
  std::vector<Matrix>
      copies_;  // A node that loses its last handle before it has a consumer is not needed.
};

Matrix ErrorMatrix(absl::Status status);
Nodes NodesOf(absl::Span<const Matrix> matrices);

// `node`'s operator, with other attributes, on other inputs.
Matrix Reapply(const Node& node, const Operator& op, Nodes inputs, const Shape& shape);

}  // namespace weir

#endif  // WEIR_LINEAGE_BUILD_H_
