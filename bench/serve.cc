// 16 clients ask for relu(X W1) W2 q, for one of 256 matrices X and a fresh q, while W1 is
// replaced. Each case runs beside a runtime with reuse off.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "bench/harness.h"

namespace bench {
namespace {

using weir::HostMatrix;
using weir::Matrix;

constexpr int kClients = 16;
constexpr int kMatrices = 256;
constexpr int64_t kRows = 4096;
constexpr int64_t kWide = 1024;
constexpr int64_t kNarrow = 128;
constexpr int64_t kRequestsPerVersion = 10000;
constexpr std::array<int64_t, 2> kCheckedRows = {0, kRows - 1};

// The row that is added to X. The cache can tell that one from the host will never come back, once
// its Matrix is gone. It cannot tell that of a seeded one, and so fills up.
enum class Shift : uint8_t { kNone, kFromHost, kSeeded };

Matrix Uniform(int64_t rows, int64_t cols, uint64_t seed) {
  return weir::RandomUniform(
      rows, cols, {.seed = seed, .dtype = weir::DType::kFloat, .low = -0.5, .high = 0.5});
}

HostMatrix HostVector(int64_t rows, int64_t cols, uint64_t seed) {
  std::minstd_rand random(seed + 1);
  std::vector<float> cells(rows * cols);
  for (float& cell : cells) cell = std::uniform_real_distribution(-0.5F, 0.5F)(random);
  return HostMatrix::Dense(rows, cols, std::move(cells));
}

class Service {
 public:
  Service(const weir::RuntimeOptions& options, Shift shift, int64_t requests)
      : runtime_(CudaRuntime(options)),
        shift_(shift),
        served_(requests),
        w2_(Random(kWide, kNarrow, weir::DType::kFloat, 1)) {
    std::vector<double> popularity;
    for (int i = 0; i < kMatrices; ++i) {
      xs_.push_back(Resident(*runtime_, Uniform(kRows, kWide, i)));
      popularity.push_back(1.0 / (i + 1));
    }
    std::mt19937_64 random(1);
    std::discrete_distribution zipf(popularity.begin(), popularity.end());
    for (Served& request : served_) request.matrix = zipf(random);
    for (int64_t i = 0; i < requests; i += kRequestsPerVersion)
      w1s_.push_back(Random(kWide, kWide, weir::DType::kFloat, 2 + i));
  }

  weir::Runtime& runtime() { return *runtime_; }

  void Run() {
    first_seed_ += std::ssize(served_);
    products_before_ = Products();
    weir::Variable w1(FromHost(w1s_[0]));
    const Matrix w2 = FromHost(w2_);
    std::atomic<int64_t> next = 0;
    std::atomic<int64_t> announced = 0;
    std::atomic<int64_t> published = 0;
    const auto serve = [&] {
      for (int64_t i = next++; i < std::ssize(served_); i = next++) {
        if (i > 0 && i % kRequestsPerVersion == 0) {
          w1.Assign(FromHost(w1s_[++announced])).Get(absl::InfiniteDuration()).IgnoreError();
          ++published;
        }
        Served& request = served_[i];
        request.oldest = published;
        const Matrix weights = w1.Snapshot();
        request.newest = announced;
        const Matrix x =
            shift_ == Shift::kNone ? xs_[request.matrix] : xs_[request.matrix] + ShiftOf(i);
        const absl::StatusOr<HostMatrix> answer =
            runtime_->Submit(MatMul(MatMul(Relu(MatMul(x, weights)), w2), FromHost(QueryOf(i))))
                .Get();
        request.status = answer.status();
        if (answer.ok())
          request.cells = {answer->at(kCheckedRows[0], 0), answer->at(kCheckedRows[1], 0)};
      }
    };
    std::vector<std::jthread> clients(kClients);
    for (std::jthread& client : clients) client = std::jthread(serve);
  }

