#include "planner/host_indices.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include "absl/container/flat_hash_map.h"
#include "async/parallel.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/dense/indexing.h"
#include "kernels/sequences/offsets_verdict.h"
#include "ops/binds.h"
#include "ops/segments.h"
#include "planner/footprint.h"
#include "planner/rows.h"

namespace weir {
namespace {

const std::byte* HostCellsOf(const Node& node) {
  int64_t skipped = 0;
  const Node* base = &node;
  for (; IsView(*base) || IsRequest(*base); base = base->inputs()[0].get()) {
    skipped += IsView(*base) ? *base->def().ViewOffset(*base)
                             : base->attrs<RequestAttrs>().top * base->shape().cols;
  }
  const NodePtr held = InputHeldBy(*base);
  if (held != nullptr) base = held.get();
  if ((base->kind() != Op::kInput && !IsPanels(*base)) || base->payload() == nullptr)
    return nullptr;
  return static_cast<const std::byte*>(base->payload().get()) +
         skipped * SizeOf(node.shape().dtype);
}

// Zeros fill it up to one of a few heights, so that requests of one size share a plan.
Matrix InputOfRows(const std::byte* cells, Shape shape, absl::Span<const int64_t> rows,
                   int64_t most_rows) {
  constexpr size_t kBytesPerThread = size_t{1} << 20;
  const size_t row_bytes = RowBytes(shape);
  const auto step =
      static_cast<int64_t>(std::max<size_t>(std::bit_floor(rows.size()) / kHeightsPerDoubling, 1));
  shape.rows = std::min(RoundUp<int64_t>(std::ssize(rows), step), most_rows);
  absl::StatusOr<std::shared_ptr<void>> block = AllocateHostMemory(shape.bytes());
  if (!block.ok()) return ErrorMatrix(block.status());
  auto* const to = static_cast<std::byte*>(block->get());
  ParallelFor(std::ssize(rows), static_cast<int64_t>(kBytesPerThread / row_bytes + 1),
              [&](int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i)
                  std::memcpy(to + i * row_bytes, cells + rows[i] * row_bytes, row_bytes);
              });
  std::fill(to + rows.size() * row_bytes, to + shape.bytes(), std::byte());
  return FromHost(HostMatrix::Shared(shape, *std::move(block)));
}

}  // namespace

std::optional<IndexList> HostIndicesOf(const Node& indices, int64_t limit) {
  const std::byte* const cells = HostCellsOf(indices);
  if (cells == nullptr) return std::nullopt;
  return IndexList{cells, indices.shape().dtype == DType::kInt64, indices.shape().cells(), limit};
}

std::optional<Matrix> OnWantedRows(const Node& node, size_t most_bytes) {
  const bool is_bags = IsBags(node);
  Nodes inputs = node.inputs();
  NodePtr& table_input = inputs[is_bags ? SegmentInput::kTable : 0];
  NodePtr& ids_input = inputs[is_bags ? SegmentInput::kIds : 1];
  const Shape table = table_input->shape();
  const std::byte* const cells = HostCellsOf(*table_input);
  const std::optional<IndexList> ids = HostIndicesOf(*ids_input, table.rows);
  if (cells == nullptr || !ids.has_value()) return std::nullopt;

  const size_t most_rows = most_bytes / RowBytes(table);
  absl::flat_hash_map<int64_t, int64_t> places;
  places.reserve(std::min<size_t>(ids->count, most_rows));
  std::vector<int64_t> wanted;
  std::vector<int64_t> new_ids;
  for (int64_t i = 0; i < ids->count; ++i) {
    const int64_t id = (*ids)[i];
    if (!ids->Allows(id)) {
      const int64_t first = is_bags ? node.attrs<SegmentAttrs>().first_position
                                    : node.attrs<IndexingAttrs>().first_position;
      return ErrorMatrix(Annotate(BadIndexError(id, first + i, table.rows), node.name()));
    }
    const auto [place, is_new] = places.try_emplace(id, std::ssize(wanted));
    if (is_new) wanted.push_back(id);
    if (wanted.size() > most_rows) return std::nullopt;
    new_ids.push_back(place->second);
  }
  table_input = NodeOf(InputOfRows(cells, table, wanted, std::min<int64_t>(ids->count, most_rows)));
  ids_input = NodeOf(FromHost(HostMatrix::Dense(ids->count, 1, std::move(new_ids))));
  return Application(node.op(), std::move(inputs)).Build(node.shape());
}

absl::StatusOr<std::vector<SegmentRun>> RunsOfSegments(const Node& node, int64_t most_rows) {
  const Node& words = *node.inputs()[SegmentInput::kOffsets];
  const Offsets offsets = OffsetsOver(ReducedRowsOf(node).rows, words.shape(), HostCellsOf(words));
  std::vector<SegmentRun> runs;
  if (offsets.words == nullptr) return runs;
  if (Verdict verdict; !CheckOffsets(offsets, verdict))
    return Annotate(JudgeOffsets(offsets, verdict), node.name());
  for (int64_t i = 0; i < offsets.segments; ++i) {
    if (runs.empty() || offsets[i + 1] - runs.back().rows.begin > most_rows)
      runs.push_back({{i, i}, {offsets[i], offsets[i]}});
    runs.back().segments.end = i + 1;
    runs.back().rows.end = offsets[i + 1];
  }
  return runs;
}

}  // namespace weir
