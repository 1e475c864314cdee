#include "weir/matrix.h"

#include <ostream>
#include <utility>

#include "lineage/build.h"
#include "lineage/node.h"

namespace weir {

Matrix MatrixOf(NodePtr node) {
  Matrix matrix;
  matrix.node_ = std::move(node);
  matrix.node_->AddHandle();
  return matrix;
}

const NodePtr& NodeOf(const Matrix& matrix) {
  if (matrix.node_ != nullptr) return matrix.node_;
  static const auto* const unset = new NodePtr(std::make_shared<Node>(Node::Description{
      .status = absl::InvalidArgumentError("the Matrix was never assigned, or was moved from")}));
  return *unset;
}

Matrix::Matrix(const Matrix& other) : node_(other.node_) {
  if (node_ != nullptr) node_->AddHandle();
}

Matrix& Matrix::operator=(Matrix other) noexcept {
  node_.swap(other.node_);
  return *this;
}

Matrix::~Matrix() {
  if (node_ != nullptr) node_->DropHandle();
}

const absl::Status& Matrix::status() const { return NodeOf(*this)->status(); }
const Shape& Matrix::shape() const { return NodeOf(*this)->shape(); }

std::ostream& operator<<(std::ostream& out, const Matrix& matrix) {
  return out << matrix.ToString();
}

Matrix FromHost(const HostMatrix& cells) {
  if (!cells.status().ok()) return ErrorMatrix(cells.status());
  return MatrixOf(std::make_shared<Node>(Node::Description{
      .op = {Op::kInput}, .shape = cells.shape(), .key = Key::Unique(), .payload = cells.cells()}));
}

}  // namespace weir
