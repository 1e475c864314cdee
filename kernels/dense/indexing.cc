#include "kernels/dense/indexing.h"

#include <cstring>

#include "base/shape.h"
#include "base/status.h"
#include "kernels/dense/indexing_loops.h"
#include "kernels/dense/move.h"
#include "kernels/for_each.h"
#include "kernels/words.h"

namespace weir {
namespace {

// Runs a loop over a row for each index, and finds the first that is bad.
template <typename Body>
absl::Status ForEachAndCheck(const StreamContext& context, const ReadBadIndex& check, int64_t cols,
                             const Body& body) {
  constexpr int64_t kMostForOneBlock = 1 << 14;  // Beyond this, three more launches are faster.
  const int64_t count = check.indices.count;
  if (context.stream != nullptr && count <= kMostForOneBlock)
    return ToStatus(CudaForEachAndCheck(context.stream, count, cols, body, check),
                    "launching a kernel");
  WEIR_RETURN_IF_ERROR(ZeroBytes(context, check.from_end, sizeof *check.from_end));
  WEIR_RETURN_IF_ERROR(ForEach(context, 1, count, FindBadIndex{check.indices, check.from_end}));
  WEIR_RETURN_IF_ERROR(ForEach(context, 1, 1, check));
  return ForEach(context, count, cols, body);
}

// Has `run` loop over the widest words that the addresses and the rows allow.
template <typename Run>
absl::Status Gather(const IndexList& indices, const View& to, const View& from, int64_t top,
                    const void* others, const Run& run) {
  const size_t row_bytes = to.cols * SizeOf(to.dtype);
  const size_t all = reinterpret_cast<uintptr_t>(to.data) | reinterpret_cast<uintptr_t>(from.data) |
                     reinterpret_cast<uintptr_t>(others) | row_bytes;
  return WithWord<16>(all, [&]<typename Word>(Word) {
    const auto words = static_cast<int64_t>(row_bytes / sizeof(Word));
    return run(words,
               GatherWords<Word>{indices, to.data, from.data, words, top, top + from.rows, others});
  });
}

// Each row of the result is gathered from the last that names it, or else from x.
absl::Status Scatter(const StreamContext& context, const ReadBadIndex& check,
                     const KernelArgs& args, int64_t top) {
  const View& x = args.inputs[0];
  auto* const last = static_cast<int64_t*>(args.workspace);
  WEIR_RETURN_IF_ERROR(ZeroBytes(context, last, ScatterWorkspaceBytes(x)));
  WEIR_RETURN_IF_ERROR(
      ForEachAndCheck(context, check, 1, FindLastIndex{check.indices, top, top + x.rows, last}));
  return Gather(
      {.values = last, .is_wide = true}, args.outputs[0], args.inputs[2], /*top=*/1, x.data,
      [&](int64_t words, const auto& body) { return ForEach(context, x.rows, words, body); });
}

absl::Status Encode(const StreamContext& context, const ReadBadIndex& check, const View& to) {
  const size_t row_bytes = to.cols * SizeOf(to.dtype);
  const uint64_t bits = WithCellType(to.dtype, []<typename T>(T) {
    const auto one = static_cast<T>(1);
    uint64_t word = 0;
    std::memcpy(&word, &one, sizeof one);
    return word;
  });
  return WithWord<8>(SizeOf(to.dtype), [&]<typename T>(T) {
    const auto one = static_cast<T>(bits);
    if ((reinterpret_cast<uintptr_t>(to.data) | row_bytes) % 16 != 0)
      return ForEachAndCheck(context, check, to.cols, EncodeCells<T>{check.indices, to.data, one});
    return ForEachAndCheck(context, check, static_cast<int64_t>(row_bytes / 16),
                           EncodePacks<T>{check.indices, to.data, one});
  });
}

class Indexing final : public Kernel {
 public:
  enum class Kind : uint8_t { kGather, kScatter, kOneHot };

