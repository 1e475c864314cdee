// The methods of Runtime that say what it has and what it has done.

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "runtime/runtime_impl.h"
#include "runtime/stats/reports.h"
#include "runtime/stats/stats.h"

namespace weir {

Future<std::vector<CacheEntry>> Runtime::ListCache() {
  std::vector<Future<std::vector<CacheEntry>>> listed;
  listed.reserve(impl_->submitter->destinations().size());
  for (Destination& destination : impl_->submitter->destinations())
    listed.push_back(destination.actor->ListCache());
  return WhenAll(std::move(listed)).Then([](std::vector<std::vector<CacheEntry>> devices) {
    std::vector<CacheEntry> all;
    for (std::vector<CacheEntry>& entries : devices)
      std::ranges::move(entries, std::back_inserter(all));
    std::ranges::sort(all, std::greater(),
                      [](const CacheEntry& entry) { return std::tie(entry.bytes, entry.name); });
    return all;
  });
}

std::vector<DeviceInfo> Runtime::devices() const {
  std::vector<DeviceInfo> devices;
  for (const Destination& destination : impl_->submitter->destinations()) {
    DeviceInfo& info = devices.emplace_back(
        CheckNotInherited().ok() ? destination.actor->device().Describe() : destination.info);
    info.budget_bytes = destination.actor->budget();
    info.note = impl_->note;
    if (CheckNotInherited().ok()) info.health = destination.actor->health();
  }
  return devices;
}

absl::Status Runtime::health() const {
  WEIR_RETURN_IF_ERROR(CheckNotInherited());
  for (const Destination& destination : impl_->submitter->destinations())
    WEIR_RETURN_IF_ERROR(destination.actor->health());
  return impl_->submitter->is_shut_down() ? ShutDownError() : absl::OkStatus();
}

void Runtime::StartTrace(size_t most_events) {
  for (Destination& destination : impl_->submitter->destinations())
    destination.actor->StartTrace(most_events);
}

Future<std::string> Runtime::StopTrace() {
  std::vector<Future<Trace>> traces;
  std::vector<DeviceInfo> devices;
  for (Destination& destination : impl_->submitter->destinations()) {
    traces.push_back(destination.actor->StopTrace());
    devices.push_back(destination.info);
  }
  return WhenAll(std::move(traces)).Then([devices](std::vector<Trace> all) {
    return ChromeTrace(std::move(all), devices);
  });
}

std::vector<RuntimeStats> Runtime::device_stats() const {
  std::vector<RuntimeStats> all(impl_->submitter->destinations().size());
  if (!CheckNotInherited().ok()) return all;
  absl::flat_hash_set<const ModuleCache*> counted = {nullptr};
  for (Destination& destination : impl_->submitter->destinations()) {
    RuntimeStats& stats = all[destination.index] = destination.actor->Stats();
    stats.plans = destination.executables.plans();
    if (counted.insert(destination.modules.get()).second)
      stats.compilations = destination.modules->compilations();
  }
  return all;
}

RuntimeStats Runtime::stats() const {
  RuntimeStats total;
  if (!CheckNotInherited().ok()) return total;
  impl_->submitter->own_account()->intake().AddTo(total);
  for (const RuntimeStats& part : device_stats()) Accumulate(total, part);
  return total;
}

}  // namespace weir
