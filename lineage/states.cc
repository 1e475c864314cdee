#include "lineage/states.h"

#include "base/shape.h"
#include "lineage/build.h"

namespace weir {

int64_t ReducedCount(const Shape& x, Axis axis) {
  return axis == Axis::kEachRow ? x.cols : axis == Axis::kEachCol ? x.rows : x.cells();
}

int64_t States::Words() const {
  return static_cast<int64_t>(StateBytes(reducer_, dtype_) / sizeof(float));
}

// A minimum or a maximum is its own state, and so has the key that it would have as a result.
Matrix States::Of(const Matrix& x, Axis axis, const Method& method) const {
  const bool is_result = reducer_ == Reducer::kMin || reducer_ == Reducer::kMax;
  const Operator op = {
      x.is_sparse() ? Op::kSparseReduce : Op::kReduce,
      {static_cast<int64_t>(reducer_), static_cast<int64_t>(axis), is_result ? 0 : 1},
      IsOrdered(reducer_) ? method : Method()};
  const Shape shape = {axis == Axis::kEachRow ? x.rows() : 1,
                       (axis == Axis::kEachCol ? x.cols() : 1) * (is_result ? 1 : Words()),
                       is_result ? dtype_ : DType::kFloat};
  return Application(Name(reducer_), x).TakingSparse().Build(op, shape);
}

Matrix States::Build(Op op, Nodes inputs, int64_t rows, int64_t attribute, int64_t count) const {
  Shape shape = inputs[0]->shape();
  shape.rows = rows;
  if (count > 0) {
    shape.cols =
        static_cast<int64_t>(shape.cols * SizeOf(shape.dtype) / StateBytes(reducer_, dtype_));
    shape.dtype = ResultType(reducer_, dtype_);
  }
  const int64_t both = static_cast<int64_t>(reducer_) | static_cast<int64_t>(dtype_) << 8;
  return Application(Name(reducer_), std::move(inputs))
      .Build({op, {both, attribute, count}}, shape);
}

Matrix States::Join(const Matrix& earlier, const Matrix& later, int64_t offset,
                    int64_t count) const {
  const bool has_position = ResultType(reducer_, dtype_) == DType::kInt64;
  return Build(Op::kJoinStates, {NodeOf(earlier), NodeOf(later)}, earlier.rows(),
               has_position ? offset : 0, count);
}

Matrix States::Finish(Matrix states, int64_t count, bool joins_rows) const {
  constexpr int64_t kMostFolded = 64;  // By one thread.
  while (joins_rows && states.rows() > kMostFolded)
    states = Build(Op::kFoldStates, {NodeOf(states)}, CeilDiv(states.rows(), kMostFolded),
                   kMostFolded, 0);
  return Build(Op::kFoldStates, {NodeOf(states)}, joins_rows ? 1 : states.rows(),
               joins_rows ? states.rows() : 1, count);
}

}  // namespace weir
