#include "planner/algebra/writing.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/shape.h"
#include "ops/moves.h"
#include "ops/products.h"
#include "ops/structured.h"
#include "weir/cellwise.h"
#include "weir/linalg.h"
#include "weir/reductions.h"
#include "weir/sparse.h"

namespace weir {
namespace {

using enum Term::Kind;

// What `along` makes of one side of x, which is not transposed for it.
template <typename Along>
Matrix AlongStored(const Matrix& x, Side side, const Along& along) {
  if (NodeOf(x)->linearity().role != Algebra::kTranspose) return along(x, side);
  return Transpose(along(TransposeOnce(x), Other(side)));
}

Matrix TotalAlong(const Matrix& x, Side side) {
  return Sum(x, side == Side::kRows ? Axis::kEachCol : Axis::kEachRow);
}

class TermBuilder {
 public:
  TermBuilder(const Node& root, absl::FunctionRef<Matrix(const NodePtr&)> matrix_for)
      : options_{root.kind() == Op::kMatMul && ProductNode(root).allows_tf32(), root.shape().dtype},
        matrix_for_(matrix_for) {}

  Matrix Build(const Term& term) {
    if (term.is_leaf()) return term.is_flipped ? TransposeOnce(Unflipped(term)) : Unflipped(term);
    switch (term.kind) {
      case kProduct:
        return Multiply(*term.left, *term.right);
      case kSum:
        if (term.right->kind == kScaled && term.right->op == CellOp::kNegate)
          return Build(*term.left) - Build(*term.right->left);
        return Build(*term.left) + Build(*term.right);
      case kPairs:
        return AlongStored(Build(*term.left), Side::kCols, [&](const Matrix& a, Side side) {
          const Matrix b = Build(*term.right);
          return TotalAlong(a * (side == Side::kCols ? TransposeOnce(b) : b), side);
        });
      case kScaled:
        return Scale(term);
      case kMainDiagonal:
        return MainDiagonal(Build(*term.left));
      default:
        if (!shared_.contains(term.left)) shared_.emplace(term.left, Build(*term.left));
        return shared_[term.left];
    }
  }

 private:
  Matrix Unflipped(const Term& leaf) const {
    auto [rows, cols, dtype, entries] = leaf.shape;
    if (leaf.is_flipped) std::swap(rows, cols);
    switch (leaf.kind) {
      case kScales:
        return Diag(matrix_for_(*leaf.node));
      case kPicks:
        return OneHot(matrix_for_(*leaf.node), cols, dtype);
      case kInverse:
        return Inverse(matrix_for_(*leaf.node));
      case kOnes:
        return Fill(rows, cols, 1, dtype);
      case kRange:
        return OneHot(Sequence(rows, leaf.number, 1, DType::kInt64), cols, dtype);
      default:
        return matrix_for_(*leaf.node);
    }
  }

  // A total or a slice has an operator of its own, which takes that side of the other factor.
  std::optional<Matrix> Shortened(const Term& by, const Term& other, Side side) {
    if ((by.kind != kOnes && by.kind != kRange) || other.structure != Structure::kNone)
      return std::nullopt;
    if (by.kind == kOnes) return AlongStored(Build(other), side, TotalAlong);
    const Range range = {by.number, by.number + Length(by.shape, side)};
    return AlongStored(Build(other), side,
                       [&](const Matrix& x, Side own) { return SliceAlong(x, own, range); });
  }

  Matrix Multiply(const Term& left, const Term& right) {
    std::optional<Matrix> product = Shortened(left, right, Side::kRows);
    if (!product.has_value()) product = Shortened(right, left, Side::kCols);
    if (product.has_value()) return *std::move(product);
    const Matrix a = Build(left);
    const Matrix b = Build(right);
    if (a.status().ok() && b.status().ok()) product = StructuredProduct(a, b, options_);
    return product.has_value() ? *std::move(product) : MatMul(a, b, options_);
  }

  Matrix Scale(const Term& term) {
    const Matrix by =
        term.node != nullptr ? matrix_for_(*term.node) : Fill(1, 1, term.number, term.shape.dtype);
    return AlongStored(Build(*term.left), Side::kRows, [&](const Matrix& x, Side) {
      return term.op == CellOp::kNegate ? -x : term.op == CellOp::kDivide ? x / by : x * by;
    });
  }

