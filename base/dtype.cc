#include "base/dtype.h"

#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "base/cell_types.h"

namespace weir {

#define WEIR_CHECK_DTYPE_ROW(enumerator, T, ...)                                             \
  static_assert(InfoOf(DType::enumerator).dtype == DType::enumerator);                       \
  static_assert(kDTypeOf<T> == DType::enumerator && SizeOf(DType::enumerator) == sizeof(T)); \
  static_assert(InfoOf(DType::enumerator).compute_type == kDTypeOf<scalar::ComputeType<T>>);
WEIR_DTYPES(WEIR_CHECK_DTYPE_ROW)
#undef WEIR_CHECK_DTYPE_ROW

std::string_view Name(DType dtype) { return kAllTypes.Has(dtype) ? InfoOf(dtype).name : "unknown"; }

std::string DTypeSet::ToString() const {
  std::string text;
  for (size_t i = 0; i < count; ++i)
    absl::StrAppend(&text, i == 0 ? "" : i + 1 < count ? ", " : " or ", Name(members[i]));
  return text;
}

void ThrowUnexpectedType(DType dtype, const DTypeSet& expected) {
  throw std::logic_error(absl::StrCat("code for ", expected.ToString(), " got ", Name(dtype)));
}

}  // namespace weir
