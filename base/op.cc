#include "base/op.h"

namespace weir {
namespace {

struct CellOpRow {
  std::string_view name;
  bool takes_int64;
};

struct ReducerRow {
  std::string_view name;
  bool has_empty_value;
};

#define WEIR_OP_ROW(name) #name,
#define WEIR_CELL_OP_ROW(name, takes_int64, expression) {#name, takes_int64},
#define WEIR_REDUCER_ROW(name, has_empty_value) {#name, has_empty_value},
constexpr std::string_view kOps[] = {WEIR_OPS(WEIR_OP_ROW)};
constexpr CellOpRow kCellOps[] = {WEIR_CELL_OPS(WEIR_CELL_OP_ROW)};
constexpr ReducerRow kReducers[] = {WEIR_REDUCERS(WEIR_REDUCER_ROW)};

}  // namespace

std::string_view Name(Op op) { return kOps[static_cast<int>(op)]; }
std::string_view Name(CellOp op) { return kCellOps[static_cast<int>(op)].name; }
std::string_view Name(Reducer reducer) { return kReducers[static_cast<int>(reducer)].name; }
bool TakesInt64(CellOp op) { return kCellOps[static_cast<int>(op)].takes_int64; }
bool HasEmptyValue(Reducer reducer) { return kReducers[static_cast<int>(reducer)].has_empty_value; }

std::string_view Name(const Operator& op) {
  if (op.op == Op::kCell || op.op == Op::kSparseCell) return Name(op.cell_op());
  if (op.op == Op::kReduce || op.op == Op::kSparseReduce) return Name(op.reducer());
  return Name(op.op);
}

}  // namespace weir
