// Making a runtime on given devices, which is how tests get the checked device into one.

#ifndef WEIR_RUNTIME_FACTORY_H_
#define WEIR_RUNTIME_FACTORY_H_

#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "device/cuda/cuda_device.h"
#include "device/device.h"
#include "weir/runtime.h"

namespace weir {

struct ChosenDevices {
  std::vector<std::unique_ptr<Device>> devices;
  std::string note;
  std::function<absl::Status()> disk_fault;                 // As in DiskOptions.
  int newest_capability = std::numeric_limits<int>::max();  // As in ModuleCache::Options.
};

// The devices that `options` ask for.
absl::StatusOr<ChosenDevices> ChooseDevices(const RuntimeOptions& options,
                                            CudaPools pools = CudaPools::kIfSupported);

struct RuntimeFactory {
  static absl::StatusOr<std::unique_ptr<Runtime>> Create(ChosenDevices chosen,
                                                         const RuntimeOptions& options);
};

}  // namespace weir

#endif  // WEIR_RUNTIME_FACTORY_H_
