// Attention over packed sentences of one length. A request is a chain of kLayers, each taking the
// one before as its queries, so that a short one's time is not all the request's own cost.

#include <cmath>

#include "absl/strings/str_format.h"
#include "bench/harness.h"

namespace bench {
namespace {

using weir::DType;

constexpr int kLayers = 16;

struct AttentionCase {
  int64_t rows() const { return sentences * length; }
  int64_t cols() const { return heads * head_size; }

  DType dtype;
  int64_t sentences, length, heads, head_size;
  bool causal = false;
};

// The last head of the last query, which sees its whole sentence under any mask.
void CheckLastQuery(weir::Runtime& runtime, const AttentionCase& c, const weir::Matrix& queries,
                    const weir::Matrix& keys, const weir::Matrix& values,
                    const weir::Matrix& results) {
  const auto corner = [&](const weir::Matrix& x, int64_t rows) {
    return Must(
        runtime.Submit(Slice(x, {c.rows() - rows, c.rows()}, {c.cols() - c.head_size, c.cols()}))
            .Get());
  };
  const weir::HostMatrix q = corner(queries, 1);
  const weir::HostMatrix k = corner(keys, c.length);
  const weir::HostMatrix v = corner(values, c.length);
  const weir::HostMatrix result = corner(results, 1);
  std::vector<double> sums(c.head_size);
  double total = 0;
  for (int64_t key = 0; key < c.length; ++key) {
    double score = 0;
    for (int64_t j = 0; j < c.head_size; ++j) score += q.at(0, j) * k.at(key, j);
    const double weight = std::exp(score / std::sqrt(c.head_size));
    total += weight;
    for (int64_t j = 0; j < c.head_size; ++j) sums[j] += weight * v.at(key, j);
  }
  const double tolerance = c.dtype == DType::kFloat ? 1e-5 : c.dtype == DType::kHalf ? 2e-3 : 2e-2;
  for (int64_t j = 0; j < c.head_size; ++j) CheckNear(result.at(0, j), sums[j] / total, tolerance);
}

void TimeAttention(benchmark::State& state, const AttentionCase& c) {
  const auto runtime = CudaRuntime();
  const auto operand = [&](uint64_t seed) {
    return Resident(*runtime, Cast(weir::RandomNormal(c.rows(), c.cols(),
                                                      {.seed = seed, .dtype = DType::kFloat}),
                                   c.dtype));
  };
  const weir::Matrix q = operand(1);
  const weir::Matrix k = operand(2);
  const weir::Matrix v = operand(3);
  std::vector<int64_t> offsets(c.sentences + 1);
  for (int64_t i = 0; i <= c.sentences; ++i) offsets[i] = i * c.length;
  // The offsets are a new input each time, as a server's are, so there is nothing to reuse.
  const auto layers = [&](int count) {
    const weir::AttentionOptions options = {
        .heads = c.heads,
        .offsets = FromHost(weir::HostMatrix::Dense<int64_t>(c.sentences + 1, 1, offsets)),
        .causal = c.causal};
    weir::Matrix x = q;
    for (int layer = 0; layer < count; ++layer) x = Attention(x, k, v, options);
    return x;
  };
  const auto request = [&] { return Slice(layers(kLayers), {c.rows() - 1, c.rows()}); };
  Must(runtime->Prepare({request()}).Get());
  Measure(state, {{"weir_ms", [&] { Must(runtime->Submit(request()).Get()); }}});
  state.counters["layer_us"] = state.counters["weir_ms"] * 1e3 / kLayers;
  CheckLastQuery(*runtime, c, q, k, v, Resident(*runtime, layers(1)));
}

constexpr AttentionCase kAttentionCases[] = {
    {DType::kHalf, 1, 128, 12, 32},         {DType::kHalf, 32, 128, 12, 32},
    {DType::kHalf, 32, 100, 12, 26},        {DType::kHalf, 4096, 8, 12, 64},
    {DType::kHalf, 32, 512, 12, 64},        {DType::kBFloat16, 16, 577, 16, 80},
    {DType::kHalf, 4, 4096, 16, 64},        {DType::kHalf, 4, 4096, 16, 128},
    {DType::kHalf, 4, 4096, 16, 128, true}, {DType::kFloat, 32, 128, 12, 32},
    {DType::kFloat, 2, 2048, 16, 64},       {DType::kFloat, 2, 2048, 16, 128}};

const bool kRegistered = [] {
  for (const AttentionCase& c : kAttentionCases) {
    Register(absl::StrFormat("attention/%s/%dx%dx%dx%d%s", Name(c.dtype), c.sentences, c.length,
                             c.heads, c.head_size, c.causal ? "_causal" : ""),
             11, [c](benchmark::State& state) { TimeAttention(state, c); });
  }
  return true;
}();

}  // namespace
}  // namespace bench
