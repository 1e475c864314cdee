#include "runtime/interop/variable_state.h"

#include <algorithm>
#include <utility>
#include "lineage/task_call.h"
#include "lineage/value_store.h"
#include "ops/binds.h"
#include "planner/algebra/algebra.h"

namespace weir {

// What a formula is computed from stays for as long as it exists. So each node needs only one
// visit, however many versions are built on it.
VariableVersion::VariableVersion(Matrix value) : matrix(std::move(value)) {
  ApplyAlgebra({&matrix, 1}, {});  // The marks must be on the nodes that requests will read.
  Node& whole = *NodeOf(matrix);
  const bool is_held = whole.kind() == Op::kHeld || IsPanels(whole);
  for (std::vector<Node*> pending = {&whole}; !pending.empty();) {
    Node& node = *pending.back();
    pending.pop_back();
    if (!is_held && !node.MarkUnderVersion()) continue;
    const auto held =
        node.kind() == Op::kHeld || RunsOnce(node) ? node.FindAttachment(nullptr) : nullptr;
    for (const NodePtr& input : node.inputs()) pending.push_back(input.get());
    if (held == nullptr) continue;
    for (const Claim& claim : held->claims) {
      if (claim->owner() == nullptr) continue;
      is_held ? charges.push_back(claim->owners().Add(nullptr))
              : claim->owners().AddRuntimeForGood();
      if (!claim->has_succeeded()) demands.emplace_back(claim.value());
    }
  }
}

Matrix Variable::State::Snapshot() {
  const std::scoped_lock lock(mutex);
  return current.matrix;
}

void Variable::State::Publish(VariableVersion version) {
  std::vector<std::pair<State*, VariableVersion>> versions;
  versions.emplace_back(this, std::move(version));
  PublishTogether(std::move(versions));
}

Variable::State::Locks Variable::State::LockAll(absl::InlinedVector<State*, 8> states) {
  std::ranges::sort(states);
  states.erase(std::ranges::unique(states).begin(), states.end());
  Locks locks;
  for (State* state : states) locks.emplace_back(state->mutex);
  return locks;
}

void Variable::State::SnapshotTogether(absl::Span<const Variable> variables,
                                       absl::FunctionRef<void(Matrix)> take) {
  absl::InlinedVector<State*, 8> states;
  for (const Variable& variable : variables) states.push_back(variable.state_.get());
  [[maybe_unused]] const Locks locks = LockAll(states);
  for (const State* state : states) take(state->current.matrix);
}

// The old versions outlive the locks.
void Variable::State::PublishTogether(std::vector<std::pair<State*, VariableVersion>> versions) {
  absl::InlinedVector<State*, 8> states;
  for (const auto& [state, version] : versions) {
    NodeOf(version.matrix)->MarkVersion();
    states.push_back(state);
  }
  [[maybe_unused]] const Locks locks = LockAll(std::move(states));
  for (auto& [state, version] : versions) std::swap(state->current, version);
}

std::optional<VariableVersion> Variable::State::TakeIfUnseen(ValueStore& store) {
  const std::scoped_lock lock(mutex);
  const NodePtr& node = NodeOf(current.matrix);
  if (node.use_count() > 1 || node->kind() != Op::kHeld) return std::nullopt;
  const auto held = node->FindAttachment(&store);
  if (held == nullptr || held->claims.size() != 1) return std::nullopt;
  const Claim& claim = held->claims[0];
  if (claim->has_source() || !claim->CheckNotRevoked().ok()) return std::nullopt;
  store.UnlistIfUnshared(claim);
  if (!claim->is_private()) return std::nullopt;
  return std::exchange(current, VariableVersion(ErrorMatrix(absl::FailedPreconditionError(
                                    "Snapshot: a lease is writing the variable in place"))));
}

Variable::Variable(Matrix initial) : state_(std::make_shared<State>()) {
  state_->Publish(VariableVersion(std::move(initial)));
}

Matrix Variable::Snapshot() const { return state_->Snapshot(); }

Future<void> Variable::Assign(Matrix value) {
  if (!value.status().ok()) return Future<void>(value.status());
  auto [turn, come] = WriterTurn::Join({&state_->line});
  if (!come.IsReady()) internal::FutureAccess::CheckOf(come) = turn->MakeDeadlockCheck();
  return std::move(come).Then(
      [state = state_, version = VariableVersion(std::move(value)), turn]() mutable {
        state->Publish(std::move(version));
        turn->End();
      });
}

}  // namespace weir
