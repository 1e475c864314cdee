#include "runtime/factory.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "async/parallel.h"
#include "base/host_memory.h"
#include "base/status.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/cuda_libraries.h"
#include "kernels/cpu_threads.h"
#include "kernels/loading/preload.h"
#include "kernels/products/choice.h"
#include "runtime/runtime_impl.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

absl::Status CheckOptions(const RuntimeOptions& options) {
  if (options.compute_streams < 1 || options.compute_streams > 32) {
    return absl::InvalidArgumentError(
        absl::StrCat("compute_streams is ", options.compute_streams, ", and must be 1 to 32"));
  }
  for (const auto& [name, threads] :
       {std::pair("continuation_threads", options.continuation_threads),
        std::pair("cpu_threads", options.cpu_threads)}) {
    if (threads < 0 || threads > 4096)
      return absl::InvalidArgumentError(
          absl::StrCat(name, " is ", threads, ", and must be 0 to 4096"));
  }
  if (options.logical_devices < 1 || options.logical_devices > kMostDevices) {
    return absl::InvalidArgumentError(absl::StrCat("logical_devices is ", options.logical_devices,
                                                   ", and must be 1 to ", kMostDevices));
  }
  if (options.queue.requests == 0)
    return absl::InvalidArgumentError("queue.requests must be at least 1");
  if (options.memory_wait < absl::ZeroDuration() || options.memory_wait > absl::Hours(24)) {
    return absl::InvalidArgumentError("memory_wait must be from 0 to 24 hours");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<size_t>> BudgetsFor(const std::vector<DeviceInfo>& infos,
                                               const RuntimeOptions& options) {
  if (infos.size() > kMostDevices) {
    return absl::InvalidArgumentError(
        absl::StrCat("there would be ", infos.size(), " devices, and the most is ", kMostDevices));
  }
  std::vector<size_t> budgets = options.device_budgets;
  if (budgets.empty()) budgets.assign(infos.size(), options.device_memory);
  if (budgets.size() != infos.size()) {
    return absl::InvalidArgumentError(absl::StrCat("device_budgets has ", budgets.size(),
                                                   " entries, and there are ", infos.size(),
                                                   " devices"));
  }
  for (size_t i = 0; i < infos.size(); ++i) {
    const DeviceInfo& info = infos[i];
    if (budgets[i] == 0)
      budgets[i] = DefaultDeviceBudget(info.free_bytes) / options.logical_devices;
    if (budgets[i] <= info.total_bytes) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(options.device_budgets.empty() ? "device_memory is " : "device_budgets has ",
                     budgets[i], " bytes, and ", info.name, " has only ", info.total_bytes));
  }
  return budgets;
}

void Introduce(std::deque<Destination>& destinations, bool peer_copies) {
  const auto backlogs = std::make_shared<Backlogs>(destinations.size());
  for (Destination& destination : destinations) {
    destination.backlogs = backlogs;
    for (Destination& other : destinations) {
      if (&other != &destination) destination.siblings.push_back(&other);
      destination.readers[other.index] =
          &other == &destination ||
          (peer_copies && destination.actor->device().LetRead(other.actor->device()));
    }
  }
}

ProductCard CommonCard(const std::deque<Destination>& destinations) {
  const ProductCard first = CardOf(destinations[0].modules.get());
  const auto is_alike = [&](const Destination& each) {
    return CardOf(each.modules.get()) == first;
  };
  return std::ranges::all_of(destinations, is_alike) ? first : ProductCard();
}

std::unique_ptr<ModuleCache> ModulesFor(const DeviceInfo& info, const RuntimeOptions& options,
                                        int newest_capability) {
  if (info.kind != DeviceKind::kCuda) return nullptr;
  return std::make_unique<ModuleCache>(ModuleCache::Options{
      .ordinal = info.ordinal,
      .compute_capability = info.compute_capability,
      .folder = options.kernel_cache.value_or(DefaultKernelFolder()),
      .load = [ordinal = info.ordinal](
                  const ModuleSource& source,
                  const std::string& cubin) { return CudaModule::Load(ordinal, source, cubin); },
      .multiprocessors = info.multiprocessors,
      .newest_capability = newest_capability});
}

}  // namespace

