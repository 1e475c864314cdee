#include "lineage/stand_in.h"

#include <utility>

namespace weir {

std::shared_ptr<StandIn> StandIn::For(const NodePtr& original, std::optional<Matrix> held,
                                      const Asker& owner) {
  auto stand_in = std::make_shared<StandIn>();
  stand_in->original_ = MatrixOf(original);
  stand_in->copy_ = std::move(held);
  stand_in->owner_ = owner;
  original->SetStandIn(std::make_shared<Node>(Node::Description{.op = kStandInOp,
                                                                .shape = original->shape(),
                                                                .key = original->key(),
                                                                .payload = stand_in,
                                                                .anchors = original->anchors()}));
  return stand_in;
}

bool StandIn::Suits(const Node& node) {
  return !node.is_leaf() && !node.parts() && node.results().empty() && node.stand_in() == nullptr &&
         node.kind() != Op::kTranspose && node.kind() != Op::kStandIn && node.kind() != Op::kCall;
}

NodePtr StandIn::SourceOf(const Node& node, const Asker& asker) {
  const NodePtr own = node.stand_in();
  if (own == nullptr && node.kind() != Op::kStandIn) return nullptr;
  StandIn& state =
      *static_cast<StandIn*>(const_cast<void*>((own != nullptr ? *own : node).payload().get()));
  const std::scoped_lock lock(state.mutex_);
  if (!state.original_.has_value()) return NodeOf(*state.copy_);
  const Asker& owner = state.owner_;
  const bool is_other = asker.runtime != owner.runtime;
  state.is_shared_ |= is_other && asker.runtime != nullptr;
  if (state.copy_.has_value() && !is_other &&
      (owner.account == nullptr || owner.account == asker.account))
    return NodeOf(*state.copy_);
  return own == nullptr ? NodeOf(*state.original_) : nullptr;
}

Matrix StandIn::Finish(std::optional<Matrix> lasting) {
  std::optional<Matrix> held;  // It is destroyed outside the lock.
  std::unique_lock lock(mutex_);
  held.swap(copy_);
  if (lasting.has_value() && !is_shared_) {
    copy_ = std::move(lasting);
    return *std::exchange(original_, std::nullopt);
  }
  lock.unlock();
  NodeOf(*original_)->SetStandIn(nullptr);
  return *original_;
}

}  // namespace weir
