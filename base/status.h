// Passing statuses up, and turning exceptions into them.

#ifndef WEIR_BASE_STATUS_H_
#define WEIR_BASE_STATUS_H_

#include <exception>
#include <new>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

#define WEIR_RETURN_IF_ERROR(expression)                                \
  do {                                                                  \
    if (::absl::Status weir_status = (expression); !weir_status.ok()) { \
      return weir_status;                                               \
    }                                                                   \
  } while (false)

#define WEIR_JOIN_TOKENS(a, b) a##b
#define WEIR_JOIN(a, b) WEIR_JOIN_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define WEIR_ASSIGN_OR_RETURN(target, ...)                                                      \
  auto WEIR_JOIN(weir_result, __LINE__) = (__VA_ARGS__);                                        \
  if (!WEIR_JOIN(weir_result, __LINE__).ok()) return WEIR_JOIN(weir_result, __LINE__).status(); \
  target = *std::move(WEIR_JOIN(weir_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace weir {

// `status` with "context: " before its message. OK stays OK.
inline absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

// Calls `body`, which returns a Status or StatusOr, and reports an exception the same way.
template <typename Body>
auto CatchExceptions(Body&& body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of host memory");
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::resource_unavailable_try_again)
      return absl::ResourceExhaustedError("the system has run out of threads");
    return absl::UnknownError(absl::StrCat("exception: ", error.what()));
  } catch (const std::exception& error) {
    return absl::UnknownError(absl::StrCat("exception: ", error.what()));
  } catch (...) {
    return absl::UnknownError("exception of unknown type");
  }
}

}  // namespace weir

#endif  // WEIR_BASE_STATUS_H_