  // Checks the last run on the host: both ends of an answer must come from one version of W1 that
  // was current during its request. Gives the large products for each distinct (matrix, version).
  double Check() {
    const int64_t products = Products() - products_before_;
    std::set<std::pair<int, int64_t>> pairs;
    for (const Served& request : served_) Must(request.status);
    for (int64_t i = 0; i < std::ssize(served_); i += shift_ == Shift::kNone ? 1 : 50) {
      int64_t version = served_[i].oldest;
      while (version <= served_[i].newest && !Matches(i, version)) ++version;
      if (version > served_[i].newest)
        throw std::runtime_error("an answer matches no version of W1");
      pairs.emplace(served_[i].matrix, version);
    }
    // Each request has the product with q. The other two come together.
    return static_cast<double>(products - std::ssize(served_)) / 2 /
           static_cast<double>(pairs.size());
  }

 private:
  struct Served {
    int matrix = 0;
    int64_t oldest = 0, newest = 0;
    absl::Status status;
    std::array<double, 2> cells = {};
  };

  int64_t Products() const {
    weir::RuntimeStats stats = runtime_->stats();
    return stats.operators["MatMul"].steps + stats.operators["MatMul+Relu"].steps;
  }

  HostMatrix QueryOf(int64_t request) const {
    return HostVector(kNarrow, 1, first_seed_ + request);
  }

  Matrix ShiftOf(int64_t request) const {
    const uint64_t seed = first_seed_ + request;
    return shift_ == Shift::kSeeded ? Uniform(1, kWide, seed)
                                    : FromHost(HostVector(1, kWide, seed));
  }

  bool Matches(int64_t request, int64_t version) {
    const Served& served = served_[request];
    for (size_t end = 0; end < kCheckedRows.size(); ++end) {
      std::vector<double>& hidden = hidden_[{served.matrix, version, end}];
      if (hidden.empty() || shift_ != Shift::kNone) {
        Matrix row = Slice(xs_[served.matrix], {kCheckedRows[end], kCheckedRows[end] + 1});
        if (shift_ != Shift::kNone) row = row + ShiftOf(request);
        const HostMatrix cells = Must(runtime_->Submit(row).Get());
        hidden = Times({cells.values<float>().begin(), cells.values<float>().end()}, w1s_[version]);
        for (double& cell : hidden) cell = std::max(cell, 0.0);
        hidden = Times(hidden, w2_);
      }
      if (!(std::abs(Times(hidden, QueryOf(request))[0] - served.cells[end]) < 0.01)) return false;
    }
    return true;
  }

  const std::unique_ptr<weir::Runtime> runtime_;
  const Shift shift_;
  std::vector<Served> served_;
  std::vector<Matrix> xs_;
  std::vector<HostMatrix> w1s_;
  const HostMatrix w2_;
  int64_t first_seed_ = kMatrices;
  int64_t products_before_ = 0;
  std::map<std::tuple<int, int64_t, size_t>, std::vector<double>> hidden_;
};

void Serve(benchmark::State& state, Shift shift, int64_t requests, size_t budget) {
  Service reusing({.device_memory = budget}, shift, requests);
  Service plain({.device_memory = budget, .reuse = false}, shift, requests);
  Measure(state, {OnWeir(reusing.runtime(), [&] { reusing.Run(); }),
                  {"reference_ms", [&] { plain.Run(); }}});
  const double products = reusing.Check();
  plain.Check();
  if (shift != Shift::kNone) return;
  state.counters["products_per_pair"] = products;
  if (products > 1.1) throw std::runtime_error("the large product ran too often");
}

constexpr size_t kGiB = size_t{1} << 30;

const bool kRegistered =
    Register("serve_reuse", 3,
             [](benchmark::State& state) {
               Serve(state, Shift::kNone, 2 * kRequestsPerVersion, 24 * kGiB);
             }) &&
    Register("serve_no_reuse/host_row", 5,
             [](benchmark::State& state) { Serve(state, Shift::kFromHost, 2000, 6 * kGiB); }) &&
    Register("serve_no_reuse/seeded_row", 5,
             [](benchmark::State& state) { Serve(state, Shift::kSeeded, 2000, 6 * kGiB); });

}  // namespace
}  // namespace bench
