// Clients that each send a small request and wait for its answer, beside hand-written CUDA graphs
// with a stream for each client.

#include <cublas_v2.h>

#include <cstring>
#include <deque>

#include "bench/by_hand.h"
#include "bench/cuda_calls.h"
#include "bench/small_model.h"

namespace bench {
namespace {

constexpr int kRows = 16;

class HandWritten {
 public:
  HandWritten(const float* w1, const float* w2) : w1_(w1), w2_(w2) {
    cublasHandle_t blas = nullptr;
    Check(cublasCreate(&blas));
    blas_ = {blas, cublasDestroy};
    Check(cublasSetStream(blas, stream_.get()));
    Check(cublasSetWorkspace(blas, workspace_.get(), kWorkspace));
    Enqueue();
    Check(cudaStreamSynchronize(stream_.get()));

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t launchable = nullptr;
    Check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal));
    Enqueue();
    Check(cudaStreamEndCapture(stream_.get(), &graph));
    Check(cudaGraphInstantiate(&launchable, graph));
    Check(cudaGraphDestroy(graph));
    graph_ = {launchable, cudaGraphExecDestroy};
  }

  const float* Serve(const std::vector<float>& queries, bool as_graph) {
    std::ranges::copy(queries, in_.get());
    as_graph ? Check(cudaGraphLaunch(graph_.get(), stream_.get())) : Enqueue();
    Check(cudaStreamSynchronize(stream_.get()));
    return out_.get();
  }

 private:
  static constexpr size_t kWorkspace = 32 << 20;

  void Multiply(const float* x, const float* w, int width, float* product) {
    const float one = 1;
    const float zero = 0;
    Check(cublasSgemm(blas_.get(), CUBLAS_OP_N, CUBLAS_OP_N, width, kRows, kFeatures, &one, w,
                      width, x, kFeatures, &zero, product, width));
  }

  void Enqueue() {
    Check(cudaMemcpyAsync(q_.get(), in_.get(), kRows * kFeatures * sizeof(float),
                          cudaMemcpyHostToDevice, stream_.get()));
    Multiply(q_.get(), w1_, kFeatures, hidden_.get());
    LaunchBiasRelu(stream_.get(), hidden_.get(), kRows);
    Multiply(hidden_.get(), w2_, kClasses, scores_.get());
    LaunchSoftmax(stream_.get(), scores_.get(), kRows);
    Check(cudaMemcpyAsync(out_.get(), scores_.get(), kRows * kClasses * sizeof(float),
                          cudaMemcpyDeviceToHost, stream_.get()));
  }

  const float* const w1_;
  const float* const w2_;
  const CudaStream stream_ = NewStream();
  const std::shared_ptr<char> workspace_ = DeviceArray<char>(kWorkspace);
  const std::shared_ptr<float> in_ = PinnedArray<float>(kRows * kFeatures);
  const std::shared_ptr<float> out_ = PinnedArray<float>(kRows * kClasses);
  const std::shared_ptr<float> q_ = DeviceArray<float>(kRows * kFeatures);
  const std::shared_ptr<float> hidden_ = DeviceArray<float>(kRows * kFeatures);
  const std::shared_ptr<float> scores_ = DeviceArray<float>(kRows * kClasses);
  std::shared_ptr<cublasContext> blas_;
  std::shared_ptr<CUgraphExec_st> graph_;
};

void ServeSmall(benchmark::State& state, int clients, bool is_compiled) {
  const int each = clients == 1 ? 2000 : 1000;
  const auto runtime = CudaRuntime();
  const SmallModel model(*runtime, 1);
  const std::shared_ptr<float> w1 = OnDevice<float>(model.host_w1.values<float>());
  const std::shared_ptr<float> w2 = OnDevice<float>(model.host_w2.values<float>());
  // Each client takes turns with two queries, so that a stale answer is a wrong one.
  std::vector<std::vector<float>> queries;
  std::vector<std::vector<double>> expected;
  expected.reserve(2 * clients);
  std::deque<HandWritten> by_hand;
  for (int i = 0; i < 2 * clients; ++i)
    expected.push_back(model.Expected(queries.emplace_back(Queries(kRows, i))));
  for (int i = 0; i < clients; ++i) by_hand.emplace_back(w1.get(), w2.get());
  Must(runtime->Prepare({model.Apply(queries[0], kRows)}).Get());
  const weir::Compiled compiled =
      Must(runtime->Compile({.inputs = {{weir::kAnyRows, kFeatures, weir::DType::kFloat}}},
                            [&](auto in) { return std::vector{model.Apply(in[0])}; }));
  const auto ask = [&](const std::vector<float>& query) {
    if (is_compiled) return Must(compiled({SmallModel::Request(query, kRows)}).Get())[0];
    weir::Future<weir::HostMatrix> answer = runtime->Submit(model.Apply(query, kRows));
    return Must(std::move(answer).Get());
  };

  std::vector<Latencies> latencies;
  const auto on_weir = [&] {
    latencies.assign(clients, {});
    OnThreads(clients, [&](int client) {
      for (int i = 0; i < each; ++i) {
        const int query = 2 * client + i % 2;
        const weir::HostMatrix answer = latencies[client].Time([&] { return ask(queries[query]); });
        CheckAnswer(answer.values<float>().data(), expected[query]);
      }
    });
  };
  const auto reference = [&](bool as_graph) {
    OnThreads(clients, [&](int client) {
      for (int i = 0; i < each; ++i) {
        const int query = 2 * client + i % 2;
        CheckAnswer(by_hand[client].Serve(queries[query], as_graph), expected[query]);
      }
    });
  };
  Measure(state, {OnWeir(*runtime, on_weir),
                  {"reference_ms", [&] { reference(true); }},
                  {"without_graphs_ms", [&] { reference(false); }}});
  Latencies::Report(state, "", latencies);
  state.counters["thousands_per_s"] = clients * each / state.counters["weir_ms"];
  const weir::RuntimeStats stats = runtime->stats();
  state.counters["replayed_percent"] = 100.0 * stats.replays / stats.requests;
  state.counters["queue_p50_us"] = stats.queue_latency.Quantile(0.5) * 1e6;
  state.counters["on_lane_us"] = stats.labels.at("").seconds * 1e6 / stats.batch_sizes.count();
  state.counters["calls_per_batch"] = 1.0 * stats.batch_sizes.calls / stats.batch_sizes.count();
}

const bool kRegistered = [] {
  for (const int clients : {1, 16}) {
    const std::string name = "graphs_" + std::to_string(clients);
    Register(name, 5, [=](auto& state) { ServeSmall(state, clients, /*is_compiled=*/true); });
    Register(name + "_plain", 5,
             [=](auto& state) { ServeSmall(state, clients, /*is_compiled=*/false); });
  }
  return true;
}();

}  // namespace
}  // namespace bench
