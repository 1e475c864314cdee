// Matrices of one size, for tests that count bytes.

#ifndef WEIR_TESTS_RUNTIME_SQUARES_H_
#define WEIR_TESTS_RUNTIME_SQUARES_H_

#include <thread>
#include <vector>

#include "tests/support/runtime_test.h"

namespace weir::squares {

inline constexpr int64_t kSide = 64;
inline constexpr size_t kBytes = kSide * kSide * sizeof(double);

inline Matrix Square(double value) { return Uniformly(kSide, kSide, value); }
inline std::vector<double> All(double value) { return std::vector<double>(kSide * kSide, value); }

// Computed on the device, so it has no copy on the host.
inline Matrix Held(const TestRuntime& runtime, double value) {
  Matrix held = runtime->Materialize(Fill(kSide, kSide, value));
  EXPECT_OK(runtime->Ready(held).Get(kPatience));
  return held;
}

template <typename Condition>
bool Eventually(Condition holds) {
  for (int naps = 0; naps < 15000 && !holds(); ++naps) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return holds();
}

}  // namespace weir::squares

#endif  // WEIR_TESTS_RUNTIME_SQUARES_H_
