#include "kernels/fused/cpu_cells.h"

#include <algorithm>

#include "base/dtype.h"
#include "kernels/fused/cpu_functions.h"
#include "kernels/widest_vectors.h"

namespace weir {
namespace {

template <typename T>
constexpr bool kIsSixteenBit = kSixteenBitTypes.Has(kDTypeOf<T>);

template <typename T>
WEIR_WIDEST_VECTORS void ApplyScalars(CellOp op, const T* a, const T* b, const T* c, int64_t count,
                                      T* __restrict out) {
  switch (op) {
#define WEIR_CELL_CASE(name, takes, expression)                                    \
  case CellOp::k##name:                                                            \
    if constexpr (scalar::kTakes<scalar::Takes::takes, T>) {                       \
      for (int64_t i = 0; i < count; ++i) out[i] = scalar::name(a[i], b[i], c[i]); \
    }                                                                              \
    return;
    WEIR_CELL_OPS(WEIR_CELL_CASE)  // NOLINT(bugprone-branch-clone)
#undef WEIR_CELL_CASE
  }
}

template <typename T>
WEIR_WIDEST_VECTORS bool AreFinite(const T* cells, int64_t count) {
  int others = 0;
  for (int64_t i = 0; i < count; ++i) others |= fabs(cells[i]) < HUGE_VALF ? 0 : 1;
  return others == 0;
}

template <typename T>
void Apply(CellOp op, const T* a, const T* b, const T* c, int64_t count, T* out) {
  if constexpr (std::floating_point<T>) {
    if (ApplyVectorFunction(op, a, count, out)) {
      if (AreFinite(out, count)) return;
      for (int64_t i = 0; i < count; ++i) {
        if (!isfinite(out[i])) ApplyScalars(op, a + i, b + i, c + i, 1, out + i);
      }
      return;
    }
  }
  ApplyScalars(op, a, b, c, count, out);
}

template <typename To, typename From>
WEIR_WIDEST_VECTORS void Convert(const From* cells, int64_t count, To* __restrict out) {
  if constexpr (requires { ConvertByVectors(cells, count, out); }) {
    if (ConvertByVectors(cells, count, out)) return;
  }
  // Most are indices and counts. AVX2 converts only 32-bit integers, and floats hold these exactly.
  if constexpr (scalar::kIsInteger<From> && sizeof(From) > 1 && !scalar::kIsInteger<To>) {
    constexpr int kDigits = 24;
    std::make_unsigned_t<From> spread = 0;
    for (int64_t i = 0; i < count; ++i) spread |= scalar::Add<From>(cells[i], 1 << kDigits);
    if (spread >> (kDigits + 1) == 0) {
      for (int64_t i = 0; i < count; ++i)
        out[i] = static_cast<To>(static_cast<float>(static_cast<int32_t>(cells[i])));
      return;
    }
  }
  for (int64_t i = 0; i < count; ++i) out[i] = scalar::Convert<To>(cells[i]);
}

// Each is a float's, rounded. Only Gelu has a cheaper form for fewer digits.
template <typename T>
  requires kIsSixteenBit<T>
void Apply(CellOp op, const T* a, const T* b, const T* c, int64_t count, T* out) {
  if (op == CellOp::kGelu) {
    return OnWidestVectors([=] {
      for (int64_t i = 0; i < count; ++i) out[i] = scalar::Gelu(a[i]);
    });
  }
  constexpr int64_t kAtOnce = 512;
  std::array<std::array<float, kAtOnce>, 4> wide;
  for (int64_t done = 0; done < count; done += kAtOnce) {
    const int64_t some = std::min(kAtOnce, count - done);
    const auto widened = [&](const T* cells, int slot) {
      if (slot > 0 && cells == a) return wide[0].data();
      Convert(cells + done, some, wide[slot].data());
      return wide[slot].data();
    };
    Apply<float>(op, widened(a, 0), widened(b, 1), widened(c, 2), some, wide[3].data());
    Convert(wide[3].data(), some, out + done);
  }
}

}  // namespace

void ApplyCellOp(CellOp op, DType dtype, const std::array<const void*, 3>& operands, int64_t count,
                 void* out) {
  WithCellType(dtype, [&]<typename T>(T) {
    const auto operand = [&](int i) { return static_cast<const T*>(operands[i]); };
    Apply(op, operand(0), operand(1), operand(2), count, static_cast<T*>(out));
  });
}

void CastCells(DType from, const void* cells, int64_t count, DType to, void* out) {
  WithCellType(to, [&]<typename To>(To) {
    WithCellType(from, [&]<typename From>(From) {
      Convert(static_cast<const From*>(cells), count, static_cast<To*>(out));
    });
  });
}

}  // namespace weir