  const MatMulOptions options_;
  const absl::FunctionRef<Matrix(const NodePtr&)> matrix_for_;
  absl::flat_hash_map<const Term*, Matrix> shared_;
};

// Matrices get letters in the order in which they first come.
class TermPrinter {
 public:
  std::string Text(const Term& term) {
    if (term.is_leaf()) return absl::StrCat(Unflipped(term), term.is_flipped ? "'" : "");
    if (term.kind == kShared) return Text(*term.left);
    const std::string left = term.kind == kSum ? Text(*term.left) : Factor(*term.left);
    switch (term.kind) {
      case kProduct:
        return absl::StrCat(left, " ", Factor(*term.right));
      case kSum:
        if (term.right->kind == kScaled && term.right->op == CellOp::kNegate)
          return absl::StrCat(left, " - ", Addend(*term.right->left));
        return absl::StrCat(left, " + ", Addend(*term.right));
      case kPairs:
        return absl::StrCat("the row sums of ", left, " * ", Factor(*term.right), "'");
      case kScaled:
        if (term.op == CellOp::kNegate) return absl::StrCat("-", left);
        return absl::StrCat(left, term.op == CellOp::kDivide ? " / " : " * ",
                            term.node != nullptr ? NameOf(**term.node) : absl::StrCat(term.number));
      default:
        return absl::StrCat("the diagonal of ", left);
    }
  }

  const std::string& legend() const { return legend_; }

 private:
  std::string Bracketed(const Term& term, bool needs_brackets) {
    return needs_brackets ? absl::StrCat("(", Text(term), ")") : Text(term);
  }
  std::string Factor(const Term& term) { return Bracketed(term, !term.is_leaf()); }
  std::string Addend(const Term& term) { return Bracketed(term, term.kind == kSum); }

  std::string Unflipped(const Term& leaf) {
    switch (leaf.kind) {
      case kScales:
        return absl::StrCat("Diag(", NameOf(**leaf.node), ")");
      case kPicks:
        return absl::StrCat("OneHot(", NameOf(**leaf.node), ")");
      case kInverse:
        return absl::StrCat("Inverse(", NameOf(**leaf.node), ")");
      case kOnes:
        return "1";
      case kRange:
        return absl::StrCat("I[", leaf.number, ":",
                            leaf.number + (leaf.is_flipped ? leaf.shape.cols : leaf.shape.rows),
                            "]");
      default:
        return NameOf(**leaf.node);
    }
  }

  static std::string_view Adjective(Structure structure) {
    switch (structure) {
      case Structure::kNone:
        break;
      case Structure::kTriangle:
        return ", a triangle that is not built whole";
      case Structure::kOneHot:
        return ", a one-hot matrix that is not built";
      case Structure::kInverse:
        return ", an inverse that is solved for";
      case Structure::kDiagonal:
        return ", a diagonal matrix that is not built";
    }
    return "";
  }

  std::string NameOf(const Node& node) {
    constexpr size_t kLetters = 26;
    const size_t index = std::ranges::find(keys_, node.key()) - keys_.begin();
    std::string name(1 + index / kLetters, static_cast<char>('A' + index % kLetters));
    if (index == keys_.size()) {
      keys_.push_back(node.key());
      absl::StrAppend(&legend_, index == 0 ? "" : "; ", name, " is ", ToString(node.shape()),
                      Adjective(node.linearity().structure));
    }
    return name;
  }

  std::vector<Key> keys_;
  std::string legend_;
};

}  // namespace

Matrix BuildTerm(const Term& term, const Node& root,
                 absl::FunctionRef<Matrix(const NodePtr&)> matrix_for) {
  const Matrix built = TermBuilder(root, matrix_for).Build(term);
  return root.shape().is_sparse() ? built : ToDense(built);
}

std::string DescribeRewrite(const Term& written, const Term& chosen) {
  TermPrinter printer;
  std::string text = printer.Text(written);
  if (&chosen != &written) absl::StrAppend(&text, " as ", printer.Text(chosen));
  return absl::StrCat(text, ", where ", printer.legend());
}

}  // namespace weir
