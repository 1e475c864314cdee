// Reading JSON without building its tree, which could take many times the text's memory.

#ifndef WEIR_IO_JSON_WALK_H_
#define WEIR_IO_JSON_WALK_H_

#include <string>
#include <string_view>
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "nlohmann/json.hpp"

namespace weir {

// The keys that lead to a value from the top. An array's element adds an empty one.
using JsonPath = absl::Span<const std::string>;

// Calls `visit` for each value, in order, until one call fails. An object or an array is given as
// an empty one, before what is in it. Text that is malformed or nested deeply is InvalidArgument.
absl::Status WalkJson(std::string_view text,
                      absl::FunctionRef<absl::Status(JsonPath, nlohmann::json&)> visit);

}  // namespace weir

#endif  // WEIR_IO_JSON_WALK_H_
