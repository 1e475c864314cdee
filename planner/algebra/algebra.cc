#include "planner/algebra/algebra.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ops/products.h"
#include "ops/tuning.h"
#include "planner/algebra/reading.h"
#include "planner/algebra/search.h"
#include "planner/algebra/writing.h"

namespace weir {
namespace {

// The nodes at and below some roots that pass a test, and are reached through those that do.
struct Reached {
  template <typename Test>
  Reached(absl::Span<const Matrix> roots, const Test& passes) {
    absl::InlinedVector<std::pair<const NodePtr*, size_t>, 16> stack;
    const auto enter = [&](const NodePtr& node) {
      if (passes(*node) && ++uses[node.get()] == 1) stack.emplace_back(&node, 0);
    };
    for (const Matrix& root : roots) {
      for (enter(NodeOf(root)); !stack.empty();) {
        auto& [node, visited] = stack.back();
        if (visited < (*node)->inputs().size()) {
          enter(FormOrSelf((*node)->inputs()[visited++]));
        } else {
          nodes.push_back(node->get());
          stack.pop_back();
        }
      }
    }
  }

  std::vector<Node*> nodes;  // Each after its inputs.
  absl::flat_hash_map<const Node*, int> uses;
};

bool IsUndecided(const Node& node) { return !node.is_closed(); }
bool IsUnsettled(const Node& node) { return !node.is_settled(); }

bool MustBeRewritten(const Node& node) {
  return node.kind() == Op::kMatMul && node.linearity().invites_algebra &&
         HasStructuredOperand(node);
}

// Of computing what is new, once for each key.
double CostOfNew(absl::Span<const Matrix> roots) {
  absl::flat_hash_set<Key> keys;
  double cost = 0;
  for (const Node* node : Reached(roots, IsUnsettled).nodes) {
    if (node->is_leaf() || node->is_view() || node->linearity().structure != Structure::kNone ||
        !keys.insert(node->key()).second)
      continue;
    cost += node->def().Flops(*node).value_or(0) / kFlopsPerByte +
            static_cast<double>(node->shape().bytes());
  }
  return cost;
}

// One way to rewrite a request's open nodes. It changes none of them until Commit().
class Proposal {
 public:
  // It looks through no node with one of the `kept` keys.
  Proposal(const Reached& open, bool may_regroup, const absl::flat_hash_set<Key>& kept)
      : open_(&open) {
    const auto is_hidden = [&](const Node& node) {
      const auto uses = open.uses.find(&node);
      return may_regroup && !node.is_settled() && !node.has_handle() && node.needs() == 1 &&
             (uses == open.uses.end() || uses->second == 1) && !kept.contains(node.key());
    };
    for (const Node* node : std::views::reverse(open.nodes)) {
      if (node->linearity().invites_algebra && !opened_.contains(node)) Choose(*node, is_hidden);
    }
  }

  // The keys of the products that it looks through, and that the request has written again.
  absl::flat_hash_set<Key> OpenedTwins(absl::Span<const Matrix> roots) const {
    absl::flat_hash_set<Key> twins;
    if (opened_.empty()) return twins;
    absl::flat_hash_map<Key, int> counts;
    for (const Node* node : Reached(roots, IsUnsettled).nodes) {
      if (node->linearity().is_product()) ++counts[node->key()];
    }
    for (const Node* node : opened_) {
      if (counts[node->key()] > 1) twins.insert(node->key());
    }
    return twins;
  }

  void Build() {
    for (const Node* node : open_->nodes) {
      if (opened_.contains(node)) continue;
      const auto choice = choices_.find(node);
      std::optional<Matrix> form =
          choice == choices_.end()
              ? OnForms(*node)
              : BuildTerm(*choice->second.term, *node,
                          [this](const NodePtr& operand) { return MatrixFor(operand); });
      if (form.has_value()) forms_.emplace(node, *std::move(form));
    }
  }

  // These take a proposal that is built.
  bool is_sound() const {
    return std::ranges::all_of(forms_, [](const auto& form) { return form.second.status().ok(); });
  }
  Matrix MatrixFor(const NodePtr& node) const {
    const auto form = forms_.find(node.get());
    return form != forms_.end() ? form->second : MatrixOf(FormOrSelf(node));
  }
  double Cost(absl::Span<const Matrix> roots) const {
    std::vector<Matrix> forms;
    for (const Matrix& root : roots) forms.push_back(MatrixFor(WrittenNodeOf(root)));
    return CostOfNew(forms);
  }
  std::string NoteOn(const Node* node) const {
    const auto choice = choices_.find(node);
    return choice != choices_.end() ? DescribeRewrite(*choice->second.written, *choice->second.term)
                                    : "";
  }
  const absl::flat_hash_map<const Node*, Matrix>& forms() const { return forms_; }

