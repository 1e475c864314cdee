// What every operator's public function does: check, key and make a node.

#ifndef WEIR_OPS_APPLICATION_H_
#define WEIR_OPS_APPLICATION_H_

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "lineage/node.h"
#include "weir/matrix.h"

namespace weir {

// One application of an operator that is being built. Checks after the first failure do nothing, so
// an operator states them all and then calls Build().
class Application {
 public:
  // Starts out with the first error that an input carries, or with inputs of types that the
  // operator does not take. `name` is the one to blame, if not the operator's.
  Application(const Operator& op, Nodes&& inputs, std::string_view name = {});
  Application(const Operator& op, const Nodes& inputs, std::string_view name = {})
      : Application(op, Nodes(inputs), name) {}
  template <std::same_as<Matrix>... Inputs>
  explicit Application(const Operator& op, const Inputs&... inputs) : op_(op) {
    (inputs_.push_back(NodeOf(inputs)), ...);
    CheckInputs();
    CheckTypes();
  }
  // Only for the checks of a function that is made of other operators.
  Application(std::string_view name, Nodes inputs);

  // Unless `holds`, fails with the operator, the inputs' shapes and `problem`.
  Application& Require(bool holds, std::string_view problem) {
    if (!holds) Fail(problem);
    return *this;
  }
  // That the inputs, less those with a bit in `untyped`, have one of these types, all the same.
  Application& RequireType(DTypeSet types, uint64_t untyped = 0);

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

  // Adds what else decides the value, for an operator whose attributes cannot say it.
  Application& With(std::shared_ptr<const void> payload, const Key& payload_key);

  // In place of OpTraits::takes_sparse.
  Application& TakingSparse(bool takes) {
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
  Matrix Build(Shape shape);
  std::vector<Matrix> BuildMany(std::vector<Shape> results);

 private:
  [[gnu::cold]] void Fail(std::string_view problem);
  void CheckInputs();
  void CheckTypes();
  [[gnu::cold]] void RefuseType(DTypeSet types, DType dtype);
  void RequireOneOf(DTypeSet types, DType dtype) {
    if (!types.Has(dtype)) RefuseType(types, dtype);
  }
  void Complete(absl::Span<Shape> results);
  Node::Description Describe(const Shape& shape);

  Operator op_;
  std::string_view name_;
  Nodes inputs_;
  absl::Status status_;
  std::shared_ptr<const void> payload_;
  std::optional<Key> payload_key_;
  bool is_unique_ = false;
  bool takes_sparse_ = false;
  // A node that loses its last handle before it has a consumer is not needed.
  std::vector<Matrix> copies_;
};

// `node`'s operator, with other attributes, on other inputs. Nothing is checked.
inline Matrix Reapply(const Node& node, const Operator& op, Nodes inputs, const Shape& shape) {
  Node::Description description = node.On(op, std::move(inputs));
  description.shape = shape;
  return MatrixOf(std::move(description));
}

}  // namespace weir

#endif  // WEIR_OPS_APPLICATION_H_
