#include "kernels/fused/cpu_functions.h"

#include <immintrin.h>

#include <cstring>
#include <limits>
#include <type_traits>

// X(the CellOp, SLEEF's name)
#define WEIR_VECTOR_FUNCTIONS(X) \
  X(Exp, exp)                    \
  X(Expm1, expm1)                \
  X(Log, log)                    \
  X(Log1p, log1p)                \
  X(Sin, sin)                    \
  X(Cos, cos)                    \
  X(Tan, tan)                    \
  X(Asin, asin)                  \
  X(Acos, acos)                  \
  X(Atan, atan)                  \
  X(Sinh, sinh)                  \
  X(Cosh, cosh)                  \
  X(Tanh, tanh)                  \
  X(Erf, erf)

using Floats [[gnu::vector_size(32)]] = float;
using Doubles [[gnu::vector_size(32)]] = double;
using WideFloats [[gnu::vector_size(64)]] = float;
using WideDoubles [[gnu::vector_size(64)]] = double;
using Halves [[gnu::vector_size(16)]] = long long;  // NOLINT(google-runtime-int): as __m128i.

// sleef.h declares these only for a file that is all compiled for AVX. They are its deterministic
// forms, which give the same bits at every width. In the others, a large cell changes how its
// neighbours are reduced.
#define WEIR_DECLARE(op, name)                                                                    \
  extern "C" [[gnu::target("avx2,fma")]] Floats Sleef_finz_##name##f8_u10avx2(Floats);            \
  extern "C" [[gnu::target("avx2,fma")]] Doubles Sleef_finz_##name##d4_u10avx2(Doubles);          \
  extern "C" [[gnu::target("avx512f")]] WideFloats Sleef_finz_##name##f16_u10avx512f(WideFloats); \
  extern "C" [[gnu::target("avx512f")]] WideDoubles Sleef_finz_##name##d8_u10avx512f(WideDoubles);
#pragma GCC visibility push(default)
WEIR_VECTOR_FUNCTIONS(WEIR_DECLARE)
#pragma GCC visibility pop
#undef WEIR_DECLARE

namespace weir {
namespace {

bool HasVectors() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("f16c");
}

template <auto kFunction, typename Vector, typename From, typename To>
[[gnu::target("avx2,fma,f16c")]] void ApplyByVectors(const From* cells, int64_t count, To* out) {
  constexpr int64_t kLanes = sizeof(Vector) / sizeof(From);
  for (; count >= kLanes; count -= kLanes, cells += kLanes, out += kLanes) {
    Vector vector;
    std::memcpy(&vector, cells, sizeof vector);
    const auto results = kFunction(vector);
    std::memcpy(static_cast<void*>(out), &results, sizeof results);
  }
  if (count == 0) return;
  Vector last = {};
  std::memcpy(&last, cells, count * sizeof(From));
  const auto results = kFunction(last);
  std::memcpy(static_cast<void*>(out), &results, count * sizeof(To));
}

// Gives the number of cells that it has done, which are whole vectors.
template <auto kFunction, typename Vector, typename T>
[[gnu::target("avx512f")]] int64_t ApplyByWideVectors(const T* cells, int64_t count, T* out) {
  constexpr int64_t kLanes = sizeof(Vector) / sizeof(T);
  int64_t done = 0;
  for (Vector vector; done + kLanes <= count; done += kLanes) {
    std::memcpy(&vector, cells + done, sizeof vector);
    vector = kFunction(vector);
    std::memcpy(out + done, &vector, sizeof vector);
  }
  return done;
}

template <auto kWide, auto kNarrow, typename T>
void ApplyByWidest(const T* cells, int64_t count, T* out) {
  constexpr bool kIsFloat = sizeof(T) == sizeof(float);
  using Wide = std::conditional_t<kIsFloat, WideFloats, WideDoubles>;
  using Narrow = std::conditional_t<kIsFloat, Floats, Doubles>;
  const int64_t done =
      __builtin_cpu_supports("avx512f") ? ApplyByWideVectors<kWide, Wide>(cells, count, out) : 0;
  ApplyByVectors<kNarrow, Narrow>(cells + done, count - done, out + done);
}

[[gnu::target("avx2,fma,f16c")]] Floats FloatsOf(Halves cells) { return _mm256_cvtph_ps(cells); }

// All NaNs become the one that keeps every bit but the sign.
[[gnu::target("avx2,fma,f16c")]] Halves HalvesOf(Floats cells) {
  const Floats nans = _mm256_castsi256_ps(_mm256_set1_epi32(std::numeric_limits<int32_t>::max()));
  const Floats are_nans = _mm256_cmp_ps(cells, cells, _CMP_UNORD_Q);
  return _mm256_cvtps_ph(_mm256_blendv_ps(cells, nans, are_nans), _MM_FROUND_TO_NEAREST_INT);
}

template <typename T>
bool ApplyIfKnown(CellOp op, const T* cells, int64_t count, T* out) {
  if (!HasVectors()) return false;
  switch (op) {
#define WEIR_CASE(op, name)                                                                        \
  case CellOp::k##op:                                                                              \
    if constexpr (sizeof(T) == sizeof(float)) {                                                    \
      ApplyByWidest<Sleef_finz_##name##f16_u10avx512f, Sleef_finz_##name##f8_u10avx2>(cells,       \
                                                                                      count, out); \
    } else {                                                                                       \
      ApplyByWidest<Sleef_finz_##name##d8_u10avx512f, Sleef_finz_##name##d4_u10avx2>(cells, count, \
                                                                                     out);         \
    }                                                                                              \
    return true;
    WEIR_VECTOR_FUNCTIONS(WEIR_CASE)
#undef WEIR_CASE
    default:
      return false;
  }
}

}  // namespace

bool ApplyVectorFunction(CellOp op, const float* cells, int64_t count, float* out) {
  return ApplyIfKnown(op, cells, count, out);
}

bool ApplyVectorFunction(CellOp op, const double* cells, int64_t count, double* out) {
  return ApplyIfKnown(op, cells, count, out);
}

bool ConvertByVectors(const Half* cells, int64_t count, float* out) {
  if (HasVectors()) ApplyByVectors<FloatsOf, Halves>(cells, count, out);
  return HasVectors();
}

bool ConvertByVectors(const float* cells, int64_t count, Half* out) {
  if (HasVectors()) ApplyByVectors<HalvesOf, Floats>(cells, count, out);
  return HasVectors();
}

}  // namespace weir
