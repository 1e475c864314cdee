#include "base/op.h"

#include <limits>

#include "base/shape.h"

namespace weir {
namespace {

struct CellOpRow {
  std::string_view name;
  scalar::Takes takes;
};

#define WEIR_CELL_OP_ROW(name, takes, expression) {#name, scalar::Takes::takes},
#define WEIR_REDUCER_NAME(name, ...) #name,
constexpr CellOpRow kCellOps[] = {WEIR_CELL_OPS(WEIR_CELL_OP_ROW)};
constexpr std::string_view kReducers[] = {WEIR_REDUCERS(WEIR_REDUCER_NAME)};

}  // namespace

std::string_view Name(CellOp op) { return kCellOps[static_cast<int>(op)].name; }
std::string_view Name(Reducer reducer) { return kReducers[static_cast<int>(reducer)]; }
scalar::Takes TypesOf(CellOp op) { return kCellOps[static_cast<int>(op)].takes; }

ReducerInfo InfoOf(Reducer reducer) {
  using enum Reducer;
  switch (reducer) {
    case kSum:
    case kSumOfSquares:
    case kDot:
      return {.of_nothing = 0, .is_ordered = true};
    case kProduct:
      return {.of_nothing = 1, .is_ordered = true};
    case kMean:
    case kVariance:
    case kSampleVariance:
    case kStandardDeviation:
    case kSampleStandardDeviation:
      return {.of_nothing = std::numeric_limits<double>::quiet_NaN(), .is_ordered = true};
    case kIntegerSum:
      return {.of_nothing = 0, .is_own_state = true};
    case kIntegerProduct:
      return {.of_nothing = 1, .is_own_state = true};
    case kMin:
    case kMax:
      return {.is_own_state = true};
    case kArgMin:
      return {.position_of = kMin};
    case kArgMax:
      return {.position_of = kMax};
  }
  __builtin_unreachable();
}

bool IsSpread(Reducer reducer) {
  return IsOrdered(reducer) && WithReducer<float>(reducer, []<typename R>(R) {
           return std::is_same_v<typename R::State, reducer::Moments<float>>;
         });
}

size_t StateBytes(Reducer reducer, DType operand) {
  return WithReducerOf(reducer, operand,
                       []<typename R>(R, auto) { return sizeof(typename R::State); });
}

DType ResultType(Reducer reducer, DType operand) {
  return InfoOf(reducer).position_of.has_value() ? DType::kInt64 : operand;
}

}  // namespace weir
