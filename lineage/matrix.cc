#include "weir/matrix.h"

#include <ostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "async/parallel.h"
#include "base/shape.h"
#include "lineage/node.h"

namespace weir {
namespace {

// A digest of the digests of pieces, so that every core can help.
Key ContentKey(const HostMatrix& cells) {
  constexpr size_t kPiece = size_t{1} << 20;
  const Shape& shape = cells.shape();
  const std::string_view bytes(static_cast<const char*>(cells.cells().get()), shape.bytes());
  std::vector<Key> parts(1 + CeilDiv(bytes.size(), kPiece));
  parts[0] = {{static_cast<uint64_t>(Op::kInput), static_cast<uint64_t>(shape.rows),
               static_cast<uint64_t>(shape.cols),
               static_cast<uint64_t>(shape.dtype) | static_cast<uint64_t>(shape.entries + 1) << 8}};
  ParallelFor(std::ssize(parts) - 1, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      parts[i + 1] = Key::Digest(bytes.substr(i * kPiece, kPiece));
  });
  return Key::Digest(
      std::string_view(reinterpret_cast<const char*>(parts.data()), parts.size() * sizeof(Key)));
}

[[gnu::cold, gnu::noinline]] const NodePtr& UnsetNode() {
  static const auto* const unset = new NodePtr(std::make_shared<Node>(Node::Description{
      .key = Key(),
      .status = absl::InvalidArgumentError("the Matrix was never assigned, or was moved from")}));
  return *unset;
}

}  // namespace

Matrix MatrixOf(NodePtr node) {
  Matrix matrix;
  matrix.node_ = std::move(node);
  matrix.node_->AddHandle();
  return matrix;
}

const NodePtr& WrittenNodeOf(const Matrix& matrix) {
  return matrix.node_ != nullptr ? matrix.node_ : UnsetNode();
}

const NodePtr& NodeOf(const Matrix& matrix) { return FormOrSelf(WrittenNodeOf(matrix)); }

// Only what algebra could look through is worth the trouble. Whichever handle goes next is then
// the one that is not counted.
void Relinquish(const Matrix& temporary) {
  Node& node = *WrittenNodeOf(temporary);
  if (node.linearity().has_terms() && !node.is_drop_paid_.exchange(true)) node.DropHandle();
}

Nodes NodesOf(absl::Span<const Matrix> matrices) {
  Nodes nodes;
  nodes.reserve(matrices.size());
  for (const Matrix& matrix : matrices) nodes.push_back(NodeOf(matrix));
  return nodes;
}

Matrix MatrixOf(Node::Description&& description) {
  return MatrixOf(std::make_shared<Node>(std::move(description)));
}

Matrix ErrorMatrix(absl::Status status) {
  return MatrixOf({.key = Key(), .status = std::move(status)});
}

Matrix OutputOf(const NodePtr& step, size_t index) {
  return MatrixOf({.op = {kOutputOp, OutputAttrs{index}},
                   .shape = step->results()[index],
                   .inputs = {step},
                   .key = OutputKey(step->key(), index)});
}

Matrix::Matrix(const Matrix& other) : node_(other.node_) {
  if (node_ != nullptr) node_->AddHandle();
}

Matrix& Matrix::operator=(Matrix other) noexcept {
  node_.swap(other.node_);
  return *this;
}

Matrix::~Matrix() {
  if (node_ == nullptr || (node_->is_drop_paid_ && node_->is_drop_paid_.exchange(false))) return;
  node_->DropHandle();
}

const absl::Status& Matrix::status() const { return WrittenNodeOf(*this)->status(); }
const Shape& Matrix::shape() const { return WrittenNodeOf(*this)->shape(); }

std::string Matrix::ToString() const {
  const Node* node = WrittenNodeOf(*this).get();
  if (!node->status().ok()) return node->status().ToString();
  if (node->kind() == Op::kOutput) node = node->inputs()[0].get();
  return absl::StrCat(DescribeCall(node->name(), node->inputs()), " -> ", weir::ToString(shape()));
}

std::ostream& operator<<(std::ostream& out, const Matrix& matrix) {
  return out << matrix.ToString();
}

Matrix FromHost(const HostMatrix& cells, const InputOptions& options) {
  if (!cells.status().ok()) return ErrorMatrix(cells.status());
  return MatrixOf({.op = kInputOp,
                   .shape = cells.shape(),
                   .key = options.key_by_content ? ContentKey(cells) : Key::Unique(),
                   .payload = cells.cells(),
                   .is_unique = !options.key_by_content});
}

}  // namespace weir