  // It stops at a node for which another thread has decided otherwise.
  void Commit() const {
    for (Node* node : open_->nodes) {
      if (opened_.contains(node)) continue;
      const auto form = forms_.find(node);
      if (form == forms_.end()) {
        const auto is_closed = [](const NodePtr& input) { return input->is_closed(); };
        if (!std::ranges::all_of(node->inputs(), is_closed) || !node->Close()) return;
        continue;
      }
      for (Node* built : Reached({&form->second, 1}, IsUndecided).nodes) built->Close();
      if (!node->Rewrite({NodeOf(form->second), NoteOn(node)})) return;
    }
  }

 private:
  struct Choice {
    const Term* written;
    const Term* term;
  };

  void Choose(const Node& node, absl::FunctionRef<bool(const Node&)> is_hidden) {
    const bool is_forced = MustBeRewritten(node);
    if (!is_forced && (at_best_.contains(&node) || !HasHiddenInput(node, is_hidden))) return;
    const auto [written, opened] = ReadTerm(node, is_hidden, *terms_);
    const Term* const best = opened.empty() ? written : CheapestForm(written, *terms_);
    const bool saves = best->cost + kStepBytes < written->cost;
    const bool pays = saves && best->cost < kRewrittenShare * written->cost;
    if (!saves) at_best_.insert(opened.begin(), opened.end());
    if (!pays && !is_forced) return;
    choices_.emplace(&node, Choice{written, pays ? best : written});
    opened_.insert(opened.begin(), opened.end());
  }

  static bool HasHiddenInput(const Node& node, absl::FunctionRef<bool(const Node&)> is_hidden) {
    return std::ranges::any_of(node.inputs(),
                               [&](const NodePtr& input) { return is_hidden(*FormOrSelf(input)); });
  }

  // Nothing if none of its inputs has a form.
  std::optional<Matrix> OnForms(const Node& node) const {
    const auto has_form = [&](const NodePtr& input) {
      return input->form() != nullptr || forms_.contains(input.get());
    };
    if (std::ranges::none_of(node.inputs(), has_form)) return std::nullopt;
    std::vector<Matrix> inputs;
    for (const NodePtr& input : node.inputs()) inputs.push_back(MatrixFor(input));
    if (node.kind() == Op::kMatMul) return ProductNode(node).Of(NodesOf(inputs), {});
    return MatrixOf(node.RebuiltOn(NodesOf(inputs)));
  }

  const Reached* open_;
  std::unique_ptr<Terms> terms_ = std::make_unique<Terms>();
  absl::flat_hash_map<const Node*, Choice> choices_;
  absl::flat_hash_set<const Node*> opened_;   // By those choices. They stay open, and unread.
  absl::flat_hash_set<const Node*> at_best_;  // A search from above found no better form.
  absl::flat_hash_map<const Node*, Matrix> forms_;
};

// A product that is written twice is computed once. So to avoid it in one place may save nothing,
// and the request is also priced with all such products kept.
Proposal Propose(absl::Span<const Matrix> roots, const Reached& open, bool may_regroup) {
  Proposal best(open, may_regroup, {});
  const absl::flat_hash_set<Key> twins = best.OpenedTwins(roots);
  std::optional<Proposal> sharing;  // It chooses before any node gets another reader.
  if (!twins.empty()) sharing.emplace(open, may_regroup, twins);
  best.Build();
  if (sharing.has_value()) {
    sharing->Build();
    if (sharing->Cost(roots) <= best.Cost(roots)) best = *std::move(sharing);
  }
  if (may_regroup && !best.is_sound()) return Propose(roots, open, /*may_regroup=*/false);
  return best;
}

}  // namespace

void ApplyAlgebra(absl::Span<const Matrix> roots, const PlanOptions& options) {
  const auto is_decided = [](const Matrix& root) { return NodeOf(root)->is_closed(); };
  while (!std::ranges::all_of(roots, is_decided)) {
    const Reached open(roots, IsUndecided);
    Propose(roots, open, options.rewrites).Commit();
  }
}

AlgebraPreview::AlgebraPreview(const Matrix& written, const PlanOptions& options) {
  absl::flat_hash_set<const Node*> seen;
  for (std::vector<const Node*> pending = {WrittenNodeOf(written).get()}; !pending.empty();) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (node.is_closed() || !seen.insert(&node).second) continue;
    if (node.form() != nullptr && !node.form()->note.empty()) notes.push_back(node.form()->note);
    for (const NodePtr& input : node.inputs()) pending.push_back(input.get());
  }
  std::ranges::reverse(notes);

  const Reached open({&written, 1}, IsUndecided);
  const Proposal proposal = Propose({&written, 1}, open, options.rewrites);
  root = proposal.MatrixFor(WrittenNodeOf(written));
  for (const Node* node : open.nodes) {
    const auto form = proposal.forms().find(node);
    if (form == proposal.forms().end()) continue;
    if (node->has_handle()) handles.push_back(form->second);
    if (std::string note = proposal.NoteOn(node); !note.empty()) notes.push_back(std::move(note));
  }
}

}  // namespace weir
