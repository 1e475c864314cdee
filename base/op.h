// What kernels and the graph both know: scalar functions, reducers and orders of addition.

#ifndef WEIR_BASE_OP_H_
#define WEIR_BASE_OP_H_

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/cell_ops.h"
#include "base/dtype.h"
#include "base/reducers.h"
#include "weir/types.h"

namespace weir {

#define WEIR_ENUMERATOR(name, ...) k##name,

enum class CellOp : uint8_t { WEIR_CELL_OPS(WEIR_ENUMERATOR) };
enum class Reducer : uint8_t { WEIR_REDUCERS(WEIR_ENUMERATOR) };
#undef WEIR_ENUMERATOR

struct ReducerInfo {
  std::optional<double> of_nothing;    // Its value for no cells, if it has one.
  bool is_ordered = false;             // The order in which it takes its cells can change its bits.
  bool is_own_state = false;           // Its results can be reduced again.
  std::optional<Reducer> position_of;  // It gives the position of the cell that this one gives.
};

std::string_view Name(CellOp op);
std::string_view Name(Reducer reducer);
scalar::Takes TypesOf(CellOp op);
ReducerInfo InfoOf(Reducer reducer);
inline bool IsOrdered(Reducer reducer) { return InfoOf(reducer).is_ordered; }
// Whether it is a variance or a standard deviation.
bool IsSpread(Reducer reducer);
size_t StateBytes(Reducer reducer, DType operand);
DType ResultType(Reducer reducer, DType operand);

// Calls `body` with an instance of the reducer's struct from base/reducers.h. It must take T.
template <typename T, typename Body>
decltype(auto) WithReducer(Reducer which, Body&& body) {
  switch (which) {
#define WEIR_REDUCER_CASE(name, takes)                                                      \
  case Reducer::k##name:                                                                    \
    if constexpr (scalar::kTakes<scalar::Takes::takes, T>) return body(reducer::name<T>{}); \
    break;
    WEIR_REDUCERS(WEIR_REDUCER_CASE)  // NOLINT(bugprone-branch-clone)
#undef WEIR_REDUCER_CASE
  }
  ThrowUnexpectedType(kDTypeOf<T>, scalar::kIsInteger<T> ? kFloatTypes : kIntegerTypes);
}

// The same for an operand of one of kReducedTypes. `body` also gets a zero of that type.
template <typename Body>
decltype(auto) WithReducerOf(Reducer which, DType operand, Body&& body) {
  return WithTypeIn<kReducedTypes>(operand, [&]<typename T>(T zero) {
    return WithReducer<T>(which, [&](auto reducer) { return body(reducer, zero); });
  });
}

// How a node adds up its terms, where its shapes alone do not say. It is part of the node's key,
// and every plan follows it. See planner/methods.h.
struct Method {
  enum class Kind : uint8_t {
    kUsual,
    kApart,    // A narrow product that is never fused, so that many can share a launch.
    kStacked,  // A product whose narrow operand lies at `position` in a stack of `size` vectors.
    kSampled,  // A product that adds as a kernel over a sparse matrix's entries does.
    kPeeled,   // X'X of a bind, whose last `size` parts are each added to X'X of those before.
    kPanel,    // Some of the rows of a generated aggregate over `size` rows.
  };

  friend bool operator==(const Method&, const Method&) = default;
  // Everything but `size`, for a digest.
  uint64_t Word() const {
    return static_cast<uint64_t>(kind) | (is_whole ? 8U : 0U) | (shares_left ? 16U : 0U) |
           uint64_t{position} << 8;
  }

  Kind kind = Kind::kUsual;
  bool is_whole = false;     // It is never taken apart over a bind.
  bool shares_left = false;  // Of a stacked product: the first operand is the one that is shared.
  uint32_t position = 0;
  int64_t size = 0;
};

// The cell that the bits of a Fill stand for.
template <CellType T>
T FillValue(int64_t bits) {
  if constexpr (scalar::kIsInteger<T>) {
    return static_cast<T>(bits);
  } else {
    return static_cast<T>(std::bit_cast<double>(bits));
  }
}

}  // namespace weir

#endif  // WEIR_BASE_OP_H_
