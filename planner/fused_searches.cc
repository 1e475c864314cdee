#include "planner/fused_searches.h"

#include <algorithm>
#include "absl/container/flat_hash_set.h"
#include "kernels/dense/attrs.h"
#include "kernels/products/arguments.h"
#include "kernels/products/filter.h"
#include "memory/block.h"
#include "ops/moves.h"
#include "ops/products.h"
#include "ops/reductions.h"
#include "planner/footprint.h"
#include "planner/plan.h"
#include "planner/rows.h"

namespace weir {
namespace {

// The cell-wise work under a selection, and what it reads.
class Scores {
 public:
  explicit Scores(const PlanOptions& options) : options_(options), footprints_(options) {}

  // False unless all that is too large to store is one product and cell-wise work, which is little
  // enough for one epilogue. Shared work is counted each time, since any of it may be an input.
  bool Add(const Node& node) {
    if (IsSource(node))
      return (scalars_ += node.kind() == Op::kFill ? 1 : 2) <= kMostEpilogueScalars;
    if (++visits_ > kMostFusedMembers || node.is_near_bind()) return false;
    const bool is_stored = node.shape().bytes() <= options_.most_panelled_bytes();
    const auto is_source = [](const NodePtr& input) { return IsSource(*input); };
    if (!IsByCell(node) || std::ranges::all_of(node.inputs(), is_source)) ++inputs_;
    if (inputs_ > 1 + kMostEpilogueInputs || (is_stored && !AddStored(node))) return false;
    if (IsByCell(node))
      return std::ranges::all_of(node.inputs(), [this](const NodePtr& x) { return Add(*x); });
    if (is_stored || &node == product_) return true;
    // Were it not streamed, another reader could have it stored.
    if (product_ != nullptr || !TakesEpilogue(node) || !footprints_.IsStreamed(node)) return false;
    product_ = &node;
    return AddStored(*node.inputs()[0]) && AddStored(*node.inputs()[1]);
  }

  const Node* product() const { return product_; }
  size_t bytes() const { return bytes_; }

 private:
  bool AddStored(const Node& node) {
    if (stored_.insert(&BaseOf(node)).second) bytes_ += footprints_.StoredBytes(BaseOf(node));
    return !MayBeMisaligned(node) && !footprints_.IsStreamed(node) && bytes_ <= options_.budget;
  }

  const PlanOptions& options_;
  const Footprints footprints_;
  absl::flat_hash_set<const Node*> stored_;
  const Node* product_ = nullptr;
  int scalars_ = 0, inputs_ = 0;
  size_t visits_ = 0, bytes_ = 0;
};

}  // namespace

std::optional<Selection> SelectionOf(const Node& node) {
  if (node.kind() != Op::kTopK && node.kind() != Op::kReduce) return std::nullopt;
  Selection selection = {node.inputs()[0]->shape()};
  const Shape& scores = selection.scores;
  const bool is_top_k = node.kind() == Op::kTopK;
  const Axis axis = is_top_k ? node.attrs<SortAttrs>().axis : node.attrs<ReduceAttrs>().axis;
  if (scores.cells() == 0 || (axis == Axis::kAll && !IsVector(scores))) return std::nullopt;
  selection.is_of_columns = axis == Axis::kAll ? scores.rows > 1 : axis == Axis::kEachCol;
  if (is_top_k) {
    selection.kept =
        node.results()[0].cells() / (selection.is_of_columns ? scores.cols : scores.rows);
    return selection;
  }
  const auto attrs = node.attrs<ReduceAttrs>();
  const Reducer reducer = InfoOf(attrs.reducer).position_of.value_or(attrs.reducer);
  if (attrs.gives_states || (reducer != Reducer::kMax && reducer != Reducer::kMin))
    return std::nullopt;
  selection.kind = reducer == Reducer::kMax ? Selection::Kind::kLargest : Selection::Kind::kLeast;
  return selection;
}

ProductStep SearchStepOf(const Node& product, const Selection& selection,
                         const PlanOptions& options) {
  const int64_t slab = SlabRows(product, options.slab_bytes);
  return {.spec = {.attributes = Attributes(product.attrs<MatMulAttrs>()),
                   .inputs = {product.inputs()[0]->shape(), product.inputs()[1]->shape()},
                   .outputs = {product.shape()}},
          .has_slabs = slab > 0 && slab < RowsOf(product),
          .selection = selection};
}

size_t OwnBytesOf(const Search& search) {
  const int64_t results = search.product.rows * search.selection.kept;
  return BlockBytes(results * SizeOf(search.selection.scores.dtype)) +
         BlockBytes(results * sizeof(int64_t)) + BlockBytes(search.MostWorkspaceBytes());
}

bool HasOwnKernels(const ProductStep& step, const PlanOptions& options) {
  ProductCard card = options.card;
  card.most_workspace = options.slab_bytes;
  return HasWholeProduct(step, card);
}

const Node* ProductSearchedWhole(const Node& selector, const PlanOptions& options) {
  const std::optional<Selection> selection = SelectionOf(selector);
  Scores scores(options);
  if (!options.fusion || !selection.has_value() || !scores.Add(*selector.inputs()[0]))
    return nullptr;
  const Node* const product = scores.product();
  if (product == nullptr || product->shape().cells() != selection->scores.cells() ||
      EffortOf(*product) > options.long_effort())
    return nullptr;
  const ProductStep step = SearchStepOf(*product, *selection, options);
  Search search(ProductSpec::Of(step.spec), nullptr, *selection);
  if (!search.IsWorthFusing() || !HasOwnKernels(step, options)) return nullptr;
  search.gates = Filter::kMostGates;
  return scores.bytes() + OwnBytesOf(search) <= options.budget ? product : nullptr;
}

}  // namespace weir
