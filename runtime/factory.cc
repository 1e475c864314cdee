#include "runtime/factory.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/host_memory.h"
#include "base/status.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/cuda_device.h"
#include "runtime/runtime_impl.h"

namespace weir {
namespace {

absl::Status CheckOptions(const RuntimeOptions& options) {
  if (options.compute_streams < 1 || options.compute_streams > 32) {
    return absl::InvalidArgumentError(
        absl::StrCat("compute_streams is ", options.compute_streams, ", and must be 1 to 32"));
  }
  if (options.continuation_threads < 0 || options.continuation_threads > 4096) {
    return absl::InvalidArgumentError(absl::StrCat(
        "continuation_threads is ", options.continuation_threads, ", and must be 0 to 4096"));
  }
  if (options.queue.requests == 0)
    return absl::InvalidArgumentError("queue.requests must be at least 1");
  if (options.memory_wait < absl::ZeroDuration() || options.memory_wait > absl::Hours(24)) {
    return absl::InvalidArgumentError("memory_wait must be from 0 to 24 hours");
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> BudgetFor(const DeviceInfo& info, const RuntimeOptions& options) {
  if (options.device_memory == 0) return info.free_bytes / 10 * 8;
  if (options.device_memory <= info.total_bytes) return options.device_memory;
  return absl::InvalidArgumentError(absl::StrCat("device_memory is ", options.device_memory,
                                                 " bytes, and ", info.name, " has only ",
                                                 info.total_bytes));
}

std::unique_ptr<ModuleCache> ModulesFor(const DeviceInfo& info, const RuntimeOptions& options) {
  if (info.kind != DeviceKind::kCuda) return nullptr;
  return std::make_unique<ModuleCache>(ModuleCache::Options{
      .ordinal = info.ordinal,
      .compute_capability = info.compute_capability,
      .folder = options.kernel_cache.value_or(DefaultKernelFolder()),
      .load = [ordinal = info.ordinal](const ModuleSource& source, const std::string& cubin) {
        return CudaModule::Load(ordinal, source, cubin);
      }});
}

}  // namespace

absl::StatusOr<ChosenDevices> ChooseDevices(const RuntimeOptions& options) {
  ChosenDevices chosen;
  const absl::StatusOr<int> count = options.device == DeviceKind::kCpu ? 0 : CountCudaDevices();
  const bool falls_back = options.device == DeviceKind::kAuto && options.gpus.empty() &&
                          absl::IsNotFound(count.status());
  if (options.device == DeviceKind::kCpu || falls_back) {
    chosen.note = count.status().message();
    chosen.devices.push_back(CreateCpuDevice());
    return chosen;
  }
  WEIR_RETURN_IF_ERROR(Annotate(count.status(), "cannot use CUDA"));
  std::vector<int> ordinals = options.gpus;
  if (ordinals.empty()) {
    ordinals.resize(*count);
    std::iota(ordinals.begin(), ordinals.end(), 0);
  }
  for (int ordinal : ordinals) {
    if (ordinal < 0 || ordinal >= *count || std::ranges::count(ordinals, ordinal) > 1) {
      return absl::InvalidArgumentError(absl::StrCat(
          "gpus names ", ordinal, ", and may name each of 0 to ", *count - 1, " at most once"));
    }
    WEIR_ASSIGN_OR_RETURN(chosen.devices.emplace_back(), CreateCudaDevice(ordinal));
  }
  return chosen;
}

absl::StatusOr<std::unique_ptr<Runtime>> RuntimeFactory::Create(ChosenDevices chosen,
                                                                const RuntimeOptions& options) {
  WEIR_RETURN_IF_ERROR(CheckOptions(options));
  auto impl = std::make_shared<Runtime::Impl>();
  impl->plan_options = {.rewrites = options.rewrites,
                        .fusion = options.fusion,
                        .batching = options.batching,
                        .reuse = options.reuse,
                        .most_nodes = options.max_graph_nodes};
  impl->replays = options.replay;
  impl->intake = std::make_shared<Intake>(options.queue);
  impl->own_account = std::make_shared<Account>(impl->intake);
  impl->note = std::move(chosen.note);
  impl->executor = std::make_shared<ArenaExecutor>(
      options.continuation_threads > 0 ? options.continuation_threads : CoreCount());
  impl->desk = std::make_shared<LeaseDesk>(
      impl->executor, [self = impl.get()](const std::vector<Matrix>& results, int device) {
        return self->Hold(results, {.device = device});
      });
  const size_t host_budget = options.host_memory.value_or(UsableHostBytes() / 4);
  for (std::unique_ptr<Device>& device : chosen.devices) {
    const DeviceInfo info = device->Describe();
    WEIR_ASSIGN_OR_RETURN(const size_t budget, BudgetFor(info, options));
    const DeviceActor::Options actor_options = {
        .index = static_cast<int>(impl->destinations.size()),
        .budget = budget,
        .host_budget = host_budget / chosen.devices.size(),
        .disk = {options.spill_folder,
                 options.spill_folder.empty() ? 0 : options.disk_memory / chosen.devices.size(),
                 chosen.disk_fault},
        .eviction = options.eviction,
        .cache_budget = std::min(options.cache_memory.value_or(budget / 2), budget),
        .cache_policy = options.cache_policy,
        .compute_streams = options.compute_streams,
        .memory_wait = absl::ToChronoNanoseconds(options.memory_wait),
        .may_capture = options.capture,
        .executor = impl->executor};
    Destination& destination = impl->destinations.emplace_back();
    destination.info = info;
    destination.modules = ModulesFor(info, options);
    WEIR_ASSIGN_OR_RETURN(destination.actor, DeviceActor::Create(std::move(device), actor_options));
  }
  return std::unique_ptr<Runtime>(new Runtime(std::move(impl)));
}

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Create(const RuntimeOptions& options) {
  return CatchExceptions([&]() -> absl::StatusOr<std::unique_ptr<Runtime>> {
    WEIR_RETURN_IF_ERROR(CheckNotInherited());
    WEIR_ASSIGN_OR_RETURN(ChosenDevices chosen, ChooseDevices(options));
    return RuntimeFactory::Create(std::move(chosen), options);
  });
}

}  // namespace weir
