#include "kernels/loading/preload.h"

#include <map>
#include <mutex>

#include "absl/time/clock.h"
#include "base/status.h"
#include "device/cuda/cuda_loading.h"
#include "device/cuda/cuda_status.h"
#include "kernels/anchors.h"
#include "kernels/loading/warm_libraries.h"

namespace weir {
namespace {

Preloaded LoadCard(Device& device, int ordinal) {
  const ScopedCudaThread scope(ordinal);
  Preloaded done;
  const absl::Time start = absl::Now();
  for (const void* anchor : Anchors()) {
    const absl::StatusOr<int> kernels = LoadKernelsBeside(anchor);
    done.kernels += kernels.value_or(0);
    done.status.Update(kernels.status());
  }
  done.own_time = absl::Now() - start;
  done.status.Update(CatchExceptions([&] { return WarmLibraries(device); }));
  done.library_time = absl::Now() - start - done.own_time;
  return done;
}

}  // namespace

Preloaded Preload(Device& device) {
  const DeviceInfo info = device.Describe();
  if (info.kind != DeviceKind::kCuda) return {};
  struct Cards {
    std::mutex mutex;
    std::map<int, Preloaded> by_ordinal;
  };
  static auto* const cards = new Cards;
  const std::scoped_lock lock(cards->mutex);
  const auto [card, is_new] = cards->by_ordinal.try_emplace(info.ordinal);
  if (is_new) card->second = LoadCard(device, info.ordinal);
  return card->second;
}

}  // namespace weir
