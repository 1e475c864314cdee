// A user's row operator, on either device.

#ifndef WEIR_KERNELS_FUSED_USER_ROW_H_
#define WEIR_KERNELS_FUSED_USER_ROW_H_

#include <memory>
#include <optional>
#include <string>

#include "kernels/compiler/module_cache.h"
#include "kernels/kernel.h"
#include "weir/user_body.h"

namespace weir {

// The kernel's inputs are x and then the side inputs.
struct UserRowSpec {
  std::string name;
  std::shared_ptr<const RowBody> body;
  int scalars = 0;  // How many. Each word is a double.
  Shape x;
  int sides = 0;
  int64_t width = 0;        // Of the rows that the body gives.
  std::optional<Axis> sum;  // kEachRow or kEachCol.
  int64_t row_offset = 0;
};

std::string UserRowSource(const UserRowSpec& spec);

// `modules` is null for the CPU.
std::unique_ptr<Kernel> MakeUserRow(UserRowSpec spec, ModuleCache* modules);

}  // namespace weir

#endif  // WEIR_KERNELS_FUSED_USER_ROW_H_
