#include "planner/methods.h"

#include <algorithm>
#include <ranges>
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "kernels/kernel.h"
#include "ops/binds.h"
#include "ops/products.h"
#include "planner/cancellation.h"

namespace weir {
namespace {

using MethodKind = Method::Kind;

constexpr int kSizeBits = 12;  // In a hint, for a method's size and for its position.
constexpr int64_t kWidestStack = 1 << (kSizeBits - 1);

uint64_t Scrambled(uint64_t name) { return Mix(0, {{name}}); }

// Names a bind by its parts, nested or not, less the last `dropped`.
uint64_t NameOfParts(const Node& bind, size_t dropped) {
  const Nodes& parts = bind.inputs();
  const bool is_nested = parts[0]->kind() == bind.kind() && parts[0]->parts();
  uint64_t name = is_nested ? NameOfParts(*parts[0], 0) : Mix(0, parts[0]->key());
  for (size_t i = 1; i + dropped < parts.size(); ++i) name = Mix(name, parts[i]->key());
  return name;
}

class MethodChooser {
 public:
  MethodChooser(const NewNodes& fresh, const PlanOptions& options, MethodHints& hints,
                absl::FunctionRef<bool(const Key&)> is_cached, CancellationPoll& poll)
      : fresh_(fresh), options_(options), hints_(hints), is_cached_(is_cached), poll_(poll) {}

  // By built key, so that twins get the same. The rest are usual.
  absl::flat_hash_map<Key, Method> Run() && {
    absl::InlinedVector<const Node*, kLeastApart> open;
    const absl::flat_hash_map<Key, int64_t> sampled = SampledEntries();
    for (const NodePtr* node : fresh_.nodes) {
      if (poll_.IsCancelled()) return {};
      if ((*node)->kind() != Op::kMatMul || (*node)->shape().cells() == 0 ||
          ProductNode(**node).is_sixteen_bit())
        continue;
      const auto entries = sampled.find((*node)->built_key());
      if (const std::optional<Method> method =
              ChooseAlone(**node, entries != sampled.end() ? &entries->second : nullptr)) {
        methods_.emplace((*node)->built_key(), *method);
      } else if (options_.batching) {
        open.push_back(node->get());
      }
    }
    if (MayHaveCompany(open)) ChooseTogether(open);
    return std::move(methods_);
  }

 private:
  // For each dense node that a sparse cell-wise operator could take in: that one's entries.
  absl::flat_hash_map<Key, int64_t> SampledEntries() const {
    absl::flat_hash_map<Key, int64_t> entries;
    for (const NodePtr* own : std::views::reverse(fresh_.nodes)) {
      if (poll_.IsCancelled()) break;
      const Node& node = **own;
      const Op op = node.kind();
      const auto found = !entries.empty() && (op == Op::kCell || op == Op::kCast)
                             ? entries.find(node.built_key())
                             : entries.end();
      if (op != Op::kSparseCell && found == entries.end()) continue;
      const int64_t count = op == Op::kSparseCell ? node.shape().entries : found->second;
      for (const NodePtr& input : node.inputs()) {
        if (input->shape().cells() == node.shape().cells())
          entries.emplace(input->built_key(), count);
      }
    }
    return entries;
  }

  // One that cannot be stored is sampled in any case, since a sparse consumer may come later.
  bool IsWorthSampling(const ProductNode& product, const int64_t* entries) const {
    const size_t bytes = product.shape().bytes();
    // One thread adds up a whole cell, which is slow if cells are few and terms many.
    if (!options_.fusion || product.terms() == 0 || product.terms() > product.shape().cells())
      return false;
    if (entries == nullptr) {
      return bytes / kSlabsInBudget > options_.slab_bytes &&
             bytes / kLeastCellsPerEntry >= product.bytes(0) + product.bytes(1);
    }
    return bytes > options_.most_joined_bytes() ||
           product.shape().cells() / kLeastCellsPerEntry >= *entries;
  }

  std::optional<Method> ChooseAlone(const Node& node, const int64_t* entries) {
    const ProductNode product(node);
    if (IsWorthSampling(product, entries)) return Method{.kind = MethodKind::kSampled};
    const Node& first = *product.operand(0);
    if (product.is_gram() && IsBind(first) && first.parts() &&
        first.parts().side == product.outer(0))
      return Peel(first);
    const std::optional<Method> hint = hints_.Find(node.built_key().words[0]);
    return hint.has_value() && Allows(product, *hint) ? hint : std::nullopt;
  }

