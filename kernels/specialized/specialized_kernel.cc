#include "kernels/specialized/specialized_kernel.h"

#include "absl/strings/str_cat.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/status.h"

namespace weir {
namespace {

constexpr std::string_view kPrelude =
#include "kernels/specialized/prelude.inc"
    ;

}  // namespace

ModuleSource Specialization::Source() const {
  return {.text = absl::StrCat(kPrelude, "namespace weir {\n", constants, "}\n", text,
                               write_ending != nullptr ? write_ending() : ""),
          .block = block,
          .shared_bytes = shared_bytes,
          .has_join = has_join};
}

std::string TypeDeclarations(DType dtype) {
  return absl::StrCat("using T = ", InfoOf(dtype).source_name,
                      ";\nusing Real = scalar::ComputeType<T>;\n");
}

std::optional<Future<void>> SpecializedKernel::Prepare() {
  module_ = modules_.Get(absl::StrCat(specialization_.name, " ", specialization_.constants,
                                      specialization_.ending_signature),
                         [&] { return specialization_.Source(); });
  return module_->Pending();
}

absl::Status SpecializedKernel::Launch(const StreamContext& context, CudaModule::Entry entry,
                                       int64_t blocks, void* arguments) const {
  if (blocks == 0) return absl::OkStatus();
  WEIR_RETURN_IF_ERROR(ToInt(blocks, "the number of thread blocks").status());
  return module_->code()->Launch(entry, context.stream, blocks, 1, arguments);
}

}  // namespace weir