  Indexing(const KernelSpec& spec, IndexingAttrs attrs, Kind kind)
      : Kernel({.name = std::string(spec.name), .verdicts = 1}),
        kind_(kind),
        count_(spec.inputs[list_].cells()),
        limit_(kind == Kind::kOneHot ? spec.outputs[0].cols
                                     : std::max(spec.inputs[0].rows, attrs.table_rows)),
        top_(attrs.table_top),
        first_position_(attrs.first_position),
        workspace_bytes_(kind == Kind::kScatter ? ScatterWorkspaceBytes(spec.inputs[0]) : 0) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return workspace_bytes_;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const View& list = args.inputs[list_];
    const IndexList indices = {list.data, list.dtype == DType::kInt64, count_, limit_};
    auto* const words = reinterpret_cast<int64_t*>(args.verdict);
    const ReadBadIndex check = {indices, words + kFromEnd, words + kValue};
    if (kind_ == Kind::kOneHot) return Encode(context, check, args.outputs[0]);
    if (kind_ == Kind::kScatter) return Scatter(context, check, args, top_);
    return Gather(indices, args.outputs[0], args.inputs[0], top_,
                  args.inputs.size() > 2 ? args.inputs[2].data : nullptr,
                  [&](int64_t cols, const auto& body) {
                    return ForEachAndCheck(context, check, cols, body);
                  });
  }

  absl::Status Judge(const Verdict& verdict) const override {
    if (verdict[kFromEnd] == 0) return absl::OkStatus();
    return BadIndexError(verdict[kValue], first_position_ + count_ - verdict[kFromEnd], limit_);
  }

 private:
  // Words of the verdict, about the first bad index.
  enum Word : uint8_t { kFromEnd, kValue };

  const Kind kind_;
  const size_t list_ = kind_ == Kind::kOneHot ? 0 : 1;  // The input that has the indices.
  const int64_t count_;
  const int64_t limit_;
  const int64_t top_;  // Of a panel of the table.
  const int64_t first_position_;
  const size_t workspace_bytes_;
};

}  // namespace

absl::Status BadIndexError(int64_t index, int64_t position, int64_t limit) {
  return absl::InvalidArgumentError(
      absl::StrCat("index ", index, " at position ", position, " is outside [0, ", limit, ")"));
}

// Whole rows move as the widest words that they allow.
absl::Status RunReverse(Axis axis, const StreamContext& context, const KernelArgs& args) {
  const View& from = args.inputs[0];
  void* const to = args.outputs[0].data;
  const size_t row_bytes = from.cols * SizeOf(from.dtype);
  const bool turns_cells = axis != Axis::kEachCol;
  const size_t all = reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from.data) |
                     (turns_cells ? SizeOf(from.dtype) : row_bytes);
  return WithWord<16>(all, [&]<typename Word>(Word) {
    const auto words = static_cast<int64_t>(row_bytes / sizeof(Word));
    return ForEach(
        context, from.rows, words,
        ReverseWords<Word>{to, from.data, from.rows, words, axis != Axis::kEachRow, turns_cells});
  });
}

std::unique_ptr<Kernel> MakeGatherRows(const KernelSpec& spec) {
  return std::make_unique<Indexing>(spec, spec.attrs<IndexingAttrs>(), Indexing::Kind::kGather);
}

std::unique_ptr<Kernel> MakeOneHot(const KernelSpec& spec) {
  return std::make_unique<Indexing>(spec, spec.attrs<IndexingAttrs>(), Indexing::Kind::kOneHot);
}

std::unique_ptr<Kernel> MakeScatterRows(const KernelSpec& spec) {
  return std::make_unique<Indexing>(spec, spec.attrs<IndexingAttrs>(), Indexing::Kind::kScatter);
}

// The CPU starts no threads for it, and so cannot fail.
absl::Status SwapRows(const StreamContext& context, void* matrix, size_t row_bytes,
                      absl::Span<const int64_t> rows, void* cells) {
  return WithWord<16>(row_bytes, [&]<typename Word>(Word) {
    const auto words = static_cast<int64_t>(row_bytes / sizeof(Word));
    const SwapWords<Word> swap = {matrix, rows.data(), cells, words};
    if (context.stream != nullptr) return ForEach(context, std::ssize(rows), words, swap);
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      for (int64_t col = 0; col < words; ++col) swap(row, col);
    }
    return absl::OkStatus();
  });
}

}  // namespace weir
