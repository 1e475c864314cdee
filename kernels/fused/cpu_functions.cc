#include "kernels/fused/cpu_functions.h"

#include <cstring>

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

// sleef.h declares these only for a file that is all compiled for AVX. They are its deterministic
// forms: in the others, a large cell changes how its neighbours are reduced.
#define WEIR_DECLARE(op, name)                                                        \
  extern "C" [[gnu::target("avx2,fma")]] Floats Sleef_finz_##name##f8_u10avx2(Floats); \
  extern "C" [[gnu::target("avx2,fma")]] Doubles Sleef_finz_##name##d4_u10avx2(Doubles);
#pragma GCC visibility push(default)
WEIR_VECTOR_FUNCTIONS(WEIR_DECLARE)
#pragma GCC visibility pop
#undef WEIR_DECLARE

namespace weir {
namespace {

template <typename T, typename Vector>
[[gnu::target("avx2,fma")]] void ApplyByVectors(Vector (*function)(Vector), const T* cells,
                                                int64_t count, T* out) {
  constexpr int64_t kLanes = sizeof(Vector) / sizeof(T);
  Vector vector = {};
  for (; count >= kLanes; count -= kLanes, cells += kLanes, out += kLanes) {
    std::memcpy(&vector, cells, sizeof vector);
    vector = function(vector);
    std::memcpy(out, &vector, sizeof vector);
  }
  if (count == 0) return;
  vector = Vector{};
  std::memcpy(&vector, cells, count * sizeof(T));
  vector = function(vector);
  std::memcpy(out, &vector, count * sizeof(T));
}

template <typename T>
bool ApplyIfKnown(CellOp op, const T* cells, int64_t count, T* out) {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return false;
  switch (op) {
#define WEIR_CASE(op, name)                                             \
  case CellOp::k##op:                                                   \
    if constexpr (sizeof(T) == sizeof(float)) {                         \
      ApplyByVectors(Sleef_finz_##name##f8_u10avx2, cells, count, out); \
    } else {                                                            \
      ApplyByVectors(Sleef_finz_##name##d4_u10avx2, cells, count, out); \
    }                                                                   \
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

}  // namespace weir
