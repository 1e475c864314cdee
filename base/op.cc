#include "base/op.h"
#include "base/shape.h"

namespace weir {
namespace {

struct CellOpRow {
  std::string_view name;
  bool takes_int64;
};

struct ReducerRow {
  std::string_view name;
  bool has_empty_value;
  bool is_ordered;
};

#define WEIR_OP_ROW(name) #name,
#define WEIR_CELL_OP_ROW(name, takes_int64, expression) {#name, takes_int64},
#define WEIR_REDUCER_ROW(name, has_empty_value, is_ordered) {#name, has_empty_value, is_ordered},
constexpr std::string_view kOps[] = {WEIR_OPS(WEIR_OP_ROW)};
constexpr CellOpRow kCellOps[] = {WEIR_CELL_OPS(WEIR_CELL_OP_ROW)};
constexpr ReducerRow kReducers[] = {WEIR_REDUCERS(WEIR_REDUCER_ROW)};

}  // namespace

std::string_view Name(Op op) { return kOps[static_cast<int>(op)]; }
std::string_view Name(CellOp op) { return kCellOps[static_cast<int>(op)].name; }
std::string_view Name(Reducer reducer) { return kReducers[static_cast<int>(reducer)].name; }
bool TakesInt64(CellOp op) { return kCellOps[static_cast<int>(op)].takes_int64; }
bool HasEmptyValue(Reducer reducer) { return kReducers[static_cast<int>(reducer)].has_empty_value; }

bool IsOrdered(Reducer reducer) { return kReducers[static_cast<int>(reducer)].is_ordered; }

bool IsSpread(Reducer reducer) {
  return WithReducer<float>(reducer, []<typename R>(R) {
    return std::is_same_v<typename R::State, reducer::Moments<float>>;
  });
}

size_t StateBytes(Reducer reducer, DType operand) {
  return WithFloatType(operand, [&]<typename T>(T) {
    return WithReducer<T>(reducer, []<typename R>(R) { return sizeof(typename R::State); });
  });
}

DType ResultType(Reducer reducer, DType operand) {
  return reducer == Reducer::kArgMin || reducer == Reducer::kArgMax ? DType::kInt64 : operand;
}

std::string_view Name(const Operator& op) {
  if (op.op == Op::kCell || op.op == Op::kSparseCell) return Name(op.cell_op());
  if (op.op == Op::kReduce || op.op == Op::kSparseReduce || op.op == Op::kJoinStates ||
      op.op == Op::kFoldStates)
    return Name(op.reducer());
  return Name(op.op);
}

}  // namespace weir
