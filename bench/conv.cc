// A convolution and both its gradients: 64 images of 64 x 56 x 56 floats, and 64 filters of 3 x 3.

#include <random>

#include "bench/harness.h"
#include "weir/dnn.h"

namespace bench {
namespace {

constexpr int64_t kImages = 64;
constexpr int64_t kChannels = 64;
constexpr int64_t kSide = 56;
constexpr int64_t kCells = kChannels * kSide * kSide;

double Padded(const weir::HostMatrix& images, int64_t image, int64_t channel, int64_t i,
              int64_t j) {
  const bool is_inside = i >= 0 && i < kSide && j >= 0 && j < kSide;
  return is_inside ? images.at(image, (channel * kSide + i) * kSide + j) : 0;
}

void Conv(benchmark::State& state) {
  const auto runtime = CudaRuntime();
  const weir::HostMatrix x = Random(kImages, kCells, weir::DType::kFloat, 1);
  const weir::HostMatrix w = Random(kChannels, kChannels * 9, weir::DType::kFloat, 2);
  const weir::HostMatrix dy = Random(kImages, kCells, weir::DType::kFloat, 3);
  const weir::Tensor images = {Resident(*runtime, FromHost(x)), kChannels, kSide, kSide};
  const weir::Tensor filters = {Resident(*runtime, FromHost(w)), kChannels, 3, 3};
  const weir::Tensor upstream = images.With(Resident(*runtime, FromHost(dy)));
  const weir::ConvOptions options = {.padding = {1, 1}};
  std::vector<weir::Matrix> results;
  const auto pass = [&] {
    results =
        runtime->Materialize({Conv2d(images, filters, options).matrix,
                              Conv2dInputGradient(images, filters, upstream, options).matrix,
                              Conv2dFilterGradient(images, filters, upstream, options).matrix});
    for (const weir::Matrix& result : results) Must(runtime->Ready(result).Get());
  };
  Contender contender = OnWeir(*runtime, pass);
  contender.before = [&, empty_cache = contender.before] {
    results.clear();
    empty_cache();
  };
  Measure(state, {contender});

  const std::vector<weir::HostMatrix> answers = Must(WhenAll(runtime->Submit(results)).Get());
  std::mt19937_64 random(4);
  const auto draw = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  for (int sample = 0; sample < 100; ++sample) {
    const int64_t image = draw(kImages);
    const int64_t channel = draw(kChannels);
    const int64_t i = draw(kSide);
    const int64_t j = draw(kSide);
    double forward = 0;
    double backward = 0;
    for (int64_t cell = 0; cell < kChannels * 9; ++cell) {
      const int64_t down = cell % 9 / 3 - 1;
      const int64_t across = cell % 3 - 1;
      forward += w.at(channel, cell) * Padded(x, image, cell / 9, i + down, j + across);
      backward += w.at(cell / 9, channel * 9 + cell % 9) *
                  Padded(dy, image, cell / 9, i - down, j - across);
    }
    CheckNear(Padded(answers[0], image, channel, i, j), forward, 1e-4);
    CheckNear(Padded(answers[1], image, channel, i, j), backward, 1e-4);
    const int64_t cell = draw(kChannels * 9);
    double by_filter = 0;
    for (int64_t at = 0; at < kImages * kSide * kSide; ++at) {
      const int64_t n = at / (kSide * kSide);
      const int64_t row = at / kSide % kSide;
      by_filter += Padded(dy, n, channel, row, at % kSide) *
                   Padded(x, n, cell / 9, row + cell % 9 / 3 - 1, at % kSide + cell % 3 - 1);
    }
    CheckNear(answers[2].at(channel, cell), by_filter, 2e-2);
  }
}

const bool kRegistered = Register("conv", 51, Conv);

}  // namespace
}  // namespace bench