  // If X'X was asked for before the last part came, this one builds on it.
  Method Peel(const Node& bind) {
    const uint64_t name = NameOfParts(bind, 0);
    std::optional<Method> hint = hints_.Find(name);
    if (!hint.has_value()) {
      const Node& last = *bind.inputs().back();
      const Side side = bind.parts().side;
      const bool is_limited =
          AreManyThinParts(bind.parts().count - last.parts().count,
                           Length(bind.shape(), side) - Length(last.shape(), side));
      const int64_t before =
          is_limited ? hints_.Find(NameOfParts(bind, 1)).value_or(Method()).size : 0;
      hint = {.kind = MethodKind::kPeeled, .size = before < kMostPeeled ? before + 1 : 1};
      hints_.Add(name, *hint);
    }
    return Peeled(hint->size);
  }

  // A dot of two columns has one order, fused or not, and so needs no method.
  static bool MayBeApart(const ProductNode& product) {
    if (!product.is_narrow() || product.operand(0)->parts() || product.operand(1)->parts())
      return false;
    return product.is_dot() ? !product.is_flipped(0) : product.is_tiny();
  }

  static std::optional<int> SharedInStack(const ProductNode& product) {
    const std::optional<int> shared = product.shared_operand();
    if (!shared.has_value() || product.is_tiny() || product.operand(1 - *shared)->parts())
      return std::nullopt;
    return shared;
  }

  static int64_t WidthOf(const ProductNode& product, int shared) {
    return shared == 0 ? product.shape().cols : product.shape().rows;
  }

  // A hint may be another node's.
  static bool Allows(const ProductNode& product, const Method& method) {
    if (method.kind == MethodKind::kApart) return MayBeApart(product);
    const int shared = method.shares_left ? 0 : 1;
    return method.kind == MethodKind::kStacked && SharedInStack(product) == shared &&
           method.position + WidthOf(product, shared) <= method.size;
  }

  void Choose(const Node& node, const Method& method) {
    methods_.emplace(node.built_key(), method);
    hints_.Add(node.built_key().words[0], method);
  }

  // A quick look, which spares most requests the rest.
  static bool MayHaveCompany(absl::Span<const Node* const> products) {
    if (products.size() < 2) return false;
    size_t apart = 0;
    absl::InlinedVector<uint64_t, 32> shared_names;
    for (const Node* node : products) {
      const ProductNode product(*node);
      if (MayBeApart(product)) {
        if (++apart == kLeastApart) return true;
      } else if (const std::optional<int> shared = SharedInStack(product)) {
        shared_names.push_back(product.operand(*shared)->key().words[0]);
      }
    }
    std::ranges::sort(shared_names);
    return std::ranges::adjacent_find(shared_names) != shared_names.end();
  }

  // Only products that are equally far from the results can share a launch.
  void ChooseTogether(absl::Span<const Node* const> products) {
    absl::flat_hash_map<const Node*, int> levels;
    levels.reserve(fresh_.nodes.size());
    for (const NodePtr* node : std::views::reverse(fresh_.nodes)) {
      if (poll_.IsCancelled()) return;
      const int below = levels[node->get()] + 1;
      for (const NodePtr& input : (*node)->inputs()) {
        int& level = levels[input.get()];
        level = std::max(level, below);
      }
    }
    // The level and, for a stack, the shared operand, which one it is, and its flags.
    using Company = std::tuple<int, Key, int, int64_t>;
    absl::flat_hash_map<Company, std::vector<const Node*>> companies;
    absl::flat_hash_set<Key> seen;
    for (const Node* node : products) {
      if (poll_.IsCancelled()) return;
      const ProductNode product(*node);
      if (!seen.insert(node->built_key()).second) continue;
      if (MayBeApart(product)) {
        companies[{levels[node], Key(), -1, 0}].push_back(node);
      } else if (const std::optional<int> shared = SharedInStack(product)) {
        const int64_t flags = product.flags(*shared);
        companies[{levels[node], product.operand(*shared)->key(), *shared, flags}].push_back(node);
      }
    }
    for (auto& [company, members] : companies) {
      if (poll_.IsCancelled(members.size())) return;
      if (members.size() < 2) continue;
      std::erase_if(members, [&](const Node* node) { return is_cached_(node->built_key()); });
      if (const int shared = std::get<2>(company); shared >= 0) {
        for (absl::Span<const Node* const> rest = members; !rest.empty();)
          rest.remove_prefix(Stack(rest, shared));
      } else if (members.size() >= kLeastApart) {
        for (const Node* node : members) Choose(*node, {.kind = MethodKind::kApart});
      }
    }
  }

  // Stacks the first few, if that pays, and says how many it has dealt with.
  size_t Stack(absl::Span<const Node* const> members, int shared) {
    size_t count = 0;
    size_t bytes = 0;
    int64_t size = 0;
    bool all_narrow = true;
    for (; count < std::min(members.size(), BatchSpec::kMostMembers); ++count) {
      const ProductNode product(*members[count]);
      bytes += product.bytes(1 - shared) + product.shape().bytes();
      if (size + WidthOf(product, shared) > kWidestStack ||
          bytes > options_.most_joined_bytes() / 4)
        break;
      size += WidthOf(product, shared);
      all_narrow &= product.is_narrow();
    }
    if (count < (all_narrow ? kLeastStacked : 2)) return std::max<size_t>(count, 1);
    Method method = {.kind = MethodKind::kStacked, .shares_left = shared == 0, .size = size};
    for (const Node* node : members.first(count)) {
      Choose(*node, method);
      method.position += WidthOf(ProductNode(*node), shared);
    }
    return count;
  }