absl::StatusOr<ChosenDevices> ChooseDevices(const RuntimeOptions& options, CudaPools pools) {
  WEIR_RETURN_IF_ERROR(CheckOptions(options));
  if (options.device == DeviceKind::kCuda)
    WEIR_RETURN_IF_ERROR(Annotate(LoadCudaLibraries(), "cannot use CUDA"));
  ChosenDevices chosen;
  const absl::StatusOr<int> count = options.device == DeviceKind::kCpu ? 0 : CountCudaDevices();
  const bool falls_back = options.device == DeviceKind::kAuto && options.gpus.empty() &&
                          absl::IsNotFound(count.status());
  if (options.device == DeviceKind::kCpu || falls_back) {
    chosen.note = count.status().message();
    for (int i = 0; i < options.logical_devices; ++i) chosen.devices.push_back(CreateCpuDevice());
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
    for (int i = 0; i < options.logical_devices; ++i) {
      WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Device> device, CreateCudaDevice(ordinal, pools));
      // Libraries add in another order on another model, and a matrix has one value.
      const bool is_alike =
          chosen.devices.empty() || device->Describe().name == chosen.devices[0]->Describe().name;
      if (is_alike || !options.gpus.empty()) chosen.devices.push_back(std::move(device));
    }
  }
  return chosen;
}

absl::StatusOr<std::unique_ptr<Runtime>> RuntimeFactory::Create(ChosenDevices chosen,
                                                                const RuntimeOptions& options) {
  WEIR_RETURN_IF_ERROR(CheckOptions(options));
  WEIR_RETURN_IF_ERROR(SetUpCpuThreads(options.cpu_threads));
  const auto executor = std::make_shared<ThreadPool>(
      options.continuation_threads > 0 ? options.continuation_threads : CoreCount());
  const auto disposal = std::make_shared<Disposal>(executor);
  const size_t host_budget = options.host_memory.value_or(DefaultHostPart(UsableHostBytes()));
  // Code takes device memory, so it is loaded before a default budget is set.
  for (const std::unique_ptr<Device>& device : chosen.devices) Preload(*device);
  std::vector<DeviceInfo> infos(chosen.devices.size());
  std::ranges::transform(chosen.devices, infos.begin(), &Device::Describe);
  WEIR_ASSIGN_OR_RETURN(const std::vector<size_t> budgets, BudgetsFor(infos, options));
  std::deque<Destination> destinations;
  for (int index = 0; index < std::ssize(infos); ++index) {
    const size_t budget = budgets[index];
    const DeviceActor::Options actor_options = {
        .index = index,
        .budget = budget,
        .host_budget = host_budget / chosen.devices.size(),
        .disk = {options.spill_folder,
                 options.spill_folder.empty() ? 0 : options.disk_memory / chosen.devices.size(),
                 chosen.disk_fault},
        .eviction = options.eviction,
        .cache_budget = std::min(options.cache_memory.value_or(DefaultCacheBudget(budget)), budget),
        .cache_policy = options.cache_policy,
        .compute_streams = options.compute_streams,
        .memory_wait = absl::ToChronoNanoseconds(options.memory_wait),
        .may_capture = options.capture,
        .executor = executor,
        .disposal = disposal};
    Destination& destination = destinations.emplace_back();
    destination.index = index;
    destination.info = infos[index];
    destination.rates = chosen.devices[index]->rates();
    const bool shares_card = index > 0 && infos[index - 1].ordinal == infos[index].ordinal;
    destination.modules = shares_card ? destinations[index - 1].modules
                                      : ModulesFor(infos[index], options, chosen.newest_capability);
    WEIR_ASSIGN_OR_RETURN(destination.actor,
                          DeviceActor::Create(std::move(chosen.devices[index]), actor_options));
  }
  Introduce(destinations, options.peer_copies);
  PlanOptions plan = {.rewrites = options.rewrites,
                      .fusion = options.fusion,
                      .batching = options.batching,
                      .reuse = options.reuse,
                      .most_nodes = options.max_graph_nodes};
  plan.slab_bytes = std::ranges::min(budgets) / kSlabsInBudget;
  plan.largest_budget = std::ranges::max(budgets);
  for (const Destination& destination : destinations)
    plan.effort_per_second = std::min(plan.effort_per_second, destination.rates.compute);
  plan.card = CommonCard(destinations);
  auto submitter = std::make_shared<Submitter>(
      Submitter::Options{plan, options.replay, options.queue,
                         absl::ToChronoNanoseconds(options.memory_wait), executor, disposal},
      std::move(destinations));
  return std::unique_ptr<Runtime>(
      new Runtime(std::make_shared<Runtime::Impl>(std::move(submitter), std::move(chosen.note))));
}

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Create(const RuntimeOptions& options) {
  return CatchExceptions([&]() -> absl::StatusOr<std::unique_ptr<Runtime>> {
    WEIR_RETURN_IF_ERROR(CheckNotInherited());
    WEIR_ASSIGN_OR_RETURN(ChosenDevices chosen, ChooseDevices(options));
    return RuntimeFactory::Create(std::move(chosen), options);
  });
}

}  // namespace weir
