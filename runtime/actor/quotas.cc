#include "runtime/actor/quotas.h"

#include <algorithm>
#include <utility>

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

void Quotas::Enter(Step& step) {
  const Share* const share = LimitedShareOf(step);
  if (share == nullptr) return;
  Tenant& tenant = tenants_[share];
  ++tenant.steps;
  if (!AwaitsUser(step)) tenant.places.insert(step.place.emplace(QuotaPlaceOf(step)));
}

void Quotas::Leave(const Step& step) {
  const Share* const share = LimitedShareOf(step);
  if (share == nullptr) return;
  Tenant& tenant = tenants_.at(share);
  if (step.place.has_value()) tenant.places.erase(tenant.places.find(*step.place));
  if (tenant.held_back.erase(step.order) > 0 && tenant.held_back.empty())
    holding_back_.erase(share);
  if (--tenant.steps == 0) tenants_.erase(share);
}

bool Quotas::MayGo(const Tenant& tenant, const Step& step, size_t bytes) {
  const Share& share = *step.job->share();
  return share.working_bytes + bytes <= share.most_held_bytes || tenant.places.empty() ||
         *tenant.places.begin() >= 2 * step.order;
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
  if (bytes == 0) return absl::OkStatus();
  if (Tenant& tenant = tenants_.at(share); !MayGo(tenant, *step, bytes)) {
    tenant.held_back.emplace(step->order, HeldBack{step, bytes});
    holding_back_.insert(share);
    return std::nullopt;
  }
  if (const size_t others = WorkingBytesBeside(*share, needs); others / 2 > share->most_held_bytes)
    return account.QuotaError(others + bytes, "for intermediates");
  for (Value* value : intermediates)
    value->progress().working.Set(step->job->share(), value->budget_bytes());
  return absl::OkStatus();
}

StepPtr Quotas::Release() {
  for (const Share* share : holding_back_) {
    Tenant& tenant = tenants_.at(share);
    // One at a time, or all would go for the same room.
    const StepPtr last = tenant.released.lock();
    const auto& [order, first] = *tenant.held_back.begin();
    if (last != nullptr && last->phase == Step::Phase::kReady) continue;
    if (!MayGo(tenant, *first.step, first.bytes)) continue;
    StepPtr step = std::move(tenant.held_back.extract(tenant.held_back.begin()).mapped().step);
    tenant.released = step;
    if (tenant.held_back.empty()) holding_back_.erase(share);
    return step;
  }
  return nullptr;
}

}  // namespace weir
