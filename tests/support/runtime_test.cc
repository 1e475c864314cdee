#include "tests/support/runtime_test.h"

#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <stdexcept>
#include <utility>

#include "absl/flags/flag.h"
#include "base/shape.h"
#include "device/checked/checked_device.h"
#include "device/cuda/cuda_device.h"
#include "runtime/factory.h"

ABSL_FLAG(bool, require_gpu, false, "Fail, rather than skip, a GPU test that finds no GPU");
ABSL_FLAG(int, logical_devices, 1, "The least that each runtime has");
ABSL_FLAG(int, newest_capability, 1000, "Runs the kernels, as PTX, of a card no newer than this");
ABSL_FLAG(bool, memory_pools, true, "If not, allocates as on a GPU that has no memory pools");

namespace weir {

AsOlderCard::AsOlderCard(int capability) : previous_(absl::GetFlag(FLAGS_newest_capability)) {
  absl::SetFlag(&FLAGS_newest_capability, std::min(previous_, capability));
}

AsOlderCard::~AsOlderCard() { absl::SetFlag(&FLAGS_newest_capability, previous_); }

void NeedGpu() {
  const absl::Status found = CountCudaDevices().status();
  if (found.ok()) return;
  if (absl::GetFlag(FLAGS_require_gpu)) FAIL() << found;
  GTEST_SKIP() << "needs a GPU: " << found.message();
}

TestRuntime::TestRuntime(TestDevice device, RuntimeOptions options, uint64_t seed,
                         const Rates& checked_rates) {
  options.logical_devices = std::max(options.logical_devices, absl::GetFlag(FLAGS_logical_devices));
  options.device = device == TestDevice::kCuda ? DeviceKind::kCuda : DeviceKind::kCpu;
  if (!options.kernel_cache.has_value()) options.kernel_cache = testing::TempDir() + "weir-kernels";
  ChosenDevices checked;
  for (int i = 0; device == TestDevice::kChecked && i < options.logical_devices; ++i) {
    checkers_.push_back(
        std::make_shared<Checker>(seed + 1000 * i, i > 0 ? checkers_[0].get() : nullptr));
    checkers_[i]->SetRates(checked_rates);
    checked.disk_fault = [checker = checkers_[0]] { return checker->InjectDiskFault(); };
    checked.devices.push_back(CreateCheckedDevice(checkers_[i]));
  }
  const CudaPools pools =
      absl::GetFlag(FLAGS_memory_pools) ? CudaPools::kIfSupported : CudaPools::kNever;
  auto chosen = !checkers_.empty() ? std::move(checked) : ChooseDevices(options, pools);
  if (!chosen.ok()) throw std::runtime_error(chosen.status().ToString());
  chosen->newest_capability = absl::GetFlag(FLAGS_newest_capability);
  auto created = RuntimeFactory::Create(*std::move(chosen), options);
  if (!created.ok()) throw std::runtime_error(created.status().ToString());
  runtime_ = *std::move(created);
}

TestRuntime::~TestRuntime() {
  const std::vector<DeviceInfo> devices = runtime_->devices();
  const std::vector<RuntimeStats> stats = runtime_->device_stats();
  runtime_.reset();
  for (size_t i = 0; i < devices.size(); ++i) {
    EXPECT_LE(stats[i].peak_device_bytes, devices[i].budget_bytes);
    if (checkers_.empty()) continue;
    EXPECT_THAT(checkers_[i]->violations(), testing::IsEmpty());
    EXPECT_LE(checkers_[i]->peak_bytes(), devices[i].budget_bytes);
    EXPECT_EQ(checkers_[i]->live_bytes(), 0);
    EXPECT_EQ(checkers_[i]->live_host_bytes(), 0);
  }
}

absl::StatusOr<HostMatrix> TestRuntime::Get(const Matrix& matrix) const {
  const int devices = absl::GetFlag(FLAGS_logical_devices);
  return runtime_
      ->Submit(matrix, {.device = devices > 1 ? std::optional(++turns_ % devices) : std::nullopt})
      .Get(kPatience);
}

std::vector<double> TestRuntime::Cells(const Matrix& matrix) const {
  const absl::StatusOr<HostMatrix> result = Get(matrix);
  EXPECT_OK(result);
  if (!result.ok()) return {};
  EXPECT_EQ(ToString(result->shape()), ToString(matrix.shape()));
  return CellsOf(*result);
}

double TestRuntime::Scalar(const Matrix& matrix) const {
  const std::vector<double> cells = Cells(matrix);
  EXPECT_EQ(cells.size(), 1);
  return cells.empty() ? -12345 : cells[0];
}

int64_t TestRuntime::Steps(const std::string& name) const {
  return runtime_->stats().operators[name].steps;
}

void RuntimeTest::SetUp() {
  if (GetParam() == TestDevice::kCuda) NeedGpu();
}

TestRuntime& RuntimeTest::runtime() {
  if (runtime_ == nullptr) runtime_ = std::make_unique<TestRuntime>(GetParam());
  return *runtime_;
}

std::string TestDeviceName(const testing::TestParamInfo<TestDevice>& info) {
  return std::array{"Cpu", "Checked", "Cuda"}[static_cast<int>(info.param)];
}

size_t HeapBytes() { return mallinfo().uordblks + mallinfo().hblkhd; }

HostMatrix HostOf(int64_t rows, int64_t cols, const std::vector<double>& cells, DType dtype) {
  return WithCellType(dtype, [&]<typename T>(T) {
    return HostMatrix::Dense(rows, cols, std::vector<T>(cells.begin(), cells.end()));
  });
}

Matrix MatrixFrom(std::initializer_list<std::vector<double>> rows, DType dtype) {
  std::vector<double> cells;
  for (const std::vector<double>& row : rows) cells.insert(cells.end(), row.begin(), row.end());
  return FromHost(HostOf(std::ssize(rows), std::ssize(*rows.begin()), cells, dtype));
}

Matrix Uniformly(int64_t rows, int64_t cols, double value, DType dtype) {
  return FromHost(HostOf(rows, cols, std::vector<double>(rows * cols, value), dtype));
}

HostMatrix RandomHost(int64_t rows, int64_t cols, uint64_t seed, DType dtype) {
  std::mt19937_64 random(seed);
  std::vector<double> cells(rows * cols);
  for (double& cell : cells) cell = std::uniform_real_distribution(-1.0, 1.0)(random);
  return HostOf(rows, cols, cells, dtype);
}

std::vector<double> CellsOf(const HostMatrix& matrix) {
  if (matrix.is_sparse()) {
    std::vector<double> cells(matrix.shape().cells());
    for (int64_t row = 0; row < matrix.rows(); ++row) {
      int64_t previous = -1;
      for (int64_t i = matrix.offset(row); i < matrix.offset(row + 1);
           previous = matrix.column(i++)) {
        EXPECT_TRUE(previous < matrix.column(i) && matrix.column(i) < matrix.cols())
            << "entry " << i;
        cells.at(row * matrix.cols() + matrix.column(i)) = matrix.at(row, matrix.column(i));
      }
    }
    EXPECT_EQ(matrix.offset(0), 0);
    EXPECT_EQ(matrix.offset(matrix.rows()), matrix.shape().entries);
    return cells;
  }
  return WithCellType(matrix.dtype(), [&]<typename T>(T) {
    return std::vector<double>(matrix.values<T>().begin(), matrix.values<T>().end());
  });
}

bool BitEqual(const HostMatrix& a, const HostMatrix& b) {
  return a.shape() == b.shape() &&
         (a.shape().cells() == 0 ||
          std::memcmp(a.cells().get(), b.cells().get(), a.shape().bytes()) == 0);
}

testing::AssertionResult Near(const std::vector<double>& actual,
                              const std::vector<double>& expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " cells, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i];
    const double e = expected[i];
    if (a == e || (std::isnan(a) && std::isnan(e))) continue;
    if (std::isfinite(e) && std::abs(a - e) <= tolerance * std::max(1.0, std::abs(e))) continue;
    return testing::AssertionFailure() << "cell " << i << " is " << a << ", not " << e;
  }
  return testing::AssertionSuccess();
}

}  // namespace weir
