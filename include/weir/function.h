// Reusing a whole function, host code and all.

#ifndef WEIR_FUNCTION_H_
#define WEIR_FUNCTION_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weir/matrix.h"

#pragma GCC visibility push(default)
namespace weir {

class Runtime;

// A pure function of matrices and numbers, for Runtime::Call. Its results must depend only on this
// object and its arguments: whatever the body captures must never change. Copies are the same
// function. The body may run on several threads at once.
class Function {
 public:
  // May submit work, wait for it, and call other functions.
  using Body = std::function<absl::StatusOr<std::vector<Matrix>>(
      Runtime& runtime, absl::Span<const Matrix> inputs, absl::Span<const double> scalars)>;

  // The name is for errors and listings. It never identifies a result.
  Function(std::string name, Body body);
  Function(const Function&) = default;
  Function& operator=(const Function&) = default;

 private:
  friend class Runtime;
  struct [[gnu::visibility("hidden")]] Definition;

  std::shared_ptr<const Definition> definition_;
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_FUNCTION_H_
