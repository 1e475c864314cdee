// The small request of the serving benchmarks: softmax(relu(q W1 + 0.1) W2).

#ifndef WEIR_BENCH_SMALL_MODEL_H_
#define WEIR_BENCH_SMALL_MODEL_H_

#include <algorithm>
#include <cmath>
#include <vector>

#include "bench/clients.h"

namespace bench {

inline constexpr int kFeatures = 256;
inline constexpr int kClasses = 64;

struct SmallModel {
  SmallModel(weir::Runtime& runtime, uint64_t seed)
      : host_w1(Random(kFeatures, kFeatures, weir::DType::kFloat, 2 * seed)),
        host_w2(Random(kFeatures, kClasses, weir::DType::kFloat, 2 * seed + 1)),
        w1(Resident(runtime, weir::FromHost(host_w1))),
        w2(Resident(runtime, weir::FromHost(host_w2))) {}

  // The cells are copied, as a server's would be.
  static weir::HostMatrix Request(const std::vector<float>& queries, int64_t rows) {
    return weir::HostMatrix::Dense(
        rows, kFeatures, std::vector(queries.begin(), queries.begin() + rows * kFeatures));
  }
  weir::Matrix Apply(const weir::Matrix& q) const {
    return Softmax(MatMul(Relu(MatMul(q, w1) + 0.1), w2));
  }
  weir::Matrix Apply(const std::vector<float>& queries, int64_t rows) const {
    return Apply(FromHost(Request(queries, rows)));
  }

  // The first row's, on the host.
  std::vector<double> Expected(const std::vector<float>& queries) const {
    std::vector<double> hidden = Times({queries.begin(), queries.begin() + kFeatures}, host_w1);
    for (double& cell : hidden) cell = std::max(cell + 0.1, 0.0);
    std::vector<double> weights = Times(hidden, host_w2);
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight);
    for (double& weight : weights) weight /= total;
    return weights;
  }

  weir::HostMatrix host_w1, host_w2;
  weir::Matrix w1, w2;
};

inline std::vector<float> Queries(int64_t rows, uint64_t seed) {
  const weir::HostMatrix cells = Random(rows, kFeatures, weir::DType::kFloat, 1000 + seed);
  return {cells.values<float>().begin(), cells.values<float>().end()};
}

inline void CheckAnswer(const float* answer, const std::vector<double>& expected) {
  for (int j = 0; j < kClasses; ++j) CheckNear(answer[j], expected[j], 1e-4);
}

}  // namespace bench

#endif  // WEIR_BENCH_SMALL_MODEL_H_
