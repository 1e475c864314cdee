// The operators of data work, on inputs that are on the device.

#include <cmath>
#include <functional>
#include <map>
#include <string>

#include "bench/harness.h"

namespace bench {
namespace {

using weir::Axis;
using weir::DType;
using weir::Matrix;

struct DataInputs {
  Matrix Columns(int64_t begin, int64_t end) const { return Slice(x, {0, x.rows()}, {begin, end}); }
  Matrix Held(const Matrix& matrix) const { return Resident(*runtime, matrix); }
  weir::HostMatrix FirstColumn(const Matrix& matrix) const {
    return Must(runtime->Submit(Slice(matrix, {0, matrix.rows()}, {0, 1})).Get());
  }

  std::unique_ptr<weir::Runtime> runtime;
  Matrix x = Held(weir::RandomUniform(1'000'000, 32, {1, DType::kFloat}));
  Matrix square = Held(weir::RandomUniform(1024, 1024, {2, DType::kDouble}) - 0.5);
  Matrix column = Held(Columns(0, 1));
  Matrix mask = Held(Cast(Columns(1, 2) < 0.5, DType::kUint8));
  Matrix tall = Held(Slice(x, {0, 16384}));
  Matrix ids = Held(Cast(Columns(2, 3) * 999.5, DType::kInt64));
  Matrix labels = Held(Cast(Columns(3, 4) * 9.5, DType::kInt64));
  Matrix places = Held(Cast(Columns(0, 4) * 31.5, DType::kInt64));
};

const bool kRegistered = [] {
  using In = const DataInputs&;
  const std::map<std::string, std::function<Matrix(In)>> formulas = {
      {"group_sum", [](In in) { return GroupSum(in.x, in.ids, 1000); }},
      {"group_max", [](In in) { return GroupMax(in.x, in.ids, 1000); }},
      {"group_count", [](In in) { return GroupCount(in.ids, 1000); }},
      {"contingency", [](In in) { return ContingencyTable(in.ids, in.labels, 1000, 10); }},
      {"filter_rows", [](In in) { return Must(in.runtime->FilterRows(in.x, in.mask).Get()); }},
      {"unique", [](In in) { return Must(in.runtime->Unique(in.ids).Get()); }},
      {"arg_sort", [](In in) { return ArgSort(in.column); }},
      {"median", [](In in) { return Median(in.column); }},
      {"quantile_rows", [](In in) { return Quantile(in.square, 0.9, Axis::kEachRow); }},
      {"gather_along", [](In in) { return GatherAlong(in.x, in.places); }},
      {"triangle", [](In in) { return LowerTriangle(in.square); }},
      {"normal_quantile", [](In in) { return NormalQuantile(in.x); }},
      {"qr", [](In in) { return Qr(in.tall).q; }},
      {"log_det", [](In in) { return SignedLogDet(in.square).log_abs; }}};
  for (const auto& [name, formula] : formulas) {
    Register("data/" + name, 31, [formula](benchmark::State& state) {
      const DataInputs in = {CudaRuntime()};
      Measure(state, {OnWeir(*in.runtime, [&] { in.Held(formula(in)); })});
      const weir::HostMatrix actual = in.FirstColumn(formula(in));
      const DataInputs on_cpu = {Must(weir::Runtime::Create({.device = weir::DeviceKind::kCpu}))};
      const weir::HostMatrix expected = on_cpu.FirstColumn(formula(on_cpu));
      CheckNear(actual.shape().cells(), expected.shape().cells(), 0);
      for (int64_t i = 0; i < expected.rows(); ++i) {
        const double cell = expected.at(i, 0);
        if (actual.at(i, 0) != cell) CheckNear(actual.at(i, 0), cell, 1e-4 * (1 + std::abs(cell)));
      }
    });
  }
  return true;
}();

}  // namespace
}  // namespace bench
