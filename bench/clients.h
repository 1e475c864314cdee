// Threads that send requests, as a server's would.

#ifndef WEIR_BENCH_CLIENTS_H_
#define WEIR_BENCH_CLIENTS_H_

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "bench/harness.h"

namespace bench {

using Clock = std::chrono::steady_clock;

// For one thread, until they are merged.
class Latencies {
 public:
  void Add(Clock::time_point start) {
    microseconds_.push_back(
        std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  auto Time(auto work) {
    const Clock::time_point start = Clock::now();
    auto result = work();
    Add(start);
    return result;
  }

  static void Report(benchmark::State& state, const std::string& prefix,
                     const std::vector<Latencies>& parts) {
    std::vector<double> all;
    for (const Latencies& part : parts)
      all.insert(all.end(), part.microseconds_.begin(), part.microseconds_.end());
    std::ranges::sort(all);
    state.counters[prefix + "p50_us"] = all.at(all.size() / 2);
    state.counters[prefix + "p99_us"] = all.at(all.size() * 99 / 100);
  }

 private:
  alignas(64) std::vector<double> microseconds_;
};

// The first result, of a compiled call or of a plain one.
// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it is used in the same statement.
inline const weir::HostMatrix& FirstOf(const weir::HostMatrix& result) { return result; }
inline const weir::HostMatrix& FirstOf(const std::vector<weir::HostMatrix>& all) { return all[0]; }

inline void CheckSameBits(const weir::HostMatrix& actual, const weir::HostMatrix& expected) {
  if (actual.shape() != expected.shape() ||
      std::memcmp(actual.cells().get(), expected.cells().get(), actual.shape().bytes()) != 0)
    throw std::runtime_error("wrong answer: " + actual.ToString() + ", not " + expected.ToString());
}

// What each of `count` requests gets alone. Results that are materialised are never batched.
inline std::vector<weir::HostMatrix> AnswersAlone(
    weir::Runtime& runtime, size_t count, const std::function<weir::Matrix(size_t)>& request) {
  std::vector<weir::HostMatrix> answers(count);
  for (size_t i = 0; i < count; ++i)
    answers[i] = Must(runtime.Submit(runtime.Materialize(request(i))).Get());
  return answers;
}

struct Load {
  int threads;
  int open;  // Requests that each thread has unanswered.
  int each;  // In all.
};

// `ask(i)` sends request i, which must get `expected[i]`, bit for bit. Sets "weir_ms" to the time
// of a thousand requests.
void MeasureClients(benchmark::State& state, weir::Runtime& runtime, const Load& load,
                    const std::vector<weir::HostMatrix>& expected, auto ask) {
  std::vector<Latencies> latencies;
  const auto client = [&](int thread) {
    const auto index = [&](int turn) { return (thread * 131 + turn * 7) % expected.size(); };
    std::vector<decltype(ask(0))> open(load.open);
    std::vector<Clock::time_point> starts(load.open);
    for (int turn = 0; turn < load.each + load.open; ++turn) {
      const int slot = turn % load.open;
      if (turn >= load.open) {
        CheckSameBits(FirstOf(Must(std::move(open[slot]).Get())),
                      expected[index(turn - load.open)]);
        latencies[thread].Add(starts[slot]);
      }
      if (turn >= load.each) continue;
      starts[slot] = Clock::now();
      open[slot] = ask(index(turn));
    }
  };
  weir::RuntimeStats before;
  Measure(state, {{"weir_ms", [&] { OnThreads(load.threads, client); },
                   [&] {
                     latencies.assign(load.threads, {});
                     before = runtime.stats();
                   }}});
  state.counters["weir_ms"] = state.counters["weir_ms"] * 1000 / (load.threads * load.each);
  state.counters["thousands_per_s"] = 1000 / state.counters["weir_ms"];
  Latencies::Report(state, "", latencies);
  const weir::RuntimeStats after = runtime.stats();
  const auto calls = static_cast<double>(load.threads * load.each);
  state.counters["calls_per_batch"] =
      calls / std::max<double>(after.batch_sizes.count() - before.batch_sizes.count(), 1);
  state.counters["replayed_percent"] =
      100 * static_cast<double>(after.replays - before.replays) / calls;
}

}  // namespace bench

#endif  // WEIR_BENCH_CLIENTS_H_
