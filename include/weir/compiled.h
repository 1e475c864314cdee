// A function that is built, planned and loaded once. See Runtime::Compile and docs/serving.md.

#ifndef WEIR_COMPILED_H_
#define WEIR_COMPILED_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "weir/future.h"
#include "weir/host_matrix.h"
#include "weir/lease.h"
#include "weir/matrix.h"
#include "weir/submit_options.h"
#include "weir/table.h"
#include "weir/tenant.h"

#pragma GCC visibility push(default)
namespace weir {

// For the rows of an input that may have any number.
inline constexpr int64_t kAnyRows = -1;

// The function gets a matrix for each of these, in this order.
struct CompileOptions {
  std::vector<Shape> inputs;        // Host matrices, which each call brings.
  std::vector<DType> scalars;       // Numbers, which each call brings. They are 1 x 1.
  std::vector<Variable> variables;  // A call sees their versions of one moment.
  std::vector<LiveTable> tables;    // Of one snapshot each: its columns, and then `live`.

  // For each input, the rows of a typical call, which the function is first tried with. By default
  // kAnyRows is tried as 2. Give them if the inputs' rows differ, as with tokens and offsets.
  std::vector<int64_t> typical_rows;
  // Calls will have this `device` and `reuse`. Others work too, and are planned when they come.
  SubmitOptions typical_options;
};

// One of a call's inputs or scalars.
class Argument {
 public:
  Argument(HostMatrix input) : value_(std::move(input)) {}  // NOLINT(google-explicit-constructor)
  template <std::convertible_to<Number> T>
  Argument(const T& scalar) : value_(Number(scalar)) {}  // NOLINT(google-explicit-constructor)

  const std::variant<HostMatrix, Number>& value() const { return value_; }

 private:
  std::variant<HostMatrix, Number> value_;
};

// Thread-safe. Copies are the same function. It may outlive the runtime.
class Compiled {
 public:
  // It must only build matrices, from its operands' shapes and from what it has captured, which
  // must never change. It runs once for each new combination of shapes, on the caller's thread,
  // and so on several at once. Its operands then have no values.
  using Body = std::function<std::vector<Matrix>(absl::Span<const Matrix> operands)>;

  Compiled(const Compiled&) = default;
  Compiled& operator=(const Compiled&) = default;

  // Takes the inputs and then the scalars. Gives all the results, or the first one's error. Calls
  // that wait at the same time run as one batch, and each gets the bits that it would get alone.
  Future<std::vector<HostMatrix>> operator()(absl::Span<const Argument> arguments,
                                             const SubmitOptions& options = {}) const;

  // The same function, whose calls are that tenant's. The tenant must be of the same runtime.
  Compiled For(const Tenant& tenant) const;

 private:
  friend class Runtime;
  class [[gnu::visibility("hidden")]] Function;

  Compiled(std::shared_ptr<Function> function, std::shared_ptr<const Tenant::Impl> caller)
      : function_(std::move(function)), caller_(std::move(caller)) {}

  std::shared_ptr<Function> function_;
  std::shared_ptr<const Tenant::Impl> caller_;
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_COMPILED_H_
