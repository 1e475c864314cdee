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

// Moves the widest words that the addresses and the rows allow.
absl::Status Gather(const StreamContext& context, const ReadBadIndex& check, const View& to,
                    const View& from, int64_t top, const void* others) {
  const size_t row_bytes = to.cols * SizeOf(to.dtype);
  const size_t all = reinterpret_cast<uintptr_t>(to.data) | reinterpret_cast<uintptr_t>(from.data) |
                     reinterpret_cast<uintptr_t>(others) | row_bytes;
  return WithWord<16>(all, [&]<typename Word>(Word) {
    const auto words = static_cast<int64_t>(row_bytes / sizeof(Word));
    return ForEachAndCheck(
        context, check, words,
        GatherWords<Word>{check.indices, to.data, from.data, words, top, top + from.rows, others});
  });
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
  Indexing(const KernelSpec& spec, IndexingAttrs attrs, bool gathers)
      : Kernel({.name = std::string(spec.name), .verdicts = 1}),
        gathers_(gathers),
        count_(spec.outputs[0].rows),
        limit_(gathers_ ? std::max(spec.inputs[0].rows, attrs.table_rows) : spec.outputs[0].cols),
        top_(attrs.table_top),
        first_position_(attrs.first_position) {}

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const View& list = args.inputs[gathers_ ? 1 : 0];
    const IndexList indices = {list.data, list.dtype == DType::kInt64, count_, limit_};
    auto* const words = reinterpret_cast<int64_t*>(args.verdict);
    const ReadBadIndex check = {indices, words + kFromEnd, words + kValue};
    return gathers_ ? Gather(context, check, args.outputs[0], args.inputs[0], top_,
                             args.inputs.size() > 2 ? args.inputs[2].data : nullptr)
                    : Encode(context, check, args.outputs[0]);
  }

  absl::Status Judge(const Verdict& verdict) const override {
    if (verdict[kFromEnd] == 0) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("index ", verdict[kValue], " at position ",
                                                   first_position_ + count_ - verdict[kFromEnd],
                                                   " is outside [0, ", limit_, ")"));
  }

 private:
  // Words of the verdict, about the first bad index.
  enum Word : uint8_t { kFromEnd, kValue };

  const bool gathers_;
  const int64_t count_;
  const int64_t limit_;
  const int64_t top_;  // Of a panel of the table.
  const int64_t first_position_;
};

}  // namespace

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
  return std::make_unique<Indexing>(spec, spec.attrs<IndexingAttrs>(), /*gathers=*/true);
}

std::unique_ptr<Kernel> MakeOneHot(const KernelSpec& spec) {
  return std::make_unique<Indexing>(spec, spec.attrs<IndexingAttrs>(), /*gathers=*/false);
}

}  // namespace weir
