// How placement scales, on checked devices that sleep through modelled times. It needs no GPU.
// 16 clients each ask for three products of 2 ms with shared weights, on rows that take 0.2 ms to
// upload. The reference is one device.

#include <atomic>

#include "bench/harness.h"
#include "device/checked/checked_device.h"
#include "runtime/factory.h"

namespace bench {
namespace {

constexpr int64_t kSide = 32;

class Service {
 public:
  explicit Service(int devices) {
    weir::ChosenDevices chosen;
    std::shared_ptr<weir::Checker> checker;
    for (int i = 0; i < devices; ++i) {
      checker = std::make_shared<weir::Checker>(i, checker.get());
      checker->SetRates({.host = 4e7, .peer = 4e7});
      checker->ModelTimes(std::chrono::milliseconds(2));
      chosen.devices.push_back(CreateCheckedDevice(checker));
    }
    // A replayed request would be one launch.
    runtime_ = Must(weir::RuntimeFactory::Create(std::move(chosen),
                                                 {.logical_devices = devices, .replay = false}));
    weights_ = Resident(*runtime_, weir::Fill(kSide, kSide, 1.0 / kSide));
  }

  void Run() const {
    std::atomic<int> next = 0;
    OnThreads(16, [&](int) {
      for (int i = next++; i < 200; i = next++) {
        weir::Matrix x =
            FromHost(weir::HostMatrix::Dense(kSide, kSide, std::vector<double>(kSide * kSide, i)));
        for (int layer = 0; layer < 3; ++layer) x = MatMul(x, weights_);
        CheckNear(Must(runtime_->Submit(x).Get()).at(0, 0), i, 0);
      }
    });
  }

 private:
  std::unique_ptr<weir::Runtime> runtime_;
  weir::Matrix weights_;
};

void Scale(benchmark::State& state, int devices) {
  const Service several(devices);
  const Service one(1);
  Measure(state, {{"weir_ms", [&] { several.Run(); }}, {"reference_ms", [&] { one.Run(); }}});
}

const bool kRegistered =
    Register("modelled_devices/2", 3, [](benchmark::State& state) { Scale(state, 2); }) &&
    Register("modelled_devices/4", 3, [](benchmark::State& state) { Scale(state, 4); });

}  // namespace
}  // namespace bench
