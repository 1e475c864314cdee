// Weir's side of the survey, as C functions for weir_side.py. Each gives an error's text, or null.

#include <algorithm>
#include <cstring>
#include <memory>

#include "absl/time/clock.h"
#include "bench/survey/operators.h"

namespace {

using weir::DType;
using weir::HostMatrix;
using weir::Matrix;

struct Survey {
  std::unique_ptr<weir::Runtime> runtime;
  std::vector<Matrix> operands, results;
  std::string error;
};

Survey& Current() {
  static auto* const survey = new Survey;
  return *survey;
}

const char* Report(const absl::Status& status) {
  return status.ok() ? nullptr : (Current().error = status.ToString()).c_str();
}

absl::Status Await(absl::Span<const Matrix> held) {
  absl::Status status;
  for (const Matrix& matrix : held) status.Update(Current().runtime->Ready(matrix).Get());
  return status;
}

const char* AddOperand(const HostMatrix& host, int dtype) {
  const Matrix cells = Cast(weir::FromHost(host), static_cast<DType>(dtype));
  return Report(Await({Current().operands.emplace_back(Current().runtime->Materialize(cells))}));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// It has no cache, so that each run computes all that it needs.
const char* SurveyStart(bool is_on_gpu, int threads) {
  auto runtime =
      weir::Runtime::Create({.device = is_on_gpu ? weir::DeviceKind::kCuda : weir::DeviceKind::kCpu,
                             .gpus = is_on_gpu ? std::vector{0} : std::vector<int>(),
                             .reuse = false,
                             .cpu_threads = threads});
  if (!runtime.ok()) return Report(runtime.status());
  Current().runtime = *std::move(runtime);
  return nullptr;
}

const char* SurveyClear() {
  Current().operands.clear();
  Current().results.clear();
  return nullptr;
}

// The cells are copied, and cast from the type `given`.
const char* SurveyAddDense(int dtype, int64_t rows, int64_t cols, int given, const char* cells) {
  const weir::Shape shape = {rows, cols, static_cast<DType>(given)};
  const auto copy = std::make_shared<std::vector<char>>(cells, cells + shape.bytes());
  return AddOperand(HostMatrix::Shared(shape, {copy, copy->data()}), dtype);
}

const char* SurveyAddSparse(int dtype, int64_t rows, int64_t cols, const int64_t* offsets,
                            const int64_t* columns, const double* values) {
  return AddOperand(
      HostMatrix::Csr<double>(rows, cols, {offsets, offsets + rows + 1},
                              {columns, columns + offsets[rows]}, {values, values + offsets[rows]}),
      dtype);
}

// Times building the graph, computing it and waiting for it. The results stay on the device.
const char* SurveyRun(const char* name, const int64_t* numbers, int64_t count, double* seconds,
                      int64_t* result_bytes) {
  Survey& survey = Current();
  const auto found = bench::SurveyedOperators().find(name);
  if (found == bench::SurveyedOperators().end()) return Report(absl::NotFoundError(name));
  survey.results.clear();
  const absl::Time start = absl::Now();
  survey.results =
      survey.runtime->Materialize(found->second(survey.operands, absl::MakeSpan(numbers, count)));
  const absl::Status status = Await(survey.results);
  *seconds = absl::ToDoubleSeconds(absl::Now() - start);
  *result_bytes = 0;
  for (const Matrix& result : survey.results) *result_bytes += result.shape().bytes();
  return Report(status);
}

// Every `step`th cell of the first result. A sparse one is first multiplied by 1, 2, 3...
const char* SurveySample(int64_t step, int64_t count, double* cells) {
  Matrix all = Current().results[0];
  if (all.is_sparse()) all = MatMul(Cast(all, DType::kDouble), weir::Sequence(all.cols(), 1));
  const Matrix some = GatherRows(Reshape(all, all.shape().cells(), 1),
                                 weir::Sequence(count, 0, step, DType::kInt64));
  const absl::StatusOr<HostMatrix> sample =
      Current().runtime->Submit(Cast(some, DType::kDouble)).Get();
  if (sample.ok()) std::ranges::copy(sample->values<double>(), cells);
  return Report(sample.status());
}

}  // extern "C"
#pragma GCC visibility pop
