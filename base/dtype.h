// The table of cell types, sets of them, and the one way from a DType to its C++ type.

#ifndef WEIR_BASE_DTYPE_H_
#define WEIR_BASE_DTYPE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "weir/types.h"

namespace weir {

// X(enumerator, C++ type, name, kind, what it computes in, CUDA's code, DLPack's, NumPy's), in the
// order of DType. An enumerator without a row fails to compile in WithTypeIn().
// clang-format off
#define WEIR_DTYPES(X)                                            \
  X(kFloat,    float,    "float",    kFloating, kFloat,  0,  2, 'f') \
  X(kDouble,   double,   "double",   kFloating, kDouble, 1,  2, 'f') \
  X(kInt64,    int64_t,  "int64",    kSigned,   kInt64,  24, 0, 'i') \
  X(kHalf,     Half,     "half",     kFloating, kFloat,  2,  2, 'f') \
  X(kBFloat16, BFloat16, "bfloat16", kFloating, kFloat,  14, 4, 0)   \
  X(kInt32,    int32_t,  "int32",    kSigned,   kInt32,  10, 0, 'i') \
  X(kUint8,    uint8_t,  "uint8",    kUnsigned, kInt32,  8,  1, 'u')
// clang-format on

struct DTypeInfo {
  enum class Kind : uint8_t { kFloating, kSigned, kUnsigned };

  DType dtype;
  std::string_view name;
  std::string_view source_name;  // Of its C++ type, in generated code.
  size_t size;
  Kind kind;
  DType compute_type;
  int cuda;        // A cudaDataType.
  uint8_t dlpack;  // A DLDataTypeCode.
  char numpy;      // The letter of its kind, as in "<f4". 0 if NumPy has no such type.
};

inline constexpr std::array kDTypeTable = {
#define WEIR_DTYPE_ROW(dtype, T, name, kind, compute, ...) \
  DTypeInfo{DType::dtype, name, #T, sizeof(T), DTypeInfo::Kind::kind, DType::compute, __VA_ARGS__},
    WEIR_DTYPES(WEIR_DTYPE_ROW)
#undef WEIR_DTYPE_ROW
};

// `dtype` must be an enumerator, as it is in any shape that has passed CheckShape().
constexpr const DTypeInfo& InfoOf(DType dtype) { return kDTypeTable[static_cast<size_t>(dtype)]; }

// Its members are in the order in which they were listed.
struct DTypeSet {
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) {
      if (!Has(dtype)) members[count++] = dtype;
    }
  }

  constexpr bool Has(DType dtype) const {
    for (const DType member : *this) {
      if (member == dtype) return true;
    }
    return false;
  }
  constexpr const DType* begin() const { return members.data(); }
  constexpr const DType* end() const { return members.data() + count; }
  constexpr DType operator[](size_t index) const { return members[index]; }

  // For example "float or double".
  std::string ToString() const;

  // Public only so that a set can be a template's argument.
  std::array<DType, kDTypeTable.size()> members = {};
  uint8_t count = 0;
};

inline std::string ToString(const DTypeSet& set) { return set.ToString(); }

// Those that every library and every numerical kernel takes.
inline constexpr DTypeSet kFloatTypes = {DType::kFloat, DType::kDouble};
inline constexpr DTypeSet kSixteenBitTypes = {DType::kHalf, DType::kBFloat16};
inline constexpr DTypeSet kAllFloatingTypes = {DType::kFloat, DType::kDouble, DType::kHalf,
                                               DType::kBFloat16};
inline constexpr DTypeSet kIntegerTypes = {DType::kInt64, DType::kInt32, DType::kUint8};
inline constexpr DTypeSet kIndexTypes = {DType::kInt64, DType::kInt32};
// Those that reductions and scans work in. Any other is cast to the one of its kind that holds it.
inline constexpr DTypeSet kReducedTypes = {DType::kFloat, DType::kDouble, DType::kInt64};

#define WEIR_DTYPE_ENUMERATOR(dtype, ...) DType::dtype,
inline constexpr DTypeSet kAllTypes = {WEIR_DTYPES(WEIR_DTYPE_ENUMERATOR)};
#undef WEIR_DTYPE_ENUMERATOR

constexpr bool IsFloating(DType dtype) {
  return kAllTypes.Has(dtype) && InfoOf(dtype).kind == DTypeInfo::Kind::kFloating;
}

constexpr DType ReducedType(DType dtype) {
  if (kSixteenBitTypes.Has(dtype)) return DType::kFloat;
  return kIntegerTypes.Has(dtype) ? DType::kInt64 : dtype;
}

// For a type that an operator should have refused. It throws, which fails a kernel's step.
[[noreturn]] void ThrowUnexpectedType(DType dtype, const DTypeSet& expected);

// Calls `body` with a zero of the C++ type that `dtype` stands for, which must be in the set. It is
// compiled only for those. No type is ever taken for another.
template <DTypeSet kSet, typename Body>
decltype(auto) WithTypeIn(DType dtype, Body&& body) {
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"
  switch (dtype) {
#define WEIR_DTYPE_CASE(enumerator, T, ...)                      \
  case DType::enumerator:                                        \
    if constexpr (kSet.Has(DType::enumerator)) return body(T()); \
    break;
    WEIR_DTYPES(WEIR_DTYPE_CASE)  // NOLINT(bugprone-branch-clone)
#undef WEIR_DTYPE_CASE
  }
#pragma GCC diagnostic pop
  ThrowUnexpectedType(dtype, kSet);
}

template <typename Body>
decltype(auto) WithFloatType(DType dtype, Body&& body) {
  return WithTypeIn<kFloatTypes>(dtype, body);
}

template <typename Body>
decltype(auto) WithCellType(DType dtype, Body&& body) {
  return WithTypeIn<kAllTypes>(dtype, body);
}

// Chooses between a library's two functions.
template <typename T, typename ForFloat, typename ForDouble>
auto ByType(ForFloat for_float, ForDouble for_double) {
  if constexpr (kDTypeOf<T> == DType::kFloat) {
    return for_float;
  } else {
    static_assert(kDTypeOf<T> == DType::kDouble);
    return for_double;
  }
}

// Chooses between two things of one type, such as a library's codes, for one of kFloatTypes.
template <typename Choice>
Choice ByFloatType(DType dtype, Choice for_float, Choice for_double) {
  if (dtype == DType::kFloat) return for_float;
  if (dtype == DType::kDouble) return for_double;
  ThrowUnexpectedType(dtype, kFloatTypes);
}

}  // namespace weir

#endif  // WEIR_BASE_DTYPE_H_
