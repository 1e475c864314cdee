// GoogleTest, with assertions about statuses.

#ifndef WEIR_TESTS_SUPPORT_MATCHERS_H_
#define WEIR_TESTS_SUPPORT_MATCHERS_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace weir {

inline absl::Status StatusIn(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusIn(const absl::StatusOr<T>& result) {
  return result.status();
}

// Whether `result` has this code, and a message that contains `text`.
template <typename T>
testing::AssertionResult Fails(const T& result, absl::StatusCode code, std::string_view text) {
  const absl::Status status = StatusIn(result);
  if (status.code() == code && status.message().find(text) != std::string_view::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "got " << status << ", wanted " << code << " with " << text;
}

}  // namespace weir

#define ASSERT_OK(result) ASSERT_EQ(::weir::StatusIn(result), ::absl::OkStatus())
#define EXPECT_OK(result) EXPECT_EQ(::weir::StatusIn(result), ::absl::OkStatus())

#endif  // WEIR_TESTS_SUPPORT_MATCHERS_H_
