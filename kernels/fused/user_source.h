// Users' cell bodies in a generated kernel's source.

#ifndef WEIR_KERNELS_FUSED_USER_SOURCE_H_
#define WEIR_KERNELS_FUSED_USER_SOURCE_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "kernels/fused/program.h"

namespace weir {

// Their definitions, which go outside Weir's namespace.
std::string UserBodies(const Program& program);

// The expression for a kUser instruction. `uses` gives those of some operands, between commas.
std::string UserCall(const Program& program, const Instruction& call,
                     absl::FunctionRef<std::string(const Operands&)> uses);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_USER_SOURCE_H_
