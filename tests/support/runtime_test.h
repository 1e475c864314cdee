// A fixture that runs each test on the CPU, on the checked device and on a GPU.

#ifndef WEIR_TESTS_SUPPORT_RUNTIME_TEST_H_
#define WEIR_TESTS_SUPPORT_RUNTIME_TEST_H_

#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "device/device.h"
#include "tests/support/matchers.h"
#include "weir/weir.h"

namespace weir {

class Checker;

enum class TestDevice : uint8_t { kCpu, kChecked, kCuda };

// Skips the test if there is no GPU, or fails it under --require_gpu. For SetUp().
void NeedGpu();

// While one lives, each new TestRuntime chooses the kernels that a card of this compute capability
// would get, if its own is newer.
class AsOlderCard {
 public:
  explicit AsOlderCard(int capability);
  ~AsOlderCard();

 private:
  const int previous_;
};

// A runtime that, on the checked device, fails the test if it raced or leaked.
class TestRuntime {
 public:
  explicit TestRuntime(TestDevice device, RuntimeOptions options = {}, uint64_t seed = 1,
                       const Rates& checked_rates = {});
  ~TestRuntime();

  Runtime& operator*() const { return *runtime_; }
  Runtime* operator->() const { return runtime_.get(); }
  Checker& checker(int device = 0) const { return *checkers_[device]; }  // Only if checked.

  // Fails rather than hangs. Under --logical_devices, it takes the devices in turn.
  absl::StatusOr<HostMatrix> Get(const Matrix& matrix) const;
  // Row-major, as doubles. An error fails the test.
  std::vector<double> Cells(const Matrix& matrix) const;
  double Scalar(const Matrix& matrix) const;
  // How many steps with this name have been launched.
  int64_t Steps(const std::string& name) const;

 private:
  std::vector<std::shared_ptr<Checker>> checkers_;
  mutable std::atomic<int> turns_ = 0;
  std::unique_ptr<Runtime> runtime_;
};

class RuntimeTest : public testing::TestWithParam<TestDevice> {
 protected:
  void SetUp() override;

  // One with default options, made when first asked for.
  TestRuntime& runtime();
  absl::StatusOr<HostMatrix> Get(const Matrix& matrix) { return runtime().Get(matrix); }
  std::vector<double> Cells(const Matrix& matrix) { return runtime().Cells(matrix); }
  double Scalar(const Matrix& matrix) { return runtime().Scalar(matrix); }

 private:
  std::unique_ptr<TestRuntime> runtime_;
};

std::string TestDeviceName(const testing::TestParamInfo<TestDevice>& info);

#define WEIR_ON_EVERY_DEVICE(suite)                                                        \
  INSTANTIATE_TEST_SUITE_P(                                                                \
      , suite, testing::Values(TestDevice::kCpu, TestDevice::kChecked, TestDevice::kCuda), \
      TestDeviceName)

inline constexpr absl::Duration kPatience = absl::Seconds(120);

// What malloc has handed out. 0 if a sanitizer has replaced it.
size_t HeapBytes();

// `cells` are converted to `dtype`.
HostMatrix HostOf(int64_t rows, int64_t cols, const std::vector<double>& cells,
                  DType dtype = DType::kDouble);
Matrix MatrixFrom(std::initializer_list<std::vector<double>> rows, DType dtype = DType::kDouble);
// An input with `value` in every cell. Unlike Fill(), it takes memory.
Matrix Uniformly(int64_t rows, int64_t cols, double value, DType dtype = DType::kDouble);
// Uniform in [-1, 1).
HostMatrix RandomHost(int64_t rows, int64_t cols, uint64_t seed, DType dtype = DType::kDouble);

// A sparse matrix that is not sorted and free of duplicates fails the test.
std::vector<double> CellsOf(const HostMatrix& matrix);
bool BitEqual(const HostMatrix& a, const HostMatrix& b);

// Each cell within `tolerance` times the larger of 1 and its expected size. NaN matches NaN.
testing::AssertionResult Near(const std::vector<double>& actual,
                              const std::vector<double>& expected, double tolerance = 0);

}  // namespace weir

#endif  // WEIR_TESTS_SUPPORT_RUNTIME_TEST_H_
