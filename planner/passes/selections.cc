#include "planner/passes/passes.h"

#include <algorithm>
#include <utility>
#include "kernels/products/source.h"
#include "ops/products.h"
#include "planner/fused_searches.h"
#include "planner/passes/merging.h"

namespace weir {
namespace {

constexpr int kNone = Draft::Uses::kNoSearch;

std::optional<Selection> SelectionAt(const Vertex& vertex) {
  return vertex.claim ? std::nullopt : SelectionOf(*vertex.node);
}

// By vertex, the one search that reads it, through cell-wise work alone. A search is known by its
// last selector. A Max and an ArgMax of the same lines are one, as are a Min and an ArgMin.
std::vector<int> SoleSearches(const Draft& draft) {
  constexpr int kUnread = -2;
  const std::vector<Vertex>& vertices = draft.graph.vertices;
  std::vector<int> searches(vertices.size(), kUnread);
  for (int v = static_cast<int>(vertices.size()) - 1; v >= 0; --v) {
    const Vertex& vertex = vertices[v];
    int& search = searches[v];
    const std::optional<Selection> selection = SelectionAt(vertex);
    if (selection.has_value()) {
      const int other = searches[vertex.inputs[0]];
      const bool is_twin = other >= 0 && vertex.op() == Op::kReduce &&
                           vertices[other].inputs == vertex.inputs &&
                           SelectionAt(vertices[other]) == selection;
      search = is_twin ? other : v;
    } else if (search == kUnread || vertex.claim || vertex.must_store || draft.uses[v].is_root) {
      search = kNone;
    }
    const int passed = selection.has_value() || IsByCell(*vertex.node) ? search : kNone;
    for (const int input : vertex.inputs)
      searches[input] = searches[input] == kUnread || searches[input] == passed ? passed : kNone;
  }
  return searches;
}

class SelectionFuser {
 public:
  explicit SelectionFuser(Draft& draft) : draft_(draft), merging_(draft) {}

  void Run() && {
    for (PlanStep& step : draft_.plan.steps) {
      if (draft_.poll.IsCancelled()) return;
      if (step.members.empty() || draft_.uses[step.members[0]].search == kNone) continue;
      if (const auto selection = SelectionAt(draft_.graph.vertices[step.members[0]]))
        TryFusing(step, *selection);
    }
    std::move(merging_).Finish();
  }

 private:
  // An extreme is a store of the program that makes the scores. A TopK is a step after it.
  void TryFusing(PlanStep& selector, const Selection& selection) {
    const bool is_top_k = selection.kind == Selection::Kind::kTopK;
    PlanStep* const reader =
        is_top_k && !merging_.IsProduct(selector, 0) ? merging_.SourceOf(selector, 0) : &selector;
    const std::optional<int> input =
        reader != nullptr ? merging_.ProductAmongInputs(*reader) : std::nullopt;
    if (!input.has_value()) return;
    std::optional<Program> epilogue;
    if (const auto* const fused = std::get_if<FusedWork>(&reader->work)) {
      const auto suits = [&](const Store& store) { return store.reducer.has_value() != is_top_k; };
      if (!FollowsProduct(fused->program) || !std::ranges::all_of(fused->program.stores, suits))
        return;
      epilogue = AsEpilogue(fused->program, *input);
    } else if (reader != &selector) {
      return;
    }
    std::vector<const PlanStep*> steps = {merging_.SourceOf(*reader, *input), reader};
    if (reader != &selector) steps.push_back(&selector);
    if (!ShouldFuse(steps, epilogue.has_value() ? &*epilogue : nullptr, selection)) return;
    if (reader != &selector) merging_.Merge(*reader, *input);
    merging_.Merge(selector, reader != &selector ? 0 : *input).selection = selection;
  }

  // The steps are the product's, its reader's and the selector's, if that is another.
  bool ShouldFuse(absl::Span<const PlanStep* const> steps, const Program* epilogue,
                  const Selection& selection) const {
    const PlanOptions& options = draft_.options;
    const PlanStep& product = *steps[0];
    ProductStep step =
        SearchStepOf(*draft_.graph.vertices[product.members[0]].node, selection, options);
    step.spec.strides = {product.inputs[0].stride(), product.inputs[1].stride()};
    for (const PlanStep* each : steps)
      step.spec.is_aligned &= std::ranges::all_of(each->inputs, &PlanInput::is_aligned);
    const Search search(ProductSpec::Of(step.spec), epilogue, selection);
    if (!search.IsWorthFusing()) return false;
    if (merging_.HasRoomFor(steps)) return true;
    // Weir's own kernels need no room for the scores.
    return HasOwnKernels(step, options) &&
           merging_.InputBytesOf(steps) + OwnBytesOf(search) <= options.budget;
  }

  Draft& draft_;
  ProductMerging merging_;
};

}  // namespace

void FindSearches(Draft& draft) {
  const std::vector<Vertex>& vertices = draft.graph.vertices;
  if (!draft.options.fusion || std::ranges::none_of(vertices, [](const Vertex& vertex) {
        return SelectionAt(vertex).has_value();
      }))
    return;
  const std::vector<int> searches = SoleSearches(draft);
  std::vector<bool> has_product(vertices.size());  // By search.
  for (size_t v = 0; v < vertices.size(); ++v) {
    const Node& node = *vertices[v].node;
    if (searches[v] == kNone || !TakesEpilogue(node)) continue;
    const Selection selection = *SelectionAt(vertices[searches[v]]);
    const ProductSpec product = ProductSpec::Of(SearchStepOf(node, selection, draft.options).spec);
    // An extreme that will not be fused so is better fused with what follows it.
    if (node.shape().cells() == selection.scores.cells() &&
        (selection.kind == Selection::Kind::kTopK ||
         Search(product, nullptr, selection).IsWorthFusing()))
      has_product[searches[v]] = true;
  }
  for (size_t v = 0; v < vertices.size(); ++v) {
    const bool is_member = IsByCell(*vertices[v].node) || SelectionAt(vertices[v]).has_value();
    if (searches[v] != kNone && has_product[searches[v]] && is_member)
      draft.uses[v].search = searches[v];
  }
}

void FuseSelections(Draft& draft) {
  const auto is_searched = [](const Draft::Uses& uses) { return uses.search != kNone; };
  if (std::ranges::any_of(draft.uses, is_searched)) SelectionFuser(draft).Run();
}

}  // namespace weir
