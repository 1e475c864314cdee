#include "runtime/actor/quotas.h"

#include <algorithm>
#include <utility>
#include "absl/base/no_destructor.h"
#include "base/status.h"

namespace weir {
namespace {

// Null unless the step is a tenant's, and that has a quota.
Share* LimitedShareOf(const Step& step) {
  Share* const share = step.job->share().get();
  return share != nullptr && share->most_held_bytes < TenantOptions::kNoLimit ? share : nullptr;
}

bool AwaitsUser(const Step& step) {
  const auto awaits = [](const StepOperand& operand) { return operand.value->awaits_user(); };
  return step.job->caller_event() != nullptr || std::ranges::any_of(step.inputs, awaits) ||
         std::ranges::any_of(step.outputs, awaits);
}

// A reply comes straight after the step that computes its cells.
uint64_t QuotaPlaceOf(const Step& step) {
  const auto producer =
      step.frees_memory()
          ? std::static_pointer_cast<Step>(step.inputs[0].value->progress().producer.lock())
          : nullptr;
  return producer != nullptr ? 2 * producer->order + 1 : 2 * step.order;
}

// A step's own inputs aside.
size_t WorkingBytesBeside(const Share& share, const LeaseRequest& needs) {
  size_t bytes = share.working_bytes;
  for (const std::shared_ptr<Resident>& read : needs.reads)
    bytes -= static_cast<Value&>(*read).progress().working.bytes_of(share);
  return bytes;
}

}  // namespace

const std::string& QuotaCheckStep::name() const {
  static const absl::NoDestructor<std::string> kName("Materialize");
  return *kName;
}

absl::StatusOr<LeaseRequest> QuotaCheckStep::Needs(const StreamContext& context, size_t budget) {
  if (const size_t held = job->share()->held_bytes; held > job->share()->most_held_bytes)
    return job->account().QuotaError(held, "for what it holds");
  absl::StatusOr<LeaseRequest> needs = Step::Needs(context, budget);
  needs->reads.clear();
  return needs;
}

void Quotas::Enter(Step& step) {
  if (LimitedShareOf(step) == nullptr) return;
  Line& line = lines_[KeyOf(step)];
  ++line.steps;
  if (!AwaitsUser(step)) line.places.insert(step.place.emplace(QuotaPlaceOf(step)));
}

void Quotas::Leave(const Step& step) {
  if (LimitedShareOf(step) == nullptr) return;
  Line& line = lines_.at(KeyOf(step));
  if (step.place.has_value()) line.places.erase(line.places.find(*step.place));
  if (line.held_back.erase(step.order) > 0 && line.held_back.empty())
    holding_back_.erase(KeyOf(step));
  line.scratch.erase(step.order);
  if (--line.steps == 0) lines_.erase(KeyOf(step));
}

bool Quotas::MayGo(const Line& line, const Step& step, size_t bytes) {
  const Share& share = *step.job->share();
  return share.working_bytes + bytes <= share.most_held_bytes || line.places.empty() ||
         *line.places.begin() >= 2 * step.order;
}

absl::Status Quotas::CountScratch(Line& line, const Step& step, size_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  size_t total = bytes;
  for (const auto& [order, taken] : line.scratch) total += taken;
  if (!line.scratch.empty() && total > step.job->share()->most_held_bytes) {
    return absl::UnavailableError(
        step.job->account().QuotaError(total, "for its tasks' scratch").message());
  }
  line.scratch[step.order] = bytes;
  return absl::OkStatus();
}

std::optional<absl::Status> Quotas::Judge(const StepPtr& step, const LeaseRequest& needs) {
  Share* const share = LimitedShareOf(*step);
  if (share == nullptr) return absl::OkStatus();
  const Account& account = step->job->account();
  absl::InlinedVector<Value*, 2> intermediates;
  size_t bytes = 0;
  for (const std::shared_ptr<Resident>& write : needs.writes) {
    auto& value = static_cast<Value&>(*write);
    if (value.bytes() > share->most_held_bytes)
      return account.QuotaError(value.bytes(), "for one value");
    const size_t held = share->held_bytes;
    if (value.progress().is_held && value.shape().is_sparse() && held > share->most_held_bytes)
      return account.QuotaError(held, "for what it holds");
    value.progress().working.Clear();
    if (value.owners().any()) continue;
    intermediates.push_back(&value);
    bytes += value.budget_bytes();
  }
  Line& line = lines_.at(KeyOf(*step));
  line.scratch.erase(step->order);
  if (bytes > 0 && !MayGo(line, *step, bytes)) {
    line.held_back.emplace(step->order, HeldBack{step, bytes});
    holding_back_.insert(KeyOf(*step));
    return std::nullopt;
  }
  if (const size_t others = WorkingBytesBeside(*share, needs);
      bytes > 0 && others / 2 > share->most_held_bytes)
    return account.QuotaError(others + bytes, "for intermediates");
  if (needs.is_open_ended) WEIR_RETURN_IF_ERROR(CountScratch(line, *step, needs.scratch_bytes));
  for (Value* value : intermediates)
    value->progress().working.Set(step->job->share(), value->budget_bytes());
  return absl::OkStatus();
}

StepPtr Quotas::Release() {
  for (const LineKey key : holding_back_) {
    Line& line = lines_.at(key);
    // One at a time, or all would go for the same room.
    const StepPtr last = line.released.lock();
    const auto& [order, first] = *line.held_back.begin();
    if (last != nullptr && last->phase == Step::Phase::kReady) continue;
    if (!MayGo(line, *first.step, first.bytes)) continue;
    StepPtr step = std::move(line.held_back.extract(line.held_back.begin()).mapped().step);
    line.released = step;
    if (line.held_back.empty()) holding_back_.erase(key);
    return step;
  }
  return nullptr;
}

}  // namespace weir