  const NewNodes& fresh_;
  const PlanOptions& options_;
  MethodHints& hints_;
  const absl::FunctionRef<bool(const Key&)> is_cached_;
  CancellationPoll& poll_;
  absl::flat_hash_map<Key, Method> methods_;
};

}  // namespace

// A slot has the name's upper half, and below that the method's size and its word.
std::optional<Method> MethodHints::Find(uint64_t name) const {
  name = Scrambled(name);
  const uint64_t slot = slots_[(name >> 18) % slots_.size()].load(std::memory_order_relaxed);
  if (slot == 0 || slot >> 32 != name >> 32) return std::nullopt;
  constexpr uint64_t kMask = (1 << kSizeBits) - 1;
  return Method{.kind = static_cast<MethodKind>(slot & 7),
                .shares_left = (slot & 16) != 0,
                .position = static_cast<uint32_t>(slot >> 8 & kMask),
                .size = static_cast<int64_t>(slot >> (8 + kSizeBits) & kMask)};
}

void MethodHints::Add(uint64_t name, const Method& method) {
  name = Scrambled(name);
  const uint64_t slot =
      name >> 32 << 32 | static_cast<uint64_t>(method.size) << (8 + kSizeBits) | method.Word();
  slots_[(name >> 18) % slots_.size()].store(slot, std::memory_order_relaxed);
}

NewNodes::NewNodes(absl::Span<const Matrix> roots, const PlanOptions& options) {
  constexpr size_t kUsualNodes = 24;
  nodes.reserve(kUsualNodes);
  absl::flat_hash_set<const Node*> seen;
  absl::InlinedVector<std::pair<const NodePtr*, size_t>, kUsualNodes> stack;
  const auto enter = [&](const NodePtr& node) {
    if (node->is_settled()) {
      if (!stack.empty() && !node->is_leaf()) older.push_back(node.get());
    } else if (node.use_count() == 1 || seen.insert(node.get()).second) {
      stack.emplace_back(&node, 0);
    }
  };
  CancellationPoll poll(options);
  for (const Matrix& root : roots) {
    if (root.status().ok()) enter(NodeOf(root));
    while (!stack.empty()) {
      if (poll.IsCancelled()) {
        is_cancelled = true;
        nodes.clear();
        older.clear();
        return;
      }
      auto& [node, visited] = stack.back();
      if (visited < (*node)->inputs().size()) {
        enter((*node)->inputs()[visited++]);
      } else {
        nodes.push_back(node);
        stack.pop_back();
      }
    }
  }
}

std::vector<Matrix> SettledCopies(const Matrix& root, const PlanOptions& options,
                                  MethodHints& hints) {
  std::vector<Matrix> handles = {root};
  absl::flat_hash_map<const Node*, Matrix> copies;
  const NewNodes fresh({&root, 1});
  for (const NodePtr* node : fresh.nodes) {
    if ((*node)->inputs().empty()) continue;
    Nodes inputs = (*node)->inputs();
    for (NodePtr& input : inputs) {
      if (const auto copy = copies.find(input.get()); copy != copies.end())
        input = NodeOf(copy->second);
    }
    const Matrix& copy = copies[node->get()] = MatrixOf((*node)->CopyOn(std::move(inputs)));
    if ((*node)->has_handle()) handles.push_back(copy);
  }
  NewNodes copied({&handles.back(), 1});
  std::erase_if(copied.nodes, [](const NodePtr* node) { return (*node)->inputs().empty(); });
  Settle(copied, options, hints, [](const Key&) { return false; }, nullptr);
  return handles;
}

bool Settle(const NewNodes& fresh, const PlanOptions& options, MethodHints& hints,
            absl::FunctionRef<bool(const Key&)> is_cached, const std::shared_ptr<Turn>& turn) {
  CancellationPoll poll(options);
  const absl::flat_hash_map<Key, Method> methods =
      MethodChooser(fresh, options, hints, is_cached, poll).Run();
  for (const NodePtr* node : fresh.nodes) {
    if (poll.IsCancelled()) return false;
    // A held copy of a product has its key too.
    const bool may_have = !methods.empty() && (*node)->kind() == Op::kMatMul;
    const auto found = may_have ? methods.find((*node)->built_key()) : methods.end();
    (*node)->Settle(found != methods.end() ? found->second : Method(), turn);
  }
  return !fresh.is_cancelled;
}

}  // namespace weir
