#include "planner/loops.h"

#include <algorithm>
#include "lineage/stand_in.h"
#include "lineage/task_call.h"
#include "ops/binds.h"

namespace weir {
namespace {

bool IsOutputOfOnce(const Node& node) { return KeeperOf(node).first != &node; }

size_t BytesKeptBy(const Node& node) {
  const bool is_stored = node.inputs().empty() ? !IsSource(node) : IsOutputOfOnce(node);
  return kNodeBytes + (is_stored ? node.shape().bytes() : 0);
}

// A loop's state has the shape of one from the turn before, or has been appended to.
bool Continues(const Node& node, const Node& older) {
  return IsBind(node) ? node.kind() == older.kind() || node.shape() == older.shape()
                      : AsDense(node.shape()) == AsDense(older.shape());
}

}  // namespace

LoopWatch::LoopWatch(const NewNodes& fresh, bool has_leases) {
  if (fresh.older.empty()) return;
  turn_ = std::make_shared<Turn>();
  for (const Node* older : fresh.older) {
    const Turn* const before = older->turn().get();
    if (before == nullptr) continue;
    turn_->number = std::max(turn_->number, before->number);
    turn_->burden = std::max(turn_->burden, before->burden);
    turn_->heaviest = std::max(turn_->heaviest, before->heaviest);
    had_started_over_ |= before->has_started_over;
  }
  size_t added = 0;
  for (const NodePtr* node : fresh.nodes) added += BytesKeptBy(**node);
  ++turn_->number;
  turn_->burden += added;
  turn_->heaviest = std::max(turn_->heaviest, added);

  // The heaviest turn is left out, since it may have brought data that the loop keeps in any case.
  const bool is_heavy =
      turn_->number >= kLeastTurns && turn_->burden - turn_->heaviest >= kLeastBurden;
  if (!is_heavy && !had_started_over_) return;
  constexpr size_t kMostCompared = 64;
  const auto older = absl::MakeConstSpan(fresh.older).subspan(0, kMostCompared);
  for (const NodePtr* node : fresh.nodes) {
    if ((*node)->has_handle() && StandIn::Suits(**node) &&
        !(has_leases && IsOutputOfOnce(**node)) &&
        std::ranges::any_of(older, [&](const Node* before) { return Continues(**node, *before); }))
      state_.push_back(MatrixOf(*node));
  }
  size_t cost = 0;
  for (const Matrix& state : state_)
    cost += (IsOutputOfOnce(*NodeOf(state)) ? 1 : kFreedPerCopied) * state.shape().bytes();
  pays_ = is_heavy && !state_.empty() && turn_->burden - turn_->heaviest >= cost;
  if (pays_) turn_->number = turn_->burden = turn_->heaviest = 0;
}

std::vector<Matrix> LoopWatch::DueForCut() const {
  return pays_ || keeps_starting_over() ? state_ : std::vector<Matrix>();
}

void ReplayCount::Note(const Node& computed, bool in_panels) {
  if (computed.turn() != nullptr) (in_panels ? in_panels_ : whole_).insert(computed.turn().get());
}

void ReplayCount::Report() const {
  if (whole_.size() <= kMostReplayed && in_panels_.size() <= kMostReplayedInPanels) return;
  const auto number = [](const Turn* turn) { return turn->number; };
  for (const auto* turns : {&whole_, &in_panels_}) {
    if (!turns->empty()) (*std::ranges::max_element(*turns, {}, number))->has_started_over = true;
  }
}

}  // namespace weir
