#include <algorithm>
#include <array>

#include "async/parallel.h"
#include "base/dtype.h"
#include "kernels/function_kernel.h"
#include "kernels/norms/norms.h"
#include "kernels/norms/standardizer.h"
#include "kernels/widest_vectors.h"

namespace weir {
namespace {

// In several sums at once, which the compiler keeps in vectors.
template <typename T, typename Term>
SumPair<double> SumOverRow(const T* row, int64_t cols, Term term) {
  constexpr int kLanes = 8;
  std::array<double, kLanes> first = {};
  std::array<double, kLanes> second = {};
  const auto add = [&](int64_t col, int64_t count) {
    for (int lane = 0; lane < count; ++lane) {
      const SumPair<double> terms = term(static_cast<double>(row[col + lane]));
      first[lane] += terms.first;
      second[lane] += terms.second;
    }
  };
  int64_t col = 0;
  for (; col + kLanes <= cols; col += kLanes) add(col, kLanes);
  add(col, cols - col);
  SumPair<double> sums = {};
  for (int lane = 0; lane < kLanes; ++lane)
    sums = {sums.first + first[lane], sums.second + second[lane]};
  return sums;
}

template <typename T, bool kCentres>
WEIR_WIDEST_VECTORS void NormalizeRow(const T* x, int64_t cols, const T* scale, const T* shift,
                                      double epsilon, T* __restrict to) {
  const Standardizer<double, kCentres> standardize(
      [&](auto term) { return SumOverRow(x, cols, term); }, cols, epsilon);
  for (int64_t col = 0; col < cols; ++col) {
    const double scaled = standardize(static_cast<double>(x[col])) * scale[col];
    to[col] = static_cast<T>(kCentres ? scaled + shift[col] : scaled);
  }
}

template <typename T, bool kCentres>
void NormalizeRows(const KernelArgs& args, int64_t stride, double epsilon) {
  const View& result = args.outputs[0];
  const int64_t cols = result.cols;
  const T* const scale = args.inputs[1].as<T>();
  const T* const shift = args.inputs.back().as<T>();
  ParallelFor(cols > 0 ? result.rows : 0, (1 << 14) / (cols + 1) + 1,
              [&](int64_t begin, int64_t end) {
                for (int64_t row = begin; row < end; ++row) {
                  NormalizeRow<T, kCentres>(args.inputs[0].as<T>() + row * stride, cols, scale,
                                            shift, epsilon, result.as<T>() + row * cols);
                }
              });
}

}  // namespace

std::unique_ptr<Kernel> MakeCpuNorm(const KernelSpec& spec) {
  const auto normalize = WithTypeIn<kAllFloatingTypes>(spec.inputs[0].dtype, [&]<typename T>(T) {
    return spec.inputs.size() > 2 ? &NormalizeRows<T, true> : &NormalizeRows<T, false>;
  });
  return KernelOf(spec, [normalize, stride = spec.StrideOf(0), attrs = spec.attrs<NormAttrs>()](
                            const StreamContext&, const KernelArgs& args) {
    normalize(args, stride, attrs.epsilon());
    return absl::OkStatus();
  });
}

}  // namespace weir
