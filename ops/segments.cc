#include "ops/segments.h"

#include <optional>
#include <utility>

#include "ops/indexing.h"
#include "ops/moves.h"
#include "weir/cellwise.h"
#include "weir/sequences.h"

namespace weir {
namespace {

class SegmentsOp final : public OpDef {
 public:
  constexpr SegmentsOp()
      : OpDef({.name = "Segments", .takes = kAllTypes, .untyped_inputs = ~uint64_t{0}}) {}

  std::string_view Name(const Operator& op) const override {
    const auto attrs = op.attrs<SegmentAttrs>();
    const std::string_view name = attrs.reducer == Reducer::kMean  ? "GatherRows+SegmentMean"
                                  : attrs.reducer == Reducer::kMax ? "GatherRows+SegmentMax"
                                  : attrs.reducer == Reducer::kMin ? "GatherRows+SegmentMin"
                                                                   : "GatherRows+SegmentSum";
    return attrs.gathers ? name : name.substr(name.find('+') + 1);
  }

  size_t WorkspaceBytes(const Node& node, int64_t, size_t) const override {
    return SegmentStateBytes(node.attrs<SegmentAttrs>(), ReducedRowsOf(node));
  }
  std::optional<StackRule> Stacking(const Node& node, int) const override {
    if (IsBags(node) && node.inputs()[SegmentInput::kIds]->shape().cols != 1) return std::nullopt;
    return StackRule{.rows = {.cut = 1 << SegmentInput::kRows | 1 << SegmentInput::kWeights},
                     .offsets = SegmentInput::kOffsets,
                     .gives_segments = true};
  }
  bool ReadsColumnSlices(const Node& node, size_t input) const override {
    return input == node.attrs<SegmentAttrs>().stored_input();
  }

  std::unique_ptr<Kernel> MakeKernel(const Node&, const KernelSpec& spec,
                                     const Backend& backend) const override {
    return backend.modules != nullptr ? MakeCudaSegments(spec, *backend.modules)
                                      : MakeCpuSegments(spec);
  }
};

constexpr SegmentsOp kSegments;

const Node& Uncast(const Node& node) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): no node is a temporary.
  return node.kind() == Op::kCast ? *node.inputs()[0] : node;
}

// What x is made from, if that is at most a cast, a product with a column and another cast.
struct GatheredRows {
  const Node* gather;
  DType weighted;
  NodePtr weights;
};

std::optional<GatheredRows> GatheredRowsOf(const Node& x) {
  // A kernel needs a row to read in place of a bad id's.
  const auto gather_under = [&](const Node& rows) -> const Node* {
    const Node& gather = Uncast(rows);
    const bool suits = gather.kind() == Op::kGatherRows && gather.inputs()[0]->shape().rows > 0 &&
                       rows.shape().rows == x.shape().rows && rows.shape().cols == x.shape().cols;
    return suits ? &gather : nullptr;
  };
  const Node& weighted = Uncast(x);
  const DType dtype = weighted.shape().dtype;
  if (const Node* gather = gather_under(weighted)) return GatheredRows{gather, dtype};
  if (weighted.kind() != Op::kCell || weighted.attrs<CellOp>() != CellOp::kMultiply)
    return std::nullopt;
  for (const int i : {0, 1}) {
    const Node* const gather = gather_under(*weighted.inputs()[i]);
    const NodePtr& weights = weighted.inputs()[1 - i];
    if (gather != nullptr && weights->shape() == Shape{x.shape().rows, 1, dtype})
      return GatheredRows{gather, dtype, weights};
  }
  return std::nullopt;
}

