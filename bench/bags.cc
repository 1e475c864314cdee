// Embedding bags. A case is named TYPE/ROWSxWIDTH/BAGSxMEAN_LENGTH, and then any of:
//   _zipf      the chance of the nth commonest id is about 1/n
//   _uneven    the nth longest bag has 1/n of the ids of the longest
//   _weighted
//   _max       in place of a sum
//   _served    the ids, offsets and weights come from the host, and the result goes there

#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "bench/harness.h"

namespace bench {
namespace {

using weir::DType;
using weir::HostMatrix;
using weir::Matrix;

HostMatrix BagOffsets(int64_t bags, int64_t mean, bool is_uneven) {
  std::vector<int64_t> offsets = {0};
  for (int64_t i = 0; i < bags; ++i) {
    const int64_t length = is_uneven ? bags * mean / 10 / (1 + i * 7919 % bags)
                                     : 1 + (mean - 1 + i * 7919) % (2 * mean - 1);
    offsets.push_back(offsets.back() + length);
  }
  return HostMatrix::Dense(bags + 1, 1, std::move(offsets));
}

// The common ids are scattered over the table.
Matrix BagIds(int64_t count, int64_t rows, bool is_skewed) {
  const Matrix draws = weir::RandomUniform(count, 1, {.seed = 2});
  return Mod(Cast(is_skewed ? Pow(rows, draws) : draws * rows, DType::kInt64) * 1000003, rows);
}

void Bags(benchmark::State& state, const std::string& name) {
  const auto has = [&](const char* word) { return absl::StrContains(name, word); };
  const std::vector<std::string> words = absl::StrSplit(name, absl::ByAnyChar("/x_"));
  const auto number = [&](int i) -> int64_t { return std::stoll(words[i]); };
  const DType dtype = words[0] == "half" ? DType::kHalf : DType::kFloat;
  const int64_t bags = number(3);
  const bool is_weighted = has("_weighted");
  const bool takes_max = has("_max");

  const auto runtime = CudaRuntime();
  const auto on_host = [&](const Matrix& x) { return Must(runtime->Submit(x).Get()); };
  const Matrix table = Resident(*runtime, weir::RandomNormal(number(1), number(2), {1, dtype}));
  const HostMatrix offsets = BagOffsets(bags, number(4), has("_uneven"));
  const int64_t count = offsets.values<int64_t>().back();
  const HostMatrix ids = on_host(BagIds(count, table.rows(), has("_zipf")));
  const HostMatrix weights = on_host(weir::RandomUniform(is_weighted ? count : 0, 1, {3, dtype}));
  const auto build = [&](const Matrix& some, const Matrix& boundaries, const auto& factors) {
    Matrix rows = GatherRows(table, some);
    if (is_weighted) rows = rows * factors();
    return takes_max ? SegmentMax(rows, boundaries) : SegmentSum(rows, boundaries);
  };
  const auto serve = [&] {
    return on_host(build(FromHost(ids), FromHost(offsets), [&] { return FromHost(weights); }));
  };
  if (has("_served")) {
    Measure(state, {{"weir_ms", serve}});
  } else {
    const std::vector<Matrix> held =
        runtime->Materialize({FromHost(ids), FromHost(offsets), FromHost(weights)});
    Measure(state, {OnWeir(*runtime, [&] {
              Resident(*runtime, build(held[0], held[1], [&] { return held[2]; }));
            })});
  }

  const weir::Range last = {offsets.values<int64_t>()[bags - 1], count};
  Matrix rows = GatherRows(table, Slice(FromHost(ids), last));
  if (is_weighted) rows = rows * Slice(FromHost(weights), last);
  rows = Cast(rows, DType::kDouble);
  const HostMatrix exact =
      on_host(takes_max ? Max(rows, weir::Axis::kEachCol) : Sum(rows, weir::Axis::kEachCol));
  const HostMatrix result = serve();
  const double error = dtype == DType::kHalf ? 1e-3 : 1e-6;
  for (int64_t j = 0; j < table.cols(); ++j)
    CheckNear(result.at(bags - 1, j), exact.at(0, j), error * (1 + std::abs(exact.at(0, j))));
}

const bool kRegistered = [] {
  for (const std::string name : {"float/4000000x128/16384x32",
                                 "float/4000000x128/16384x32_zipf",
                                 "half/4000000x128/16384x32",
                                 "half/4000000x128/16384x32_zipf_weighted",
                                 "float/20000000x16/131072x20",
                                 "half/20000000x16/131072x20_zipf",
                                 "float/1000000x512/4096x80_weighted",
                                 "half/1000000x512/4096x80_zipf",
                                 "float/4000000x37/32768x50_zipf",
                                 "half/2000000x301/8192x24_weighted",
                                 "float/4000000x64/1000000x1",
                                 "half/4000000x100/500000x1_zipf",
                                 "float/4000000x96/256x4000",
                                 "half/4000000x64/4096x2000_zipf",
                                 "float/4000000x128/16384x32_uneven",
                                 "half/4000000x256/16384x32_max",
                                 "float/4000000x128/2048x10",
                                 "float/4000000x64/1x30_served",
                                 "half/4000000x128/32x20_weighted_served",
                                 "float/4000000x32/256x1_zipf_served"})
    Register("bags/" + name, absl::StrContains(name, "_served") ? 1001 : 31,
             [name](benchmark::State& state) { Bags(state, name); });
  return true;
}();

}  // namespace
}  // namespace bench
