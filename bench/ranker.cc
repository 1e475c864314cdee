// One row a request through a network of four layers, with host data in and out.

#include <array>
#include <cmath>
#include <deque>
#include <optional>
#include <random>

#include "absl/strings/str_cat.h"
#include "bench/clients.h"

namespace bench {
namespace {

using weir::DType;
using weir::HostMatrix;
using weir::Matrix;

constexpr size_t kDistinctRows = 512;
constexpr Load kEightBy32 = {8, 32, 16000};

struct Network {
  std::vector<int64_t> widths = {512, 2048, 2048, 1024, 1};
  DType dtype = DType::kHalf;
  int64_t rows = 1;  // Of a request.
};

class Ranker {
 public:
  explicit Ranker(const Network& network, const weir::RuntimeOptions& options = {})
      : runtime_(CudaRuntime(options)) {
    uint64_t seed = 0;
    const auto draw = [&](int64_t rows, int64_t cols) {
      return weir::RandomNormal(rows, cols, {++seed, network.dtype});
    };
    for (size_t i = 0; i + 1 < network.widths.size(); ++i) {
      const int64_t width = network.widths[i + 1];
      layers_.push_back(
          {Resident(*runtime_, draw(network.widths[i], width) / std::sqrt(network.widths[i])),
           Resident(*runtime_, draw(1, width))});
    }
    while (requests_.size() < kDistinctRows)
      requests_.push_back(Must(runtime_->Submit(draw(network.rows, network.widths[0])).Get()));
    expected_ = AnswersAlone(*runtime_, kDistinctRows,
                             [&](size_t i) { return Score(FromHost(requests_[i])); });
    for (size_t i = 0; i < 4; ++i) CheckNear(expected_[i].at(0, 0), OnHost(requests_[i]), 5e-3);
    compiled_ =
        Must(runtime_->Compile({.inputs = {{weir::kAnyRows, network.widths[0], network.dtype}},
                                .typical_rows = {network.rows}},
                               [this](auto in) { return std::vector{Score(in[0])}; }));
  }

  weir::Runtime& runtime() const { return *runtime_; }
  const std::vector<HostMatrix>& expected() const { return expected_; }
  auto Call(size_t i) const { return (*compiled_)({requests_[i]}); }
  auto Submit(size_t i) const { return runtime_->Submit(Score(FromHost(requests_[i]))); }

 private:
  Matrix Score(Matrix x) const {
    for (const auto& layer : layers_) {
      const Matrix sums = MatMul(x, layer[0]) + layer[1];
      x = &layer == &layers_.back() ? Sigmoid(sums) : Relu(sums);
    }
    return x;
  }

  double OnHost(const HostMatrix& request) const {
    const auto floats = [&](const Matrix& matrix) {
      return Must(runtime_->Submit(Cast(matrix, DType::kFloat)).Get());
    };
    std::vector<double> row(request.cols());
    for (int64_t j = 0; j < request.cols(); ++j) row[j] = request.at(0, j);
    for (const auto& [weights, bias] : layers_) {
      if (&weights != layers_[0].data())
        std::ranges::transform(row, row.begin(), [](double cell) { return std::max(cell, 0.0); });
      row = Times(row, floats(weights));
      const HostMatrix shift = floats(bias);
      std::ranges::transform(row, shift.values<float>(), row.begin(), std::plus());
    }
    return 1 / (1 + std::exp(-row[0]));
  }

  const std::unique_ptr<weir::Runtime> runtime_;
  std::vector<std::array<Matrix, 2>> layers_;
  std::vector<HostMatrix> requests_, expected_;
  std::optional<weir::Compiled> compiled_;
};

void Serve(benchmark::State& state, const Network& network, bool is_compiled, const Load& load) {
  const Ranker ranker(network);
  if (is_compiled) {
    MeasureClients(state, ranker.runtime(), load, ranker.expected(),
                   [&](size_t i) { return ranker.Call(i); });
  } else {
    MeasureClients(state, ranker.runtime(), load, ranker.expected(),
                   [&](size_t i) { return ranker.Submit(i); });
  }
}

// One thread that waits for each answer, with batching and without.
void Lone(benchmark::State& state, bool is_compiled) {
  const Ranker with({});
  const Ranker without({}, {.batching = false});
  const auto thousand = [is_compiled](const Ranker& ranker) {
    for (size_t turn = 0; turn < 1000; ++turn) {
      const size_t i = turn % kDistinctRows;
      CheckSameBits(is_compiled ? Must(ranker.Call(i).Get())[0] : Must(ranker.Submit(i).Get()),
                    ranker.expected()[i]);
    }
  };
  Measure(state,
          {{"weir_ms", [&] { thousand(with); }}, {"reference_ms", [&] { thousand(without); }}});
}

// Requests arrive at random, whether or not earlier ones have been answered. A latency counts from
// when its request was due.
std::vector<Latencies> Arrivals(const Ranker& ranker, double per_second, double seconds) {
  const int threads = kEightBy32.threads;
  std::vector<Latencies> latencies(threads);
  OnThreads(threads, [&](int thread) {
    struct Open {
      size_t index;
      Clock::time_point due;
      weir::Future<std::vector<HostMatrix>> answer;
    };
    std::mt19937_64 random(thread);
    std::exponential_distribution<double> gap(per_second / threads);
    const auto after = [](Clock::time_point time, double later) {
      return time +
             std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(later));
    };
    std::deque<Open> open;
    const Clock::time_point end = after(Clock::now(), seconds);
    for (Clock::time_point due = after(Clock::now(), gap(random)); due < end || !open.empty();) {
      if (!open.empty() && open.front().answer.IsReady()) {
        CheckSameBits(Must(std::move(open.front().answer).Get())[0],
                      ranker.expected()[open.front().index]);
        latencies[thread].Add(open.front().due);
        open.pop_front();
      } else if (due < end && Clock::now() >= due) {
        const size_t index = random() % kDistinctRows;
        open.push_back({index, due, ranker.Call(index)});
        due = after(due, gap(random));
      }
    }
  });
  return latencies;
}

void UnderLoad(benchmark::State& state) {
  const Ranker ranker({});
  MeasureClients(state, ranker.runtime(), kEightBy32, ranker.expected(),
                 [&](size_t i) { return ranker.Call(i); });
  const double capacity = 1000 * state.counters["thousands_per_s"];
  for (const int percent : {1, 5, 10, 25, 50, 75, 90})
    Latencies::Report(state, absl::StrCat("at_", percent, "_"),
                      Arrivals(ranker, capacity * percent / 100, 0.5));
}

const bool kRegistered = [] {
  const auto add = [](const std::string& name, const Network& network, bool is_compiled,
                      Load load) {
    Register(name, 5, [=](benchmark::State& state) { Serve(state, network, is_compiled, load); });
  };
  add("ranker_serve", {}, true, kEightBy32);
  add("ranker_serve_plain", {}, false, {8, 32, 8000});
  add("ranker_serve_float", {.dtype = DType::kFloat}, true, {8, 32, 8000});
  add("ranker_serve_odd", {{300, 1001, 77, 1}, DType::kBFloat16, 7}, true, {5, 9, 8000});
  Register("ranker_lone/compiled", 9, [](auto& state) { Lone(state, true); });
  Register("ranker_lone/plain", 9, [](auto& state) { Lone(state, false); });
  return Register("ranker_load", 5, UnderLoad);
}();

}  // namespace
}  // namespace bench