Matrix Reduced(Reducer reducer, const Matrix& x, const Matrix& offsets) {
  const Shape shape = {offsets.shape().cells() - 1, x.cols(),
                       SegmentResultType(reducer, x.dtype())};
  Application as_written({kSegments, SegmentAttrs{reducer, x.dtype(), x.dtype(), x.cols()}}, x,
                         offsets);
  const std::optional<GatheredRows> rows = RequireOffsets(as_written, offsets).ok()
                                               ? GatheredRowsOf(*as_written.inputs()[0])
                                               : std::nullopt;
  if (!rows.has_value()) return as_written.Build(shape);
  Nodes inputs = {rows->gather->inputs()[1], NodeOf(offsets), rows->gather->inputs()[0]};
  if (rows->weights != nullptr) inputs.push_back(rows->weights);
  const SegmentAttrs attrs = {reducer, rows->weighted, x.dtype(), x.cols(), /*gathers=*/true};
  return Application({kSegments, attrs}, std::move(inputs)).Build(shape);
}

}  // namespace

bool IsSegments(const Node& node) { return &node.def() == &kSegments; }

Shape ReducedRowsOf(const Node& node) {
  const Shape& stored = StoredRowsOf(node)->shape();
  if (!IsBags(node)) return stored;
  return {node.inputs()[SegmentInput::kIds]->shape().cells(), stored.cols,
          node.attrs<SegmentAttrs>().reduced};
}

Matrix SomeSegments(const Node& node, Range segments, Range rows,
                    absl::FunctionRef<Matrix(const NodePtr& input, Range rows)> rows_of) {
  const auto from_vector = [&](const NodePtr& vector, Range range) {
    return rows_of(NodeOf(AsColumn(MatrixOf(vector))), range);
  };
  auto attrs = node.attrs<SegmentAttrs>();
  Nodes inputs = node.inputs();
  NodePtr& offsets = inputs[SegmentInput::kOffsets];
  offsets = NodeOf(from_vector(offsets, {segments.begin, segments.end + 1}) - rows.begin);
  NodePtr& cut = inputs[SegmentInput::kRows];
  cut = NodeOf(attrs.gathers ? from_vector(cut, rows) : rows_of(cut, rows));
  if (inputs.size() > SegmentInput::kWeights) inputs.back() = NodeOf(rows_of(inputs.back(), rows));
  attrs.first_position += rows.begin;
  return Reapply(node, {kSegments, attrs}, std::move(inputs),
                 WithLength(node.shape(), Side::kRows, Length(segments)));
}

Matrix WithStoredRows(const Node& bags) {
  const auto attrs = bags.attrs<SegmentAttrs>();
  const Nodes& inputs = bags.inputs();
  Matrix x = Cast(GatherRows(MatrixOf(inputs[SegmentInput::kTable]),
                             MatrixOf(inputs[SegmentInput::kIds]), attrs.first_position),
                  attrs.weighted);
  if (inputs.size() > SegmentInput::kWeights) x = x * MatrixOf(inputs[SegmentInput::kWeights]);
  return Application(
             {kSegments, SegmentAttrs{attrs.reducer, attrs.reduced, attrs.reduced, attrs.width}},
             Cast(x, attrs.reduced), MatrixOf(inputs[SegmentInput::kOffsets]))
      .Build(bags.shape());
}

Application& RequireOffsets(Application& application, const Matrix& offsets) {
  return application
      .Require(kIndexTypes.Has(offsets.dtype()), "the offsets must be int32 or int64; use Cast")
      .Require(IsVector(offsets.shape()) && offsets.shape().cells() > 0,
               "the offsets must be one row or one column, and start with a 0");
}

Matrix SegmentSum(const Matrix& x, const Matrix& offsets) {
  return Reduced(IsFloating(x.dtype()) ? Reducer::kSum : Reducer::kIntegerSum, x, offsets);
}
Matrix SegmentMean(const Matrix& x, const Matrix& offsets) {
  return Reduced(Reducer::kMean, x, offsets);
}
Matrix SegmentMax(const Matrix& x, const Matrix& offsets) {
  return Reduced(Reducer::kMax, x, offsets);
}
Matrix SegmentMin(const Matrix& x, const Matrix& offsets) {
  return Reduced(Reducer::kMin, x, offsets);
}

}  // namespace weir
