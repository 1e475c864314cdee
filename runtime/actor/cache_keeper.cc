#include "runtime/actor/cache_keeper.h"

#include <algorithm>
#include <utility>

#include "runtime/stats/stats.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

CacheTier TierOf(Value& value) {
  if (value.progress().stage != Value::Stage::kSettled) return CacheTier::kInFlight;
  if (value.on_device()) return CacheTier::kDevice;
  return value.on_disk() ? CacheTier::kDisk : CacheTier::kHost;
}

}  // namespace

bool CacheKeeper::NoteLaunch(Step& step, const StepCost& cost) {
  if (cost.effort == 0) return false;
  Price(step, cost);
  return costs_.NoteLaunch(cost);
}

// The outputs may have been cached already, at the price that they had then.
void CacheKeeper::NoteTime(Step& step, const StepCost& cost, double seconds) {
  costs_.Observe(cost, seconds);
  Price(step, cost);
  for (const StepOutput& output : step.outputs) {
    if (output.value->progress().is_admitted) NoteUnclaimed(output.value);
  }
}

// Adding up the inputs would count shared ones many times over, so the dearest stands for them.
void CacheKeeper::Price(Step& step, const StepCost& cost) {
  const double seconds_per_effort = costs_.Seconds(cost) / cost.effort;
  for (const StepOutput& output : step.outputs) {
    double before = 0;
    for (size_t i = output.reads.begin; i < std::min(output.reads.end, step.inputs.size()); ++i) {
      const Value::Progress& input = step.inputs[i].value->progress();
      if (output.reads.Has(i) && input.request == step.request)
        before = std::max(before, input.seconds);
    }
    Value::Progress& progress = output.value->progress();
    progress.request = step.request;
    progress.seconds =
        before + output.effort * seconds_per_effort + output.value->provenance().host_seconds;
    output.value->priced_seconds().store(progress.seconds, std::memory_order_relaxed);
  }
}

void CacheKeeper::NoteHits(const Values& hits) {
  for (const std::shared_ptr<Value>& value : hits) {
    Value::Progress& progress = value->progress();
    ++progress.hits;
    ++hits_.reuse_hits;
    const CacheTier tier = TierOf(*value);
    ++(tier == CacheTier::kInFlight ? hits_.hits_in_flight
       : tier == CacheTier::kDevice ? hits_.hits_on_device
                                    : hits_.hits_on_host);
    if (parts_.tracer.is_on()) {
      const Clock::time_point now = Clock::now();
      parts_.tracer.Add({"cache hits", value->provenance().name, now, now, value->bytes()});
    }
    if (tier == CacheTier::kInFlight) {
      if (progress.hits_in_flight++ == 0) {
        progress.on_settled.emplace_back([this, value] {
          hits_.seconds_saved += value->progress().hits_in_flight * value->progress().seconds;
        });
      }
    } else {
      hits_.seconds_saved += progress.seconds;
    }
    if (value->is_claimed()) parts_.tiers.MarkNeeded(*value);
  }
}

bool CacheKeeper::ReleaseUnclaimed() {
  if (unclaimed_.empty()) return false;
  while (!unclaimed_.empty()) {
    std::shared_ptr<Value> value = std::move(unclaimed_.back());
    unclaimed_.pop_back();
    if (value->is_claimed()) continue;
    value->progress().working.Clear();
    const std::optional<Worth> worth =
        ValueStore::IsListed(*value) ? appraiser_.Appraise(value) : std::nullopt;
    if (worth.has_value()) {
      parts_.tiers.MarkCached(*value, *worth);
    } else if (parts_.store.UnlistIfUnclaimed(*value)) {
      Discard(std::move(value));
    }
  }
  return true;
}

void CacheKeeper::Discard(std::shared_ptr<Value> value) {
  parts_.tiers.Discard(*value);
  if (!value->has_source() || (value->bytes() < kSlowToFreeBytes && !value->has_pinned_source()))
    return;
  // Its upload may still be reading it.
  const Ticket last_upload = value->last_upload();
  parts_.timelines.WhenPassed(last_upload, [this, input = std::move(value)]() mutable {
    parts_.disposal.Execute([input = std::move(input)] {});
  });
}

bool CacheKeeper::Purge(Share& share, const absl::Status& reason) {
  const auto results = share.live_steps == 0 ? parts_.tiers.Dissolve(share) : std::nullopt;
  if (!results.has_value()) return false;
  for (const std::shared_ptr<Resident>& result : *results) {
    auto& value = static_cast<Value&>(*result);
    parts_.store.Unlist(value);
    value.progress().working.Clear();
    if (std::optional<std::shared_ptr<Share>> heir = value.owners().Heir()) {
      parts_.tiers.MoveToShare(value, *std::move(heir));
      continue;
    }
    value.Revoke(reason);
    parts_.tiers.Revoke(value);
  }
  return true;
}

void CacheKeeper::Trim(double fraction) {
  parts_.tiers.TrimCachedOnDevice(fraction);
  parts_.tiers.TrimCachedOnHost(fraction);
  if (fraction < 1) return;
  parts_.tiers.DropDemoting();
  appraiser_.Forget();
}

std::vector<CacheEntry> CacheKeeper::Entries(int device) const {
  std::vector<CacheEntry> entries;
  for (const std::shared_ptr<Value>& value : parts_.store.PeekAll()) {
    if (value->has_source()) continue;
    entries.push_back({value->provenance().name, value->shape(), value->bytes(), device,
                       TierOf(*value), value->progress().hits, value->progress().seconds,
                       value->is_claimed()});
  }
  return entries;
}

void CacheKeeper::AddTo(RuntimeStats& stats) const { Accumulate(stats, hits_); }

}  // namespace weir
