#include "kernels/fused/user_source.h"

#include "absl/strings/substitute.h"
#include "base/dtype.h"

namespace weir {

// Each has line numbers of its own, for the compiler's log.
std::string UserBodies(const Program& program) {
  if (program.bodies.empty()) return "";
  std::string text = "template <typename T, int kSize>\nstruct UserList { T items[kSize]; };\n";
  for (size_t i = 0; i < program.bodies.size(); ++i) {
    absl::SubstituteAndAppend(&text, R"(template <typename T>
__device__ T UserBody$0(T x, const T* side, const T* scalar, int64_t row, int64_t col) {
#line 1 "body"
$1
}
#line 1 "generated"
)",
                              i, program.bodies[i].body->source);
  }
  return text;
}

std::string UserCall(const Program& program, const Instruction& call,
                     absl::FunctionRef<std::string(const Operands&)> uses) {
  const Operands& all = call.operands;
  const auto scalars = all.begin() + 1 + program.bodies[call.constant].sides;
  const auto list = [&](const Operands& operands) {
    return absl::Substitute("UserList<$0, $1>{{$2}}.items", InfoOf(call.dtype).source_name,
                            operands.size() + 1, uses(operands));
  };
  return absl::Substitute("UserBody$0($1, $2, $3, $4)", call.constant, uses({all[0]}),
                          list({all.begin() + 1, scalars}), list({scalars, all.end() - 2}),
                          uses({all.end() - 2, all.end()}));
}

}  // namespace weir
