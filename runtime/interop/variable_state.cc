#include "runtime/interop/variable_state.h"

#include <utility>
#include "lineage/value_store.h"
#include "ops/binds.h"

namespace weir {

Version::Version(Matrix value) : matrix(std::move(value)) {
  const NodePtr& whole = NodeOf(matrix);
  for (const NodePtr& node : IsPanels(*whole) ? whole->inputs() : Nodes{whole}) {
    const auto held = node->kind() == Op::kHeld ? node->FindAttachment(nullptr) : nullptr;
    if (held == nullptr) continue;
    for (const Claim& claim : held->claims) {
      if (claim->owner() == nullptr) continue;
      charges.push_back(claim->owners().Add(nullptr));
      if (!claim->has_succeeded()) demands.emplace_back(claim.value());
    }
  }
}

Matrix Variable::State::Snapshot() {
  const std::scoped_lock lock(mutex);
  return current.matrix;
}

void Variable::State::Publish(Version version) {
  NodeOf(version.matrix)->MarkVersion();
  const std::scoped_lock lock(mutex);
  std::swap(current, version);
}

std::optional<Version> Variable::State::TakeIfUnseen(ValueStore& store) {
  const std::scoped_lock lock(mutex);
  const NodePtr& node = NodeOf(current.matrix);
  if (node.use_count() > 1 || node->kind() != Op::kHeld) return std::nullopt;
  const auto held = node->FindAttachment(&store);
  if (held == nullptr || held->claims.size() != 1) return std::nullopt;
  const Claim& claim = held->claims[0];
  if (claim->has_source() || !claim->CheckNotRevoked().ok()) return std::nullopt;
  store.UnlistIfUnshared(claim);
  if (!claim->is_private()) return std::nullopt;
  return std::exchange(current, Version(ErrorMatrix(absl::FailedPreconditionError(
                                    "Snapshot: a lease is writing the variable in place"))));
}

Variable::Variable(Matrix initial) : state_(std::make_shared<State>()) {
  state_->Publish(Version(std::move(initial)));
}

Matrix Variable::Snapshot() const { return state_->Snapshot(); }

Future<void> Variable::Assign(Matrix value) {
  if (!value.status().ok()) return Future<void>(value.status());
  auto [turn, come] = WriterTurn::Join({&state_->line});
  if (!come.IsReady()) internal::FutureAccess::CheckOf(come) = turn->MakeDeadlockCheck();
  return std::move(come).Then(
      [state = state_, version = Version(std::move(value)), turn]() mutable {
        state->Publish(std::move(version));
        turn->End();
      });
}

}  // namespace weir
